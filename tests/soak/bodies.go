package main

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
)

// Each body is its own slice of one random text, so that a byte from another request shows.

const mostBodyBytes = 2 << 20

var text = func() []byte {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_=%    \n"
	random := rand.New(rand.NewPCG(1, 1))
	made := make([]byte, 2*mostBodyBytes)
	for i := range made {
		made[i] = alphabet[random.IntN(len(alphabet))]
	}
	return made
}()

func textFor(number, size int) []byte {
	start := number * 7919 % mostBodyBytes
	return text[start : start+size : start+size]
}

func (r *request) bodyUp() []byte {
	switch r.kind {
	case graphqlQuery:
		return fmt.Appendf(nil, `{"query": "query { item(id: %d) { name } }"}`, r.id)
	case graphqlMutation:
		return fmt.Appendf(nil, `{"query": "mutation { rename(id: %d) { name } }"}`, r.id)
	}
	return textFor(2*r.id, r.sizeUp)
}

func (r *request) bodyDown() []byte { return textFor(2*r.id+1, r.sizeDown) }

// echoOf has the secret across its middle, where the origin splits a body, and ends in the slot and base64.
func (r *request) echoOf(secret, earlier, slot string) []byte {
	start := r.bodyDown()
	end := fmt.Appendf(nil, " %s\n%s\n%s", earlier, slot, base64.StdEncoding.EncodeToString([]byte("x"+secret)))
	return slices.Concat(start, []byte(" "+secret), end, bytes.Repeat([]byte(" "), len(start)+1-len(end)))
}

// isScrubbedEcho leaves the slot and the base64 to the search for canaries, since their edges may stay.
func (r *request) isScrubbedEcho(body []byte) bool {
	stars := strings.Repeat("*", secretSize)
	start := slices.Concat(r.bodyDown(), []byte(" "+stars+" "+stars+"\n"))
	return bytes.HasPrefix(body, start) && len(body) == 2*(r.sizeDown+1)+secretSize
}

var compressors = sync.Pool{New: func() any { return must(gzip.NewWriterLevel(nil, gzip.BestSpeed)) }}

func compress(body []byte) []byte {
	var out bytes.Buffer
	compressor := compressors.Get().(*gzip.Writer)
	defer compressors.Put(compressor)
	compressor.Reset(&out)
	must(compressor.Write(body))
	check(compressor.Close())
	return out.Bytes()
}
