// Soak sends mixed requests through `keyweir serve` amid reloads and faults, and checks the proxy's promises.
// It plays the clients and the origins, so it knows both ends of every request. tests/soak/run starts it.
package main

import (
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

var (
	requestCount = flag.Int("requests", 1_000_000, "how many requests to send")
	seed         = flag.Uint64("seed", 1, "what fixes the requests and the faults")
	program      = flag.String("program", "", "the keyweir to run")
)

const (
	leastRequests  = 5000
	leastForMemory = 200_000 // with fewer, the heap is still growing to its working size after the warm-up
	sessionsAtOnce = 48
	warmUpShare    = 5 // a fifth
	allowanceKiB   = 8 << 10
)

func main() {
	flag.Parse()
	if flag.NArg() > 0 || *requestCount < leastRequests || os.Getenv("KEYWEIR_ISOLATED") == "" {
		fmt.Fprintf(os.Stderr, "usage: tests/soak/run [--requests N] [--seed S] [--program BIN], with N at least %d\n", leastRequests)
		os.Exit(2)
	}
	path := must(filepath.Abs(*program))
	check(os.Chdir(must(os.UserHomeDir()))) // a scratch folder, which ends with the namespaces
	random := rand.New(rand.NewPCG(*seed, 0))
	sessions := planSessions(random, *requestCount)
	makeOriginCertificate()
	writeFirstFiles()
	for _, o := range origins {
		o.start()
	}
	p := startProxy(path)
	loadRoots()

	cold := p.resources()
	fmt.Println("at the start:", cold)
	warmUp := slices.Index(sessions, ledger[len(ledger)/warmUpShare].session)
	runSessions(p, sessions[:warmUp], random)
	warm := awaitRest(p, cold)
	fmt.Println("at rest after the warm-up:", warm)
	runSessions(p, sessions[warmUp:], random)
	last := awaitRest(p, cold)
	fmt.Println("at rest in the end:", last)
	if p.isSanitized() || len(ledger) < leastForMemory {
		fmt.Printf("memory is judged only from %d requests on, and with no sanitizer\n", leastForMemory)
	} else if last.memoryKiB > warm.memoryKiB+allowanceKiB {
		flatResources.broken("memory grew from %v to %v", warm, last)
	}

	counted := p.metrics()
	p.stop()
	checkMetrics(counted, checkAudit())
	checkSignatures(p.command.Path)
	checkFiles()
	checkMix()

	served.print("Served as they should be:")
	pairings.print("Received by origins:")
	outcomes.print("Outcomes:")
	injected.print("Faults:")
	conclude()
}

func runSessions(p *proxy, sessions []*session, random *rand.Rand) {
	defer wreakHavoc(p, random)()
	places := make(chan struct{}, sessionsAtOnce)
	var running sync.WaitGroup
	step := len(ledger) / 10
	for _, s := range sessions {
		places <- struct{}{}
		running.Go(func() {
			s.run()
			<-places
		})
		if first := s.requests[0].id; first/step != (first+len(s.requests))/step {
			fmt.Printf("%4.0f s, %d requests: %v, %d KiB buffered\n", now().Seconds(), first+len(s.requests),
				p.resources(), p.metrics().sum("keyweir_buffered_bytes")>>10)
		}
	}
	running.Wait()
}

// awaitRest waits until the proxy holds no more than it did at the start. A change to `network` ends its idle
// connections.
func awaitRest(p *proxy, cold resources) resources {
	const timeToRelease = 3 * time.Second // the proxy gives free memory back after a quiet second
	networkChanges++
	reloadNext(p)
	for deadline := now() + patience/2; ; time.Sleep(50 * time.Millisecond) {
		held, levels := p.resources(), p.metrics()
		connections, requests := levels.sum("keyweir_connections"), levels.sum("keyweir_open_requests")
		buffered := levels.sum("keyweir_buffered_bytes")
		if held.descriptors <= cold.descriptors && held.threads <= cold.threads && connections|requests|buffered == 0 {
			time.Sleep(timeToRelease)
			return p.resources()
		}
		if now() > deadline {
			flatResources.broken("at rest it holds %v, %d connections, %d requests and %d bytes; it began with %v",
				held, connections, requests, buffered, cold)
			return held
		}
	}
}

func checkMetrics(counted metrics, records int) {
	for name, expected := range map[string]int{
		"keyweir_requests_total":                 records,
		"keyweir_audit_dropped_total":            0,
		`keyweir_reloads_total{result="ok"}`:     injected.of(goodReload),
		`keyweir_reloads_total{result="failed"}`: injected.of(brokenReload),
	} {
		if found := counted.sum(name); found != expected {
			oneRecord.broken("%s is %d, and not %d", name, found, expected)
		}
	}
	fmt.Println(connectionCount.Load(), "connections from boxes,", counted.sum("keyweir_upstream_connections_total"),
		"to origins,", records, "final audit records")
}

// checkFiles searches all that the proxy wrote: the audit log, the state folder and the rest of its home.
func checkFiles() {
	check(filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !(strings.HasSuffix(path, ".secret") && filepath.Dir(path) == ".") &&
			holdsCanary(must(os.ReadFile(path))) {
			noCanary.broken("in %s", path)
		}
		return err
	}))
}
