package socket

import (
	"sync"
	"time"
)

// A deadline moves the runtime's timer only to an earlier time, or once it has fired.
// A call sets about ten deadlines, nearly all later than the last, and meets none.
type deadline struct {
	arm func(time.Time) error

	mu sync.Mutex
	// armed is never later than wanted. The zero time is never.
	wanted, armed time.Time
}

func (d *deadline) set(t time.Time) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.wanted = t; t.IsZero() || !d.armed.IsZero() && !t.Before(d.armed) {
		return nil
	}
	d.armed = t
	return d.arm(t)
}

// postponed follows a timeout. It reports whether that came too early, and then arms the timer again.
func (d *deadline) postponed() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.wanted.IsZero() && time.Until(d.wanted) <= 0 {
		return false
	}
	d.armed = d.wanted
	// This fails only once the connection is closed, which the next try reports.
	_ = d.arm(d.armed)
	return true
}
