package main

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

// What happens to the proxy and the origins while requests flow.

var originFaults = []fault{originRestart, originDropsClients, originDrains}

// wreakHavoc runs until the returned function is called.
func wreakHavoc(p *proxy, seeds *rand.Rand) (stop func()) {
	running, cancel := context.WithCancel(context.Background())
	probes := openProbes()
	var troublemakers sync.WaitGroup
	repeat := func(meanPause time.Duration, act func(random *rand.Rand, turn int)) {
		random := rand.New(rand.NewPCG(seeds.Uint64(), 0))
		troublemakers.Go(func() {
			for turn := 0; ; turn++ {
				select {
				case <-running.Done():
					return
				case <-time.After(time.Duration(random.Int64N(2 * int64(meanPause)))):
					act(random, turn)
				}
			}
		})
	}
	repeat(500*time.Millisecond, func(random *rand.Rand, turn int) {
		if turn%3 == 1 {
			reloadBroken(p, random)
		} else {
			reloadNext(p)
		}
	})
	repeat(500*time.Millisecond, func(random *rand.Rand, _ int) {
		// The manual gives it a second, to which a loaded machine adds.
		const timeToNotice = 3 * time.Second
		chosen := providers[random.IntN(len(providers))]
		chosen.rotations.change(timeToNotice, chosen.writeSecret)
		injected.add(rotation)
	})
	repeat(500*time.Millisecond, func(random *rand.Rand, turn int) {
		outage := originFaults[turn%len(originFaults)]
		chosen := flaky[random.IntN(len(flaky))]
		chosen.outages.change(0, func(int) {
			chosen.suffer(outage, time.Duration(1+random.IntN(100))*time.Millisecond)
			probes.awaitTurn() // until it has seen them end, the proxy may lend dead connections
		})
		injected.add(outage)
	})
	return func() {
		cancel()
		troublemakers.Wait()
		probes.close()
	}
}

func reloadNext(p *proxy) {
	reloads.change(0, func(generation int) {
		writeGeneration(generation)
		if !p.reload() {
			giveUp("good files were not reloaded")
		}
	})
	injected.add(goodReload)
}

// reloadBroken is no change on the timeline. Beside a broken config the policies do flip, so a reload that takes
// any of them shows. Beside a broken policy nothing does, and its box must go on as it was.
func reloadBroken(p *proxy, random *rand.Rand) {
	file, generation := "config.yaml", reloads.latest()+1
	if chosen := boxes[random.IntN(len(boxes))]; random.IntN(2) == 0 && chosen.existsIn(generation-1) {
		file, generation = chosen.name+".yaml", generation-1
	}
	writeGeneration(generation)
	contents := []string{`{"version": 1, "endpoints": [`, `{"version": 1, "misspelt": true}`, "\x00\xff"}
	writeFile(file, []byte(contents[random.IntN(len(contents))]))
	if p.reload() {
		rightVerdict.broken("a broken file was reloaded")
	}
	injected.add(brokenReload)
}
