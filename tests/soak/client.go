package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// An answer is what a client was told.
type answer struct {
	status   int    // 0 if no head came
	refusal  string // the code, if the proxy answered
	err      error  // why it is not whole
	vanished bool
}

// A client keeps a session's connection, and makes a new one when that has ended.
type client struct {
	*session
	mutex   sync.Mutex
	current *connection
}

func (s *session) run() {
	s.playPrelude()
	c := &client{session: s}
	var next atomic.Int64
	var streams sync.WaitGroup
	for range s.streams {
		streams.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(s.requests)); i = next.Add(1) - 1 {
				c.send(&s.requests[i])
			}
		})
	}
	streams.Wait()
	c.drop(c.current)
}

func (s *session) playPrelude() {
	if s.prelude == noFault {
		return
	}
	started := now()
	w, _, err := s.reach(s.prelude)
	switch {
	case s.prelude == wrongPassword && errors.Is(err, errTurnedAway):
		strangerRecords.expect()
	case s.prelude == wrongPassword && err == nil:
		rightVerdict.broken("%s got in by %s with a wrong password", s.box.name, s.way)
		w.Close()
	case errors.Is(err, errVanished):
		s.permitRecordOfConnection()
	default:
		s.judgeFailedDial(err, started)
		return
	}
	injected.add(s.prelude)
}

func (c *client) connect() (*connection, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.current != nil && c.current.Available() == 0 {
		c.current.Close()
		c.current = nil
	}
	var err error
	if c.current == nil {
		c.current, err = c.dial()
	}
	return c.current, err
}

func (c *client) drop(old *connection) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if old != nil && old == c.current {
		old.Close()
		c.current = nil
	}
}

func (c *client) send(r *request) {
	var via *connection
	for via == nil {
		var err error
		r.started = now()
		if via, err = c.connect(); err == nil {
			break
		}
		if !c.judgeFailedDial(err, r.started) {
			r.mayBeCut = true
			return
		}
		time.Sleep(200 * time.Millisecond) // a later reload brings the box back
	}
	limit, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var hasLeft bool
	var chance sync.Once
	leave := func() {
		chance.Do(func() {
			hasLeft = true
			if r.cutsSocket {
				reset(via.wire.Conn)
			}
			cancel()
		})
	}
	r.leave.Store(&leave)
	switch r.fault {
	case vanishInHead:
		via.wire.lastPercent.Store(50)
	case vanishAfterHead:
		via.wire.lastPercent.Store(100)
	}

	response, err := via.RoundTrip(r.message(limit, leave))
	if r.told.err = err; err == nil {
		r.told.status, r.told.refusal = response.StatusCode, response.Header.Get("X-Keyweir-Refusal")
		r.told.err = r.receive(response, leave)
		response.Body.Close()
	}
	chance.Do(func() {}) // an origin that is late must not cut the next request's socket
	r.told.vanished = hasLeft || via.wire.hasDied.Load()
	if limit.Err() == context.DeadlineExceeded {
		noStrayFailure.broken("%v never ended", r)
	}
	losesSocket := r.cutsSocket || via.wire.hasDied.Load()
	if r.told.vanished && losesSocket || !c.isHTTP2 && (r.told.err != nil || r.told.vanished) {
		c.drop(via)
	}
	r.judge(via.opened)
}

func (r *request) message(limit context.Context, leave func()) *http.Request {
	url := r.host.scheme() + "://" + r.host.authority() + r.path()
	message := must(http.NewRequestWithContext(limit, r.method(), url, nil))
	if body := r.bodyUp(); len(body) > 0 {
		message.Body, message.ContentLength = io.NopCloser(bytes.NewReader(body)), -1
		if r.fault == vanishInUpload {
			message.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body[:len(body)/2]), departure(leave)))
		}
		if r.hasLength {
			message.ContentLength = int64(len(body))
		}
		message.Header.Set("Content-Type", "application/json")
	}
	if r.way == byWholeURL {
		message.URL.Opaque = "//" + r.host.authority() + r.path()
		if r.box.logsIn() {
			message.Header.Set("Proxy-Authorization", basic(r.box.name, r.box.password()))
		}
	}
	if r.kind == webSocket {
		message.Header.Set("Connection", "Upgrade")
		message.Header.Set("Upgrade", "websocket")
		message.Header.Set("Sec-WebSocket-Version", "13")
		message.Header.Set("Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA==")
	}
	return message
}

