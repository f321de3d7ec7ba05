package main

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
)

// What is sent, and what goes wrong with it. The seed fixes all of that, though not how it interleaves.

type choice[T any] struct {
	weight int
	value  T
}

func pick[T any](random *rand.Rand, choices []choice[T]) T {
	total := 0
	for _, each := range choices {
		total += each.weight
	}
	left := random.IntN(total)
	for _, each := range choices {
		if left -= each.weight; left < 0 {
			return each.value
		}
	}
	panic("no choice")
}

type kind string

const (
	smallGet        kind = "small GET"
	head            kind = "HEAD"
	smallPost       kind = "small POST"
	upload          kind = "upload"
	download        kind = "download"
	eventStream     kind = "event stream"
	webSocket       kind = "WebSocket"
	compressed      kind = "compressed body"
	echo            kind = "echo of the secret"
	compressedEcho  kind = "compressed echo of the secret"
	graphqlQuery    kind = "GraphQL query"
	graphqlMutation kind = "GraphQL mutation"
)

var kinds = []choice[kind]{
	{600, smallGet}, {20, head}, {120, smallPost}, {10, upload}, {10, download}, {30, eventStream},
	{20, webSocket}, {30, compressed}, {70, echo}, {10, compressedEcho}, {40, graphqlQuery}, {40, graphqlMutation},
}

type fault string

const (
	noFault            fault = ""
	resetBeforeHead    fault = "origin resets before its head"
	resetInBody        fault = "origin resets in its body"
	stall              fault = "origin stalls and goes on"
	hang               fault = "origin stalls until the time-out"
	slowReader         fault = "client reads slowly"
	vanishInHead       fault = "client vanishes in its head"
	vanishAfterHead    fault = "client vanishes right after its head"
	vanishInUpload     fault = "client vanishes in its body"
	vanishWaiting      fault = "client vanishes before the response"
	vanishInResponse   fault = "client vanishes in the response"
	vanishUnheard      fault = "client vanishes before its first byte"
	vanishInGreeting   fault = "client vanishes in CONNECT or SOCKS"
	vanishBeforeHello  fault = "client vanishes before TLS"
	vanishInHello      fault = "client vanishes in its TLS hello"
	vanishAfterHello   fault = "client vanishes after its TLS hello"
	wrongPassword      fault = "client has a wrong password"
	originRestart      fault = "origin restarts"
	originDropsClients fault = "origin resets all connections"
	originDrains       fault = "origin restarts gracefully"
	goodReload         fault = "reload that flips verdicts"
	brokenReload       fault = "reload of a broken file"
	rotation           fault = "secret rotates"
)

var requestFaults = []choice[fault]{
	{9600, noFault}, {40, resetBeforeHead}, {40, resetInBody}, {30, stall}, {20, hang}, {10, slowReader},
	{40, vanishInHead}, {40, vanishAfterHead}, {30, vanishInUpload}, {40, vanishWaiting}, {40, vanishInResponse},
}

// These befall a connection of their own, ahead of a session's.
var connectionFaults = []choice[fault]{
	{2, noFault}, {1, vanishUnheard}, {1, vanishInGreeting}, {1, vanishBeforeHello}, {1, vanishInHello},
	{1, vanishAfterHello}, {1, wrongPassword},
}

type wayIn string

const (
	byConnect  wayIn = "CONNECT"
	bySOCKS    wayIn = "SOCKS5"
	byWholeURL wayIn = "whole URL"
)

// A session is a run of requests from one box to one host, on one connection for as long as that lasts.
type session struct {
	box         *box
	host        *host
	way         wayIn
	isHTTP2     bool
	resumesTLS  bool
	smallWindow bool
	streams     int // how many of its requests are open at once
	prelude     fault
	requests    []request
}

type request struct {
	*session
	id               int
	kind             kind
	route            string
	fault            fault
	sizeUp, sizeDown int
	hasLength        bool // whether its bodies state their lengths
	cutsSocket       bool // whether its client vanishes with a TCP reset, or else cancels

	// The client writes these before it sends,
	started moment
	leave   atomic.Pointer[func()]
	// the origin this,
	received atomic.Int32
	// and the client these at the end.
	told     answer
	mayBeCut bool // its connection went before it was surely delivered
	records  int
}

// Every request, by its id.
var ledger []request

func (r *request) path() string { return "/" + r.route + "/" + strconv.Itoa(r.id) }

func requestAt(path string) *request {
	id, err := strconv.Atoi(path[strings.LastIndexByte(path, '/')+1:])
	if err != nil || id < 0 || id >= len(ledger) || ledger[id].path() != path {
		return nil
	}
	return &ledger[id]
}

