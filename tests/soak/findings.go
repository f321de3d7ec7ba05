package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
)

// A promise is what a finding breaks.
type promise string

const (
	rightVerdict   promise = "no wrong verdict"
	rightClient    promise = "no response or body of another request"
	rightHost      promise = "each secret goes to its own hosts only"
	noCanary       promise = "no canary in any output"
	oneRecord      promise = "one true audit record each"
	flatResources  promise = "memory and descriptors flat"
	noStrayFailure promise = "no failure without an injected fault"
	cleanExit      promise = "a quiet log and a clean exit"
	wholeMix       promise = "every kind and fault happened"
)

var promises = []promise{
	rightVerdict, rightClient, rightHost, noCanary, oneRecord, flatResources, noStrayFailure, cleanExit, wholeMix,
}

type tally[Key ~string] struct {
	mutex  sync.Mutex
	counts map[Key]int
}

func (t *tally[Key]) add(key Key) int {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.counts == nil {
		t.counts = map[Key]int{}
	}
	t.counts[key]++
	return t.counts[key]
}

func (t *tally[Key]) of(key Key) int {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.counts[key]
}

func (t *tally[Key]) print(title string) {
	fmt.Println(title)
	for _, key := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Printf("%10d  %s\n", t.counts[key], key)
	}
}

var (
	findings tally[promise]
	served   tally[kind]   // requests that went all the way, as they should
	injected tally[fault]  // faults that really happened
	outcomes tally[string] // what clients were told
	pairings tally[string] // the ways of the requests that origins received
)

func (p promise) broken(format string, arguments ...any) {
	const mostShown = 8
	if findings.add(p) <= mostShown {
		fmt.Printf("BROKEN at %.3f s, %s: %s\n", now().Seconds(), p, fmt.Sprintf(format, arguments...))
	}
}

func checkMix() {
	for _, each := range kinds {
		if served.of(each.value) == 0 {
			wholeMix.broken("no %s was served", each.value)
		}
	}
	faults := append([]fault{goodReload, brokenReload, rotation}, originFaults...)
	for _, each := range slices.Concat(requestFaults, connectionFaults) {
		faults = append(faults, each.value)
	}
	for _, each := range faults {
		if each != noFault && injected.of(each) == 0 {
			wholeMix.broken("%q never happened", each)
		}
	}
}

// conclude prints how each promise fared, and ends the soak.
func conclude() {
	status := 0
	for _, each := range promises {
		if count := findings.of(each); count > 0 {
			fmt.Printf("BROKEN  %s (%d times)\n", each, count)
			status = 1
		} else {
			fmt.Printf("kept    %s\n", each)
		}
	}
	fmt.Printf("seed %d, %d requests, %.0f s\n", *seed, *requestCount, now().Seconds())
	os.Exit(status)
}

// giveUp is for when the soak cannot go on. The proxy ends with the process namespace.
func giveUp(format string, arguments ...any) {
	fmt.Printf("soak failed at %.3f s with seed %d: %s\n", now().Seconds(), *seed, fmt.Sprintf(format, arguments...))
	os.Exit(1)
}

func check(err error) {
	if err != nil {
		giveUp("%v", err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
