package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

// What an origin checks in each request, and how it answers.

const (
	idField   = "X-Soak-Id"
	echoField = "X-Soak-Echo"
	stallTime = 150 * time.Millisecond // longer than the scrubber waits for a silent origin
)

func (o *origin) ServeHTTP(writer http.ResponseWriter, got *http.Request) {
	r := requestAt(got.URL.Path)
	if r == nil {
		rightVerdict.broken("port %d received %s %s, which nobody sent", o.port, got.Method, got.RequestURI)
		panic(http.ErrAbortHandler)
	}
	o.checkArrival(r, got)
	secretGeneration := checkCredential(r, got)
	if r.fault == stall {
		injected.add(stall)
		time.Sleep(stallTime)
	}
	if !receiveBody(r, got) {
		panic(http.ErrAbortHandler)
	}
	switch r.fault {
	case resetBeforeHead:
		breakOff(r, writer)
	case hang:
		injected.add(hang)
		awaitAbandonment(r, got)
	case vanishWaiting:
		(*r.leave.Load())()
		awaitAbandonment(r, got)
	}
	writer.Header().Set(idField, strconv.Itoa(r.id))
	if r.kind == webSocket {
		serveWebSocket(r, writer, got, secretGeneration)
	} else {
		respond(r, writer, got, secretGeneration)
	}
}

func (o *origin) checkArrival(r *request, got *http.Request) {
	if r.leave.Load() == nil || got.Method != r.method() || got.RequestURI != r.path() {
		rightVerdict.broken("%v arrived as %s %s", r, got.Method, got.RequestURI)
	}
	if o != r.host.origin || got.Host != r.host.authority() || o.isTLS && got.TLS.ServerName != r.host.name {
		rightHost.broken("%v arrived at port %d, on another host's connection or as %s", r, o.port, got.Host)
	}
	if all := verdictsOf(r, now()); !all.mayAllow() && !(r.host.isTunnel && r.box.isGuest) {
		rightVerdict.broken("%v reached its origin, and not %q", r, all)
	}
	if r.received.Add(1) > 1 {
		hasCause := r.fault == resetBeforeHead || o.outages.overlaps(r.started, now())
		if !hasCause || r.method() == http.MethodPost {
			rightVerdict.broken("%v reached its origin twice", r)
		}
		return
	}
	client := "HTTP/1.1"
	if r.isHTTP2 {
		client = "HTTP/2.0"
	}
	if r.host.isTunnel {
		pairings.add(fmt.Sprintf("%s, tunnel", r.way))
	} else {
		pairings.add(fmt.Sprintf("%s, %s, %s to %s", r.way, r.host.scheme(), client, got.Proto))
	}
}

func checkCredential(r *request, got *http.Request) (generation int) {
	var slots []string
	if p := r.host.provider; p != nil {
		slots = []string{p.field}
		var found bool
		if generation, found = p.generationIn(got.Header.Get(p.field), r.started); !found || len(got.Header[p.field]) != 1 {
			rightHost.broken("%v carried %q, and not a present secret of %s", r, got.Header[p.field], p.name)
		}
	}
	for _, name := range canariesIn(got.Header) {
		if !slices.Contains(slots, name) {
			rightHost.broken("%v carried a secret in %s", r, name)
		}
	}
	return generation
}