// A departure is the end of a body at which the client leaves.
type departure func()

func (leave departure) Read([]byte) (int, error) {
	leave()
	return 0, errVanished
}

type dawdler struct{ io.Reader }

func (d dawdler) Read(into []byte) (int, error) {
	time.Sleep(2 * time.Millisecond)
	return d.Reader.Read(into[:min(len(into), 32<<10)])
}

// receive reads a response, and checks that whatever came is this request's and holds no secret.
func (r *request) receive(response *http.Response, leave func()) error {
	if names := canariesIn(response.Header); names != nil || holdsCanary([]byte(response.Status)) {
		noCanary.broken("%v got one in its head: %v", r, response.Header)
	}
	isOrigins := r.told.refusal == ""
	if id := response.Header.Get(idField); isOrigins && id != strconv.Itoa(r.id) {
		rightClient.broken("%v got the response to %q", r, id)
	}
	if response.StatusCode == http.StatusSwitchingProtocols {
		return r.converse(response.Body.(io.ReadWriter), leave)
	}
	var source io.Reader = response.Body
	switch {
	case isOrigins && r.fault == vanishInResponse:
		source = departure(leave)
	case isOrigins && r.fault == slowReader:
		injected.add(slowReader)
		time.Sleep(stallTime)
		source = dawdler{source}
	}
	body := borrowBuffer()
	defer buffers.Put(body)
	_, err := body.ReadFrom(source)
	if holdsCanary(body.Bytes()) || canariesIn(response.Trailer) != nil {
		noCanary.broken("%v got one in its body", r)
	}
	if !r.isOwnBody(body.Bytes(), err == nil) {
		rightClient.broken("%v got a wrong body of %d bytes (%v): %.200q", r, body.Len(), err, body)
	}
	return err
}

func (r *request) isOwnBody(body []byte, isWhole bool) bool {
	switch {
	case r.kind == head:
		return len(body) == 0
	case r.told.refusal != "":
		var refusal struct{ Code, Message string }
		return !isWhole || json.Unmarshal(body, &refusal) == nil && refusal.Code == r.told.refusal &&
			(refusal.Code != "no_matching_rule" || strings.Contains(refusal.Message, r.path()+"."))
	case r.kind == echo || r.kind == compressedEcho:
		if !isWhole {
			return bytes.HasPrefix(r.bodyDown(), body[:min(len(body), r.sizeDown)])
		}
		return r.isScrubbedEcho(body)
	}
	return bytes.HasPrefix(r.bodyDown(), body) && (!isWhole || len(body) == r.sizeDown)
}

// converse sends messages that the origin echoes, with the secret if it has one.
func (r *request) converse(socket io.ReadWriter, leave func()) error {
	timeout := time.AfterFunc(patience, func() { socket.(io.Closer).Close() })
	defer timeout.Stop()
	for i, opcode := range []byte{textFrame, textFrame, textFrame, closeFrame} {
		sent := r.bodyDown()[:r.sizeDown>>(2*i)]
		if opcode == closeFrame {
			sent = nil
		}
		if err := writeFrame(socket, opcode, sent, []byte("mask")); err != nil {
			return err
		}
		if r.fault == vanishInResponse {
			leave()
			return errVanished
		}
		echoed, got, err := readFrame(socket)
		if holdsCanary(got) {
			noCanary.broken("%v got one in a message", r)
		}
		if err != nil {
			return fmt.Errorf("message %d: %w", i, err)
		}
		if r.host.provider != nil && opcode == textFrame {
			sent = fmt.Appendf(nil, "%s %s", sent, strings.Repeat("*", secretSize))
		}
		if echoed != opcode || !bytes.Equal(got, sent) {
			rightClient.broken("%v got a wrong message: %.200q", r, got)
		}
	}
	return nil
}
