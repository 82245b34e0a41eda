package proxy

import (
	"testing"
	"time"
)

func TestTotalsGiveTheCallsBetweenTwoReadings(t *testing.T) {
	pool := &Pool{tally: newTally()}
	pool.tally.record(200, 310*time.Millisecond)
	first := pool.totals()
	if got := first.P99Seconds(); got != .31 {
		t.Errorf("the p99 of one call is %v", got)
	}
	for range 98 {
		pool.tally.record(404, time.Millisecond)
	}
	pool.tally.record(503, 2*time.Second)
	pool.tally.record(500, 2*time.Second)
	if got := pool.totals().Since(first); got.Calls != 100 || got.Errors != 2 || got.P99Seconds() != 1.75 || int(1000*got.Seconds()+.5) != 4098 {
		t.Errorf("got %+v, with a p99 of %v", got, got.P99Seconds())
	}
	if got := first.Since(pool.totals()); got != first {
		t.Errorf("after a reset: %+v", got)
	}
}