func receiveBody(r *request, got *http.Request) (isWhole bool) {
	body := borrowBuffer()
	defer buffers.Put(body)
	_, err := body.ReadFrom(got.Body)
	if sent := r.bodyUp(); !bytes.HasPrefix(sent, body.Bytes()) || err == nil && body.Len() != len(sent) {
		rightClient.broken("%v arrived with a wrong body of %d bytes, for %d", r, body.Len(), len(sent))
	}
	return err == nil
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func borrowBuffer() *bytes.Buffer {
	buffer := buffers.Get().(*bytes.Buffer)
	buffer.Reset()
	return buffer
}

// breakOff resets the connection under HTTP/1.1, or closes it, and resets the stream under HTTP/2.
func breakOff(r *request, writer http.ResponseWriter) {
	injected.add(r.fault)
	if hijacker, isHTTP1 := writer.(http.Hijacker); isHTTP1 && r.id%2 == 0 {
		if connection, _, err := hijacker.Hijack(); err == nil {
			reset(connection)
		}
	}
	panic(http.ErrAbortHandler)
}

func awaitAbandonment(r *request, got *http.Request) {
	select {
	case <-got.Context().Done():
	case <-time.After(patience):
		flatResources.broken("the proxy never let go of %v", r)
	}
	panic(http.ErrAbortHandler)
}

// The two latest secrets that each box has sent to each host. A box's scrubber knows only its own.
var sentSecrets = struct {
	sync.Mutex
	generations map[[2]string][2]int
}{generations: map[[2]string][2]int{}}

// echoBody gives back the secret, and an earlier one that the proxy must still remember.
func echoBody(r *request, generation int) []byte {
	const rememberedGenerations = 8
	key := [2]string{r.box.name, r.host.name}
	sentSecrets.Lock()
	latest, isKnown := sentSecrets.generations[key]
	if !isKnown {
		latest = [2]int{generation, generation}
	} else if generation > latest[1] {
		latest = [2]int{latest[1], generation}
	}
	sentSecrets.generations[key] = latest
	sentSecrets.Unlock()

	p, earlier := r.host.provider, latest[0]
	if r.box.isGuest || p.rotations.latest()-earlier > rememberedGenerations {
		earlier = generation
	}
	secret := secretOf(p.name, generation)
	return r.echoOf(secret, secretOf(p.name, earlier), p.spell(secret))
}

func respond(r *request, writer http.ResponseWriter, got *http.Request, secretGeneration int) {
	body := r.bodyDown()
	if r.kind == echo || r.kind == compressedEcho {
		body = echoBody(r, secretGeneration)
		writer.Header().Set(echoField, got.Header.Get(r.host.provider.field))
	}
	if r.kind == compressed || r.kind == compressedEcho {
		body = compress(body)
		writer.Header().Set("Content-Encoding", "gzip")
	}
	writer.Header().Set("Content-Type", "text/plain")
	// Without a length, a pause inside a secret lets its beginning out, as the manual says.
	splitsSecret := r.kind == echo && (r.hasLength || r.fault != noFault)
	if splitsSecret || r.hasLength && r.kind != eventStream {
		writer.Header().Set("Content-Length", strconv.Itoa(len(body)))
	}
	flusher := writer.(http.Flusher)
	pieces := 1
	if r.kind == eventStream {
		pieces = 6
	} else if splitsSecret || r.fault != noFault && r.kind != compressedEcho {
		pieces = 2
	} else if !r.hasLength {
		flusher.Flush()
	}
	for piece := range pieces {
		if piece > 0 {
			flusher.Flush()
		}
		if piece > 0 && piece == pieces/2 {
			switch r.fault {
			case resetInBody:
				breakOff(r, writer)
			case stall:
				time.Sleep(stallTime)
			case vanishInResponse:
				awaitAbandonment(r, got)
			}
		}
		writer.Write(body[len(body)*piece/pieces : len(body)*(piece+1)/pieces])
	}
}

func serveWebSocket(r *request, writer http.ResponseWriter, got *http.Request, secretGeneration int) {
	connection, buffered, err := http.NewResponseController(writer).Hijack()
	if err != nil {
		return // the client will miss its upgrade
	}
	defer connection.Close()
	connection.SetDeadline(time.Now().Add(patience))
	fmt.Fprintf(connection, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"+
		"Sec-WebSocket-Accept: %s\r\n%s: %d\r\n\r\n", acceptKey(got.Header.Get("Sec-WebSocket-Key")), idField, r.id)
	for {
		opcode, payload, err := readFrame(buffered)
		if timeout, is := err.(net.Error); is && timeout.Timeout() {
			flatResources.broken("the proxy never let go of %v", r)
		}
		if err != nil {
			return
		}
		if r.fault == resetInBody {
			injected.add(r.fault)
			reset(connection)
			return
		}
		if p := r.host.provider; p != nil && opcode == textFrame {
			payload = append(payload, " "+secretOf(p.name, secretGeneration)...)
		}
		writeFrame(connection, opcode, payload, nil)
		if opcode == closeFrame {
			io.Copy(io.Discard, buffered)
			return
		}
	}
}
