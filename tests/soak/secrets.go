package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
)

// Every secret and password starts with the canary, so one search finds any of them, old or new.
const canary = "madeupcanarysecret"

var canarySpellings = [][]byte{
	[]byte(canary),
	// Base64 at each of its three alignments.
	base64.StdEncoding.AppendEncode(nil, []byte(canary[0:15])),
	base64.StdEncoding.AppendEncode(nil, []byte(canary[1:16])),
	base64.StdEncoding.AppendEncode(nil, []byte(canary[2:17])),
}

func holdsCanary(text []byte) bool {
	for _, spelling := range canarySpellings {
		if bytes.Contains(text, spelling) {
			return true
		}
	}
	return false
}

func canariesIn(fields http.Header) (names []string) {
	for name, values := range fields {
		if holdsCanary([]byte(name + strings.Join(values, ""))) {
			names = append(names, name)
		}
	}
	return names
}

func secretOf(owner string, generation int) string {
	sum := sha256.Sum256(fmt.Append(nil, owner, generation))
	return fmt.Sprintf("%s%06d%x", canary, generation, sum[:8])
}

var secretSize = len(secretOf("", 0))

func basic(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

type provider struct {
	name      string
	attach    any
	field     string                     // its slot
	spell     func(secret string) string // what the origin finds there
	rotations timeline
}

func (p *provider) writeSecret(generation int) {
	writeFile(p.name+".secret", []byte(secretOf(p.name, generation)))
}

// generationIn finds the secret in a slot among those that a request begun at from may carry.
func (p *provider) generationIn(slot string, from moment) (generation int, found bool) {
	first, last := p.rotations.generations(from, now())
	for generation := last; generation >= first; generation-- {
		if slot == p.spell(secretOf(p.name, generation)) {
			return generation, true
		}
	}
	return 0, false
}
