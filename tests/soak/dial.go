package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"
)

// A box's way to a host: the proxy's listener, CONNECT or SOCKS5, TLS, and one HTTP connection.

var (
	errVanished   = errors.New("the client vanished")
	errTurnedAway = errors.New("the proxy refused the log-in")

	proxyRoots, originRoots = x509.NewCertPool(), x509.NewCertPool()
	tlsSessions             = tls.NewLRUClientSessionCache(0)
	connectionCount         atomic.Int64
)

func loadRoots() {
	proxyRoots.AppendCertsFromPEM(must(os.ReadFile("state/ca.pem")))
	originRoots.AppendCertsFromPEM(must(os.ReadFile(originRootFile)))
}

// A wire is a socket that can be told to die in its next write.
type wire struct {
	net.Conn
	lastPercent atomic.Int32 // how much of that write goes out, unless 0
	hasDied     atomic.Bool
}

func (w *wire) Write(bytes []byte) (int, error) {
	percent := int(w.lastPercent.Load())
	if percent == 0 {
		return w.Conn.Write(bytes)
	}
	w.hasDied.Store(true)
	written, _ := w.Conn.Write(bytes[:len(bytes)*percent/100])
	if len(bytes)%2 == 0 {
		reset(w.Conn)
	}
	w.Conn.Close()
	return written, errVanished
}

type connection struct {
	*http.ClientConn
	wire   *wire
	opened moment
}

func (s *session) dial() (*connection, error) {
	opened := now()
	w, stream, err := s.reach(noFault)
	if err != nil {
		return nil, err
	}
	var protocols http.Protocols
	_, isTLS := stream.(*tls.Conn)
	protocols.SetHTTP1(!s.isHTTP2)
	protocols.SetHTTP2(s.isHTTP2 && isTLS)
	protocols.SetUnencryptedHTTP2(s.isHTTP2 && !isTLS)
	dialed := func(context.Context, string, string) (net.Conn, error) { return stream, nil }
	transport := &http.Transport{DialContext: dialed, DialTLSContext: dialed, Protocols: &protocols}
	if s.smallWindow {
		transport.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 32 << 10}
	}
	scheme := "http"
	if isTLS {
		scheme = "https"
	}
	// Unlike the transport itself, a ClientConn never sends a request again.
	client, err := transport.NewClientConn(context.Background(), scheme, s.host.authority())
	if err != nil {
		w.Close()
		return nil, err
	}
	return &connection{client, w, opened}, nil
}

// reach takes the steps that come before HTTP, as far as the fault lets it.
func (s *session) reach(f fault) (w *wire, stream net.Conn, err error) {
	socket, err := net.DialTimeout(s.box.network, s.box.address, patience)
	if err != nil {
		return nil, nil, err
	}
	connectionCount.Add(1)
	if s.smallWindow {
		socket.(interface{ SetReadBuffer(int) error }).SetReadBuffer(128 << 10)
	}
	w = &wire{Conn: socket}
	w.SetDeadline(time.Now().Add(patience))
	if stream, err = s.shakeHands(w, f); err != nil {
		w.Close()
	}
	w.SetDeadline(time.Time{})
	return w, stream, err
}

func (s *session) shakeHands(w *wire, f fault) (net.Conn, error) {
	if s.way == byWholeURL {
		return w, nil
	}
	password := s.box.password()
	switch f {
	case vanishUnheard:
		return nil, errVanished
	case vanishInGreeting:
		w.lastPercent.Store(70)
	case wrongPassword:
		password = secretOf(s.box.name, 1)
	}
	greet := s.greetByConnect
	if s.way == bySOCKS {
		greet = s.greetBySOCKS
	}
	if err := greet(w, password); err != nil {
		return nil, err
	}
	if s.host.isTunnel {
		tunnelRecords.expect()
	}
	switch f {
	case vanishBeforeHello:
		return nil, errVanished
	case vanishInHello:
		w.lastPercent.Store(50)
	case vanishAfterHello:
		w.lastPercent.Store(100)
	}
	if !s.host.origin.isTLS {
		return w, nil
	}
	config := &tls.Config{ServerName: s.host.name, RootCAs: proxyRoots, NextProtos: []string{"http/1.1"}}
	if s.host.isTunnel {
		config.RootCAs = originRoots
	}
	if s.isHTTP2 {
		config.NextProtos = []string{"h2"}
	}
	if s.resumesTLS {
		config.ClientSessionCache = tlsSessions
	}
	secure := tls.Client(w, config)
	return secure, secure.Handshake()
}

func (s *session) greetByConnect(w *wire, password string) error {
	login := ""
	if s.box.logsIn() {
		login = "Proxy-Authorization: " + basic(s.box.name, password) + "\r\n"
	}
	if _, err := fmt.Fprintf(w, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n%s\r\n", s.host.authority(), login); err != nil {
		return err
	}
	// Nothing follows the answer until the client has spoken, so the reader takes no byte too many.
	response, err := http.ReadResponse(bufio.NewReader(w), &http.Request{Method: http.MethodConnect})
	if err != nil || response.StatusCode == http.StatusOK {
		return err
	}
	body, _ := io.ReadAll(response.Body)
	if holdsCanary(body) || canariesIn(response.Header) != nil {
		noCanary.broken("in the refusal of a CONNECT: %s", body)
	}
	if response.StatusCode == http.StatusProxyAuthRequired {
		return errTurnedAway
	}
	return fmt.Errorf("CONNECT was answered with %s", body)
}

func (s *session) greetBySOCKS(w *wire, password string) (err error) {
	const version, noLogin, passwordLogin, connect, byName = 5, 0, 2, 1, 3
	// The second byte of each reply says how it went.
	exchange := func(message []byte, replySize int) byte {
		reply := make([]byte, replySize)
		if err == nil {
			_, err = w.Write(message)
		}
		if err == nil {
			_, err = io.ReadFull(w, reply)
		}
		return reply[1]
	}
	counted := func(to []byte, text string) []byte { return append(append(to, byte(len(text))), text...) }

	if exchange([]byte{version, 2, noLogin, passwordLogin}, 2) == passwordLogin {
		if exchange(counted(counted([]byte{1}, s.box.name), password), 2) != 0 {
			return errTurnedAway
		}
	}
	destination := counted([]byte{version, connect, 0, byName}, s.host.name)
	if code := exchange(binary.BigEndian.AppendUint16(destination, uint16(s.host.origin.port)), 10); code != 0 {
		return fmt.Errorf("SOCKS5 was answered with %d", code)
	}
	return err
}
