package proxy

import (
	"context"
	"sync"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/internal/budget"
)

const (
	// bufferSize is that of a reply's reader, and so the limit on its headers.
	bufferSize      = 64 << 10
	smallBufferSize = 4 << 10
)

// What a call is charged, in bytes, beside what the server charges for its connection and header.
const (
	// inFlightCost is the connection to the replica, the reader of its reply and a small buffer.
	// A WebSocket, or a whole reply that the caller is slow to take, uses the reader's part.
	inFlightCost = bufferSize + 16<<10
	// socketCost is what the kernel queues for a connection that is not being read.
	socketCost = 128 << 10
	// queueCost is what a large body can leave in the kernel, on its way in and out.
	queueCost = socketCost + 64<<10
)

// bodyCost is for a streamed body, until it has been read.
func (c *call) bodyCost() int {
	switch {
	case !c.streamsBody():
		return 0
	case c.bodyLength == chunked:
		return socketCost
	default:
		return min(c.bodyLength, socketCost)
	}
}

// reserveToWait always succeeds for a call that a replica has sent back, which has its memory.
func (c *call) reserveToWait(account *budget.Account) bool {
	return c.reserved > c.bodyCost() || c.reserve(account, c.bodyCost())
}

func (c *call) reserveToSend() bool {
	cost := c.bodyCost() + inFlightCost
	return c.reserved == cost || c.reserve(&c.pool.inFlightMemory, cost)
}

func (c *call) reserve(account *budget.Account, cost int) bool {
	ok := c.claim.Move(account, cost-c.reserved)
	if ok {
		c.reserved = cost
	}
	return ok
}

// awaitMemory lets more calls be held than can be in flight at once: they start as others end.
func (c *call) awaitMemory(ctx context.Context) error {
	for !c.reserveToSend() {
		if !time.Now().Before(c.pool.holdEnd(&c.ticket)) {
			return errOverloaded
		}
		select {
		case <-time.After(checkInterval):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// copyTiers are the sizes of a copyBuffer. It takes one only while at most that part of the budget is used.
var copyTiers = [...]struct {
	size int
	used float64
	pool sync.Pool
}{{size: smallBufferSize}, {size: bufferSize + smallBufferSize, used: 0.5}, {size: 256 << 10, used: 0.25}}

// A copyBuffer starts small. Without memory to enlarge it, a body is slower but does not fail.
type copyBuffer struct {
	claim  *budget.Claim
	bytes  []byte
	pooled *[]byte // bytes, as its pool takes it
	tier   int
	queued bool // queueCost is in the claim
}

func newCopyBuffer(claim *budget.Claim) *copyBuffer {
	b := &copyBuffer{claim: claim}
	b.take()
	return b
}

func (b *copyBuffer) take() {
	tier := &copyTiers[b.tier]
	if b.pooled, _ = tier.pool.Get().(*[]byte); b.pooled == nil {
		b.pooled = new(make([]byte, tier.size))
	}
	b.bytes = *b.pooled
}

// enlarge is for a body that has proved large. It does not keep the content.
func (b *copyBuffer) enlarge() {
	b.queued = b.queued || b.claim.Grow(queueCost)
	if next := b.tier + 1; next < len(copyTiers) && b.claim.GrowIfSpare(copyTiers[next].size-len(b.bytes), copyTiers[next].used) {
		copyTiers[b.tier].pool.Put(b.pooled)
		b.tier = next
		b.take()
	}
}

func (b *copyBuffer) release() {
	if b.queued {
		b.claim.Add(-queueCost)
	}
	if b.tier > 0 {
		b.claim.Add(smallBufferSize - len(b.bytes))
	}
	copyTiers[b.tier].pool.Put(b.pooled)
}