func (r *request) method() string {
	switch {
	case r.kind == head:
		return http.MethodHead
	case r.kind == upload:
		return http.MethodPut
	case r.kind == smallPost || r.route == graphqlRoute:
		return http.MethodPost
	}
	return http.MethodGet
}

func (r *request) String() string {
	return fmt.Sprintf("%s %s%s (%s from %s by %s, HTTP/2 %t, lengths %t, fault %q, begun at %v)", r.method(),
		r.host.name, r.path(), r.kind, r.box.name, r.way, r.isHTTP2, r.hasLength, r.fault, r.started)
}

func planSessions(random *rand.Rand, count int) (sessions []*session) {
	ledger = make([]request, count)
	for next := 0; next < count; {
		s := planSession(random)
		length := pick(random, []choice[int]{{40, 1}, {30, 10}, {25, 100}, {5, 600}})
		s.requests = ledger[next:min(count, next+1+random.IntN(length))]
		for i := range s.requests {
			s.requests[i].session, s.requests[i].id = s, next+i
			s.requests[i].plan(random)
		}
		next += len(s.requests)
		sessions = append(sessions, s)
	}
	return sessions
}

func planSession(random *rand.Rand) *session {
	s := &session{
		box:         boxes[random.IntN(len(boxes))],
		host:        pick(random, hosts),
		way:         pick(random, []choice[wayIn]{{6, byConnect}, {3, bySOCKS}, {1, byWholeURL}}),
		resumesTLS:  random.IntN(2) == 0,
		smallWindow: random.IntN(3) == 0,
		streams:     1,
		prelude:     pick(random, connectionFaults),
	}
	if s.host.isTunnel && s.way == byWholeURL {
		s.way = byConnect
	}
	if s.isHTTP2 = s.way != byWholeURL && random.IntN(2) == 0; s.isHTTP2 {
		s.streams = pick(random, []choice[int]{{2, 1}, {2, 4}, {1, 16}})
	}
	needsTLS := s.prelude == vanishInHello || s.prelude == vanishAfterHello
	if s.way == byWholeURL || needsTLS && !s.host.origin.isTLS || s.prelude == wrongPassword && !s.box.logsIn() {
		s.prelude = noFault
	}
	return s
}

func (r *request) plan(random *rand.Rand) {
	r.kind, r.fault = pick(random, kinds), pick(random, requestFaults)
	for draws := 1; r.id < leastRequests && r.fault == noFault && draws < 4; draws++ {
		r.fault = pick(random, requestFaults) // so that even the shortest soak meets the rare ones
	}
	r.hasLength, r.cutsSocket = random.IntN(2) == 0, r.streams == 1 && random.IntN(2) == 0
	r.route = pick(random, []choice[string]{
		{62, openRoute}, {20, flippingRoute}, {4, deniedRoute}, {4, unruledRoute},
		{5, r.box.name}, {5, boxes[random.IntN(len(boxes))].name},
	})
	r.dropTheImpossible()
	r.sizeDown = 512 + random.IntN(1024)
	switch r.kind {
	case smallPost:
		r.sizeUp = 2 + random.IntN(2048)
	case upload:
		r.sizeUp = 2 + random.IntN(512<<10)
	case download:
		r.sizeDown += random.IntN(512 << 10)
	case compressed, webSocket:
		r.sizeDown += random.IntN(8 << 10)
	case graphqlQuery, graphqlMutation:
		r.route = graphqlRoute
	}
	if r.fault == slowReader {
		r.sizeDown = mostBodyBytes
	}
}

func (r *request) dropTheImpossible() {
	isEcho := r.kind == echo || r.kind == compressedEcho
	if r.kind == webSocket && r.isHTTP2 || isEcho && (r.host.provider == nil || r.host.isTunnel) {
		r.kind = smallGet
	}
	switch r.fault {
	case slowReader:
		r.kind = download
	case vanishInUpload:
		r.kind = upload
	case vanishInHead, vanishAfterHead:
		if r.streams > 1 {
			r.fault = noFault // it would take the other streams with it
		}
	case resetInBody, vanishInResponse:
		if r.kind == head || r.kind == compressedEcho {
			r.kind = smallGet
		}
	case hang:
		// A tunnel has no request to time out. Near the end of either phase it would only leave the proxy idle.
		if r.host.isTunnel || r.id < len(ledger)/warmUpShare || r.id > len(ledger)*2/3 {
			r.fault = noFault
		}
	}
}
