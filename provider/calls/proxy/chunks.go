package proxy

import (
	"bytes"
	"io"
	"strconv"
)

const (
	chunkPrefix = len("fffff\r\n")
	lastChunk   = "0\r\n\r\n"
)

// frameChunk frames, in place, the n bytes that start at buffer[chunkPrefix].
func frameChunk(buffer []byte, n int, last bool) []byte {
	chunk := buffer[chunkPrefix:chunkPrefix]
	if n > 0 {
		var room [chunkPrefix]byte
		prefix := append(strconv.AppendInt(room[:0], int64(n), 16), "\r\n"...)
		chunk = append(buffer[chunkPrefix-len(prefix):chunkPrefix+n], "\r\n"...)
		copy(chunk, prefix)
	}
	if last {
		chunk = append(chunk, lastChunk...)
	}
	return chunk
}

// writeChunk writes what frameChunk frames, and leaves the bytes after it as they were.
func writeChunk(to io.Writer, buffer []byte, n int) error {
	after := buffer[chunkPrefix+n:]
	saved := [2]byte(after)
	_, err := to.Write(frameChunk(buffer, n, false))
	copy(after, saved[:])
	return err
}

// wholeChunks reports whether wire is exactly one chunked body, with no extension or trailer.
// On the way it gives take the content of each chunk.
func wholeChunks(wire []byte, take func([]byte)) bool {
	if !bytes.HasSuffix(wire, []byte(lastChunk)) {
		return false
	}
	for string(wire) != lastChunk {
		digits, rest, _ := bytes.Cut(wire, crlf)
		size, err := strconv.ParseUint(string(digits), 16, 16)
		if err != nil || size == 0 || int(size) > len(rest) || !bytes.HasPrefix(rest[size:], crlf) {
			return false
		}
		take(rest[:size])
		wire = rest[int(size)+len(crlf):]
	}
	return true
}
