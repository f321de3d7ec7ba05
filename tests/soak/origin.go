package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"
)

// An origin is one listening port, which can be stopped and started.
type origin struct {
	port            int
	isTLS, hasHTTP2 bool
	outages         timeline
	server          *http.Server
	listener        net.Listener
	connections     sync.Map
}

const originRootFile = "origins.pem"

var originCertificate tls.Certificate

func makeOriginCertificate() {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "soak origins"},
		DNSNames:  []string{"*.soak.example"},
		NotBefore: time.Now().Add(-time.Hour),
		NotAfter:  time.Now().AddDate(0, 1, 0),
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	originCertificate = tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
	writeFile(originRootFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func (o *origin) start() {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(o.hasHTTP2)
	protocols.SetUnencryptedHTTP2(o.hasHTTP2 && !o.isTLS)
	o.server = &http.Server{
		Handler:   o,
		Protocols: &protocols,
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{originCertificate}},
		ErrorLog:  log.New(io.Discard, "", 0),
		ConnState: func(connection net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				o.connections.Store(connection, nil)
			case http.StateClosed, http.StateHijacked:
				o.connections.Delete(connection)
			}
		},
	}
	o.listener = must(net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", o.port)))
	if o.isTLS {
		go o.server.ServeTLS(o.listener, "", "")
	} else {
		go o.server.Serve(o.listener)
	}
}

// suffer breaks every request that the origin has, or would get for a while.
func (o *origin) suffer(outage fault, downtime time.Duration) {
	switch outage {
	case originDropsClients:
		o.connections.Range(func(connection, _ any) bool {
			reset(connection.(net.Conn))
			return true
		})
		return
	case originDrains:
		limit, cancel := context.WithTimeout(context.Background(), downtime)
		defer cancel()
		o.server.Shutdown(limit)
	}
	o.server.Close()
	o.listener.Close()
	time.Sleep(downtime)
	o.start()
}

// reset closes a connection with no goodbye.
func reset(connection net.Conn) {
	switch inner := connection.(type) {
	case *tls.Conn:
		reset(inner.NetConn())
		return
	case *net.TCPConn:
		inner.SetLinger(0)
	}
	connection.Close()
}
