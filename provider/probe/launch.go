package probe

import (
	"cmp"
	"sync"
	"time"
)

// Landing is how the first probes of a new replica fared.
type Landing int

// The landings.
const (
	// TooEarly probes went unanswered, since the container's network was half set up.
	TooEarly Landing = iota
	// OnTime probes were refused until the function listened.
	OnTime
	// Late probes found the function already listening.
	Late
)

const (
	firstLaunchDelay = 400 * time.Millisecond
	maxLaunchDelay   = 3 * time.Second
)

// LaunchTimer learns how long after its launch a replica can first be probed.
// A probe that arrives while the container's network is being set up sends an
// ARP request that is lost, and the host repeats it only after a second.
type LaunchTimer struct {
	mu    sync.Mutex
	delay time.Duration
	// floor is just above the last delay that was too early. It wears off slowly.
	floor time.Duration
}

// Delay returns how long to wait.
func (t *LaunchTimer) Delay() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return cmp.Or(t.delay, firstLaunchDelay)
}

// Learn takes in how probing after that wait fared.
func (t *LaunchTimer) Learn(waited time.Duration, landing Landing) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch landing {
	case TooEarly:
		t.floor = min(waited*11/10, maxLaunchDelay)
		t.delay = min(waited*5/4, maxLaunchDelay)
	case Late:
		t.floor = t.floor * 99 / 100
		t.delay = max(waited*95/100, t.floor, minInterval)
	case OnTime:
		t.delay = waited
	}
}
