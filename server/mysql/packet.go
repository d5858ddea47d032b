package mysql

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"time"
)

const (
	headerBytes = 4
	// frameBytesMax is the longest payload of one frame. A longer packet continues in the next.
	frameBytesMax = 1<<24 - 1
	// flushBytes is how much output gathers before it is sent.
	flushBytes = 64 << 10
	// writeTimeout ends a client that has stopped reading, since its query holds files and memory.
	writeTimeout = 10 * time.Minute
)

var errPacketTooLarge = errors.New("packet too large")

// readPacket returns a packet and the sequence number of its reply. One that is longer than
// limit is skipped, so that the client gets as far as reading the refusal.
func readPacket(from io.Reader, limit int) (packet []byte, replySequence uint8, err error) {
	var buffer bytes.Buffer // grows with what arrives, not with what a header promises
	var header [headerBytes]byte
	total := 0
	for length := frameBytesMax; length == frameBytesMax; {
		if _, err := io.ReadFull(from, header[:]); err != nil {
			return nil, 0, err
		}
		length = int(binary.LittleEndian.Uint32(header[:]) & frameBytesMax)
		into := io.Writer(&buffer)
		if total += length; total > limit {
			into = io.Discard
		}
		if _, err := io.CopyN(into, from, int64(length)); err != nil {
			return nil, 0, err
		}
	}
	if total > limit {
		return nil, header[3] + 1, errPacketTooLarge
	}
	return buffer.Bytes(), header[3] + 1, nil
}

// packetWriter frames packets in a buffer. After a failed write it discards everything.
type packetWriter struct {
	socket   net.Conn
	sequence uint8
	buffer   []byte
	err      error
}

// begin returns the buffer to which the caller appends a payload, and which it then passes to end.
func (w *packetWriter) begin() []byte { return append(w.buffer, 0, 0, 0, 0) }

func (w *packetWriter) end(buffer []byte) {
	start := len(w.buffer)
	if payload := buffer[start+headerBytes:]; len(payload) >= frameBytesMax {
		w.splitFrames(payload)
		return
	}
	binary.LittleEndian.PutUint32(buffer[start:], w.header(len(buffer)-start-headerBytes))
	if w.buffer = buffer; len(buffer) >= flushBytes {
		_ = w.flush() // kept in w.err
	}
}

func (w *packetWriter) splitFrames(payload []byte) {
	w.buffer = bytes.Clone(w.buffer) // payload lies in the old buffer
	for length := frameBytesMax; length == frameBytesMax; payload = payload[length:] {
		length = min(len(payload), frameBytesMax)
		w.buffer = append(binary.LittleEndian.AppendUint32(w.buffer, w.header(length)), payload[:length]...)
		_ = w.flush() // kept in w.err
	}
}

func (w *packetWriter) header(length int) uint32 {
	header := uint32(length) | uint32(w.sequence)<<24
	w.sequence++
	return header
}

func (w *packetWriter) packet(payload ...byte) { w.end(append(w.begin(), payload...)) }

func (w *packetWriter) flush() error {
	if w.err == nil && len(w.buffer) > 0 {
		if w.err = w.socket.SetWriteDeadline(time.Now().Add(writeTimeout)); w.err == nil {
			_, w.err = w.socket.Write(w.buffer)
		}
	}
	if w.buffer = w.buffer[:0]; cap(w.buffer) > 4*flushBytes {
		w.buffer = nil
	}
	return w.err
}

func appendLength(dst []byte, n uint64) []byte {
	switch {
	case n < 251:
		return append(dst, byte(n))
	case n < 1<<16:
		return append(dst, 0xFC, byte(n), byte(n>>8))
	case n < 1<<24:
		return append(dst, 0xFD, byte(n), byte(n>>8), byte(n>>16))
	}
	return binary.LittleEndian.AppendUint64(append(dst, 0xFE), n)
}

func appendSized[Text string | []byte](dst []byte, text Text) []byte {
	return append(appendLength(dst, uint64(len(text))), text...)
}

// fields reads the parts of a packet. Past its end it gives zeros and sets short.
type fields struct {
	data  []byte
	short bool
}

func (f *fields) bytes(count uint64) []byte {
	if count > uint64(len(f.data)) {
		f.data, f.short = nil, true
		return nil
	}
	taken := f.data[:count]
	f.data = f.data[count:]
	return taken
}

// uint reads a little-endian integer of width bytes.
func (f *fields) uint(width uint64) uint64 {
	var padded [8]byte
	copy(padded[:], f.bytes(width))
	return binary.LittleEndian.Uint64(padded[:])
}

// sized reads bytes that follow their length.
func (f *fields) sized() []byte {
	length := f.uint(1)
	switch length {
	case 0xFC:
		length = f.uint(2)
	case 0xFD:
		length = f.uint(3)
	case 0xFE:
		length = f.uint(8)
	}
	return f.bytes(length)
}

// terminated reads text up to a zero byte or the end of the packet.
func (f *fields) terminated() string {
	text, rest, _ := bytes.Cut(f.data, []byte{0})
	f.data = rest
	return string(text)
}
