package main

import (
	"crypto/sha1"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
)

// As much of RFC 6455 as the soak needs: whole messages of less than 64 KiB.

const (
	textFrame  = 1
	closeFrame = 8

	finalBit   = 0x80
	maskBit    = 0x80
	longLength = 126
)

func acceptKey(key string) string {
	sum := sha1.Sum([]byte(key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
	return base64.StdEncoding.EncodeToString(sum[:])
}

func applyMask(payload, mask []byte) {
	for i := 0; i < len(payload) && len(mask) > 0; i++ {
		payload[i] ^= mask[i%4]
	}
}

func writeFrame(to io.Writer, opcode byte, payload, mask []byte) error {
	frame := []byte{finalBit | opcode, byte(min(len(payload), longLength))}
	if len(payload) >= longLength {
		frame = binary.BigEndian.AppendUint16(frame, uint16(len(payload)))
	}
	if mask != nil {
		frame[1] |= maskBit
	}
	frame = append(append(frame, mask...), payload...)
	applyMask(frame[len(frame)-len(payload):], mask)
	_, err := to.Write(frame)
	return err
}

func readFrame(from io.Reader) (opcode byte, payload []byte, err error) {
	read := func(size int) []byte {
		bytes := make([]byte, size)
		if err == nil {
			_, err = io.ReadFull(from, bytes)
		}
		return bytes
	}
	start := read(2)
	size := int(start[1] &^ maskBit)
	if err == nil && (start[0]&finalBit == 0 || size > longLength) {
		err = fmt.Errorf("a frame that starts %x was never sent", start)
	}
	if size == longLength {
		size = int(binary.BigEndian.Uint16(read(2)))
	}
	var mask []byte
	if start[1]&maskBit != 0 {
		mask = read(4)
	}
	payload = read(size)
	applyMask(payload, mask)
	return start[0] &^ finalBit, payload, err
}
