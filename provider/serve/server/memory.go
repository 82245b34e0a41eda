package server

import (
	"bytes"
	"net/http"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"
)

// What connections and requests are charged, in bytes.
const (
	// connCost covers a goroutine, its buffers, the socket and an ordinary request.
	connCost = 32 << 10
	tlsCost  = 64 << 10
	// A header is copied as it is parsed and passed on, and each of its lines is indexed.
	headerByteCost, headerLineCost = 4, 128
	ordinaryHeaderCost             = smallBuffer*headerByteCost + 64*headerLineCost
	// The API reads a body of up to maxManagementBody whole, and decodes it.
	managementCost, maxManagementBody, managementByteCost = 64 << 10, 1 << 20, 3
)

const (
	defaultMemory = 1 << 30
	// ownMemory is what the provider needs for a thousand functions and no call.
	ownMemory = 48 << 20

	// evictionAge spares a connection whose request is probably on its way.
	evictionAge = time.Second
	// evictionSample is how many connections are looked at for each that is evicted.
	evictionSample = 256
	roomStep       = 5 * time.Millisecond
)

// budgetSize leaves a sixth for garbage. It also keeps connections from using every file descriptor.
func budgetSize(memory int64) int64 {
	size := max((memory-ownMemory)/6*5, memory/4)
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil && files.Cur < 1<<30 {
		size = min(size, int64(files.Cur)/4*3*connCost)
	}
	return size
}

func headerCost(part []byte) int {
	return len(part)*headerByteCost + bytes.Count(part, []byte("\n"))*headerLineCost
}

func managementRequestCost(header *fasthttp.RequestHeader) int {
	length := min(header.ContentLength(), maxManagementBody)
	if length == chunked {
		length = maxManagementBody
	}
	return managementCost + max(length, 0)*managementByteCost
}

// admit charges a new connection. While there is no room, later ones queue in the kernel.
func (l *connections) admit(c *conn) {
	for waited := time.Duration(0); !l.grow(c, c.cost); waited += roomStep {
		if waited > 2*evictionAge {
			// The memory is not with waiting connections, and this one may be the operator's.
			c.claim.Add(c.cost)
			return
		}
		time.Sleep(roomStep)
	}
}

// grow adds to the claim of a waiting connection, if need be at the cost of those that have waited longer.
func (l *connections) grow(c *conn, bytes int) bool {
	if c.claim.Grow(bytes) {
		return true
	}
	for freed := 0; freed < bytes; {
		l.mu.Lock()
		oldest := l.longestWaiting(l.conns, c)
		l.mu.Unlock()
		if oldest == nil {
			return false
		}
		freed += oldest.claim.In(&l.waiting)
		_ = oldest.cut()
	}
	c.claim.Add(bytes)
	return true
}

// longestWaiting looks through a sample for a connection that is idle, slow to send its request, or closing. The caller holds mu.
func (l *connections) longestWaiting(among connSet, except *conn) (oldest *conn) {
	now := time.Now()
	before, seen := now.Add(-evictionAge).UnixNano(), 0
	for c := range among {
		since := c.since.Load()
		// One that has sent something may only be waiting for a core.
		if since < before && c != except && c.claim.In(&l.waiting) > 0 && (!c.Readable() || since < now.Add(-headerTimeout).UnixNano()) {
			oldest, before = c, since
		}
		if seen++; seen == evictionSample {
			break
		}
	}
	return oldest
}

func refuseOverload(ctx *fasthttp.RequestCtx) {
	ctx.Error("the provider is overloaded: it has no memory for this request\n", http.StatusServiceUnavailable)
	ctx.Response.Header.Set(fasthttp.HeaderRetryAfter, "1")
	ctx.SetConnectionClose()
}

// forgetHeader frees what fasthttp would keep, uncharged, for later requests.
func forgetHeader(ctx *fasthttp.RequestCtx) {
	*ctx.URI() = fasthttp.URI{}
	ctx.Request.Header = fasthttp.RequestHeader{}
}
