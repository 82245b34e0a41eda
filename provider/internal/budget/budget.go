// Package budget shares out the memory that callers can make the provider use.
//
// Each connection has one Claim, which moves between accounts with the work that it
// brings. Calls, waiting connections and management each have a part of the budget that
// the others cannot take.
package budget

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Budget is a number of bytes.
type Budget struct {
	size int64
	used [Management + 1]atomic.Int64 // by kind
}

// New returns a budget of which nothing is used.
func New(size int64) *Budget { return &Budget{size: size} }

// Used returns the sum of all claims.
func (b *Budget) Used() int64 {
	return b.used[Calls].Load() + b.used[Waiting].Load() + b.used[Management].Load()
}

// Account is one user of a budget. Its zero value is for calls.
type Account struct {
	Kind Kind
	// Overflow, if set, takes one claim at a time for which Await finds no room, so that work which others wait for goes on.
	Overflow *Account
	used     atomic.Int64
}

// Kind decides an account's share.
type Kind int

const (
	// Calls share three quarters. An account may hold four times what is still free of that. So one
	// alone gets most of it, and however many are flooded, room is left for one that holds little.
	Calls Kind = iota
	// Waiting connections get three sixteenths, and more while half of the budget is free.
	Waiting
	// Management gets one sixteenth, and more in the same way.
	Management
)

// Fits reports whether the account is within its share.
func (b *Budget) Fits(a *Account) bool {
	switch used := b.used[a.Kind].Load(); a.Kind {
	case Waiting:
		return used <= b.size/16*3 || b.hasSpare()
	case Management:
		return used <= b.size/16 || b.hasSpare()
	default:
		return a.used.Load() <= 4*(b.size/4*3-used)
	}
}

func (b *Budget) hasSpare() bool { return b.Used() <= b.size/2 }

// Claim is the memory of one connection and of the request on it.
type Claim struct {
	budget *Budget

	mu      sync.Mutex
	account *Account
	bytes   int64
}

// Claim returns an empty claim in the account.
func (b *Budget) Claim(a *Account) *Claim { return &Claim{budget: b, account: a} }

// Of returns the claim of a connection that package server has accepted.
func Of(conn net.Conn) *Claim { return conn.(interface{ Claim() *Claim }).Claim() }

// Move takes the claim to an account and adds to it, unless that would exceed the account's share.
func (c *Claim) Move(to *Account, more int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.try(to, more)
}

// Grow adds to the claim, unless that would exceed its account's share.
func (c *Claim) Grow(more int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.try(c.account, more)
}

// Await is Grow, tried until it succeeds or ctx ends. What could never fit is charged as the most that can.
func (c *Claim) Await(ctx context.Context, more int) error {
	more = min(more, int(c.budget.size/2))
	for !c.Grow(more) && !c.overflow(more) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(20 * time.Millisecond):
		}
	}
	return nil
}

func (c *Claim) overflow(more int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	account, bytes := c.account, c.bytes
	if account.Overflow == nil {
		return false
	}
	c.set(account.Overflow, bytes+int64(more))
	alone := c.account.used.Load() == c.bytes
	if !alone {
		c.set(account, bytes)
	}
	return alone
}

// GrowIfSpare is Grow for memory that only adds speed, which must not crowd out other calls.
// It gives up if more than that part of the budget is used.
func (c *Claim) GrowIfSpare(more int, part float64) bool {
	return float64(c.budget.Used()) <= part*float64(c.budget.size) && c.Grow(more)
}

// Add records memory that is in use already or, if negative, no longer.
func (c *Claim) Add(more int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.set(c.account, c.bytes+int64(more))
}

// Reset replaces the claim, whatever the account's share. Zero bytes release it.
func (c *Claim) Reset(to *Account, bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.set(to, int64(bytes))
}

// In returns how many bytes the claim has in the account.
func (c *Claim) In(a *Account) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.account != a {
		return 0
	}
	return int(c.bytes)
}

// try takes first and looks afterwards, so two claims cannot both get the last room.
func (c *Claim) try(to *Account, more int) bool {
	account, bytes := c.account, c.bytes
	c.set(to, bytes+int64(more))
	fits := c.budget.Fits(to)
	if !fits {
		c.set(account, bytes)
	}
	return fits
}

func (c *Claim) set(to *Account, bytes int64) {
	c.budget.used[c.account.Kind].Add(-c.bytes)
	c.budget.used[to.Kind].Add(bytes)
	c.account.used.Add(-c.bytes)
	to.used.Add(bytes)
	c.account, c.bytes = to, bytes
}
