package access

import (
	"crypto/sha256"
	"net/netip"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var start, office = time.Unix(1_800_000_000, 0), netip.MustParseAddr("192.0.2.1")

func guessOf(n int) guess { return sha256.Sum256([]byte(strconv.Itoa(n))) }

func TestAnAddressLearnsOfOnlySoManyGuesses(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var limit throttle
		now, answered := start, 0
		for n, pause := range rapid.SliceOfN(rapid.IntRange(0, 700), 1, 200).Draw(t, "pauses") {
			now = now.Add(time.Duration(pause) * time.Millisecond)
			host := netip.MustParseAddr("2001:db8::" + strconv.Itoa(n+1))
			if limit.allow(host, guessOf(n), false, now) {
				answered++
			}
			// A user who is right in between earns the guesser nothing.
			limit.allow(host, guessOf(-1), true, now)
			if most := freeTries + int(now.Sub(start)/tryInterval); answered > most || answered < min(n+1, freeTries) {
				t.Fatalf("%d of %d guesses were answered in %v", answered, n+1, now.Sub(start))
			}
		}
	})
}

func TestAGuesserSlowsOnlyItsOwnAddressAndOnlyForAMoment(t *testing.T) {
	var limit throttle
	for n := range 100 {
		limit.allow(office, guessOf(n), false, start)
	}
	right := func(address netip.Addr, at time.Time) bool { return limit.allow(address, guessOf(-1), true, at) }
	if same, other, later := right(office, start), right(office.Next(), start), right(office, start.Add(tryInterval)); same || !other || !later {
		t.Errorf("the right password passed at once: %v, from elsewhere: %v, a second later: %v", same, other, later)
	}
}

func TestAScriptWithAnOldPasswordLocksNobodyOut(t *testing.T) {
	var limit throttle
	for range 100 {
		limit.allow(office, guessOf(1), false, start)
	}
	if !limit.allow(office, guessOf(-1), true, start) {
		t.Error("the right password was refused")
	}
}

func TestManyAddressesTakeBoundedMemory(t *testing.T) {
	var limit throttle
	address, answered := netip.MustParseAddr("10.0.0.0"), 0
	for n := range 3 * maxAddresses {
		if address = address.Next(); limit.allow(address, guessOf(n), false, start) {
			answered++
		}
	}
	if len(limit.records) > maxAddresses+1 || answered != maxAddresses+freeTries {
		t.Errorf("it keeps %d addresses and answered %d", len(limit.records), answered)
	}
	if !limit.allow(office, guessOf(-1), true, start.Add(time.Minute)) || len(limit.records) != 0 {
		t.Errorf("a minute later it keeps %d", len(limit.records))
	}
}
