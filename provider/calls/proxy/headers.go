package proxy

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
)

// Header names are compared as fasthttp normalises them.
const (
	// HeaderAsync asks for a call to be queued. It is not passed on.
	HeaderAsync         = "X-Caravan-Async"
	headerCallID        = "X-Call-Id"
	headerStartTime     = "X-Start-Time"
	headerRevision      = "X-Caravan-Revision"
	headerForwardedFor  = "X-Forwarded-For"
	headerForwardedHost = "X-Forwarded-Host"
)

// hopByHop reports whether a header is about one connection or its framing, and
// so is not passed on. connection holds the values of the Connection header.
func hopByHop(name []byte, connection [][]byte) bool {
	switch string(name) {
	case "Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
		"Te", "Transfer-Encoding", "Content-Length", "Upgrade":
		return true
	}
	for _, value := range connection {
		for option := range bytes.SplitSeq(value, []byte(",")) {
			if bytes.EqualFold(bytes.TrimSpace(option), name) {
				return true
			}
		}
	}
	return false
}

func appendHeader[Name, Value string | []byte](dst []byte, name Name, value Value) []byte {
	dst = append(dst, name...)
	dst = append(dst, ": "...)
	dst = append(dst, value...)
	return append(dst, "\r\n"...)
}

// appendCallID appends a random UUID, as the gateway makes them.
func appendCallID(dst []byte) []byte {
	var id [16]byte
	binary.LittleEndian.PutUint64(id[:8], rand.Uint64())
	binary.LittleEndian.PutUint64(id[8:], rand.Uint64())
	id[6] = id[6]&0x0f | 0x40
	id[8] = id[8]&0x3f | 0x80
	for _, group := range [...][]byte{id[:4], id[4:6], id[6:8], id[8:10]} {
		dst = append(hex.AppendEncode(dst, group), '-')
	}
	return hex.AppendEncode(dst, id[10:])
}
