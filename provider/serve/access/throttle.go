package access

import (
	"crypto/sha256"
	"maps"
	"net/netip"
	"sync"
	"time"
)

const (
	// An address may be wrong freeTries times at once, and then once in each tryInterval.
	freeTries   = 10
	tryInterval = time.Second
	// maxAddresses bounds the memory. Addresses past it share one count.
	maxAddresses = 10_000
)

// guess is the hash of a credential.
type guess = [sha256.Size]byte

// everyTry is a guess that counts each time that it is made.
var everyTry guess

// throttle limits how often each address may be wrong.
type throttle struct {
	mu       sync.Mutex
	records  map[netip.Prefix]tries
	prunedAt time.Time
}

type tries struct {
	// clearAt is when the last wrong try no longer counts.
	clearAt time.Time
	last    guess
}

// allow reports whether the address may learn if it was right. One wrong guess that is only repeated, as by a
// script with an old password, counts once.
func (t *throttle) allow(address netip.Addr, given guess, right bool, now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := t.keyOf(address, now)
	earlier := t.records[key]
	owed := max(earlier.clearAt.Sub(now), 0)
	if owed > (freeTries-1)*tryInterval {
		return false
	}
	if !right && (given != earlier.last || given == everyTry) {
		t.records[key] = tries{clearAt: now.Add(owed + tryInterval), last: given}
	}
	return true
}

func (t *throttle) keyOf(address netip.Addr, now time.Time) netip.Prefix {
	if t.records == nil {
		t.records = map[netip.Prefix]tries{}
	}
	if len(t.records) >= maxAddresses && now.Sub(t.prunedAt) > tryInterval {
		t.prunedAt = now
		maps.DeleteFunc(t.records, func(_ netip.Prefix, r tries) bool { return r.clearAt.Before(now) })
	}
	// One IPv6 host has a whole /64 to choose from.
	key, _ := address.Prefix(min(address.BitLen(), 64))
	if _, known := t.records[key]; !known && len(t.records) >= maxAddresses {
		return netip.Prefix{}
	}
	return key
}
