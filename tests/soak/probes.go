package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

const probeHost = "probe.soak.example"

// Probes are one connection to each of the proxy's event loops. They tell when it has caught up, at any load.
type probes []net.Conn

// openProbes needs the proxy at rest, so that it deals these connections out in turn.
func openProbes() (all probes) {
	for range threads {
		all = append(all, must(net.Dial(boxes[0].network, boxes[0].address)))
		all.awaitTurn()
	}
	return all
}

// awaitTurn returns once each loop has polled its sockets again. The first answer may be from the present turn.
func (all probes) awaitTurn() {
	for _, probe := range all {
		probe.SetDeadline(time.Now().Add(patience))
		for range 2 {
			must(fmt.Fprintf(probe, "GET http://%s/ HTTP/1.1\r\nHost: %[1]s\r\n\r\n", probeHost))
			must(io.ReadAll(must(http.ReadResponse(bufio.NewReader(probe), nil)).Body))
			probeRecords.expect()
		}
	}
}

func (all probes) close() {
	for _, probe := range all {
		probe.Close()
	}
}
