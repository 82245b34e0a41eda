package server

import (
	"net"
	"net/netip"
	"time"
)

const (
	// leastShare is how many connections an address may have, however many others have.
	leastShare      = 16
	refusalLogPause = time.Minute
)

// callers shares out the connections of limited ports. An address may hold as many as are
// still free. So one alone gets half, which matters where a mesh gives all callers one address.
type callers struct {
	free      int
	byAddress map[netip.Prefix]connSet
	loggedAt  time.Time
}

// newCallers divides the half of the budget that waiting connections can have.
func newCallers(memory int64) callers {
	return callers{free: int(memory / 2 / (connCost + tlsCost)), byAddress: map[netip.Prefix]connSet{}}
}

// callerOf takes an IPv6 network for one caller, who can choose any address in it.
func callerOf(address netip.Addr) netip.Prefix {
	caller, _ := address.Prefix(min(address.BitLen(), 64))
	return caller
}

// admitCaller counts a new connection. An address that has its share gives up an idle one for it, or is refused.
func (l *listener) admitCaller(c *conn) bool {
	if l.port.Limited == nil {
		return true
	}
	address := c.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone("")
	if !l.port.Limited(address) {
		return true
	}
	c.caller = callerOf(address)
	admitted, evicted := l.countCaller(c)
	if evicted != nil {
		_ = evicted.cut()
	}
	return admitted
}

func (l *connections) countCaller(c *conn) (admitted bool, evicted *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	own := l.callers.byAddress[c.caller]
	if len(own) >= max(leastShare, l.callers.free) {
		if evicted = l.longestWaiting(own, nil); evicted == nil {
			if time.Since(l.callers.loggedAt) > refusalLogPause {
				l.callers.loggedAt = time.Now()
				l.logger.Warn("refusing connections from an address that has its share; if it is your proxy, add it to trusted_proxies",
					"address", c.caller, "connections", len(own))
			}
			return false, nil
		}
	}
	if own == nil {
		own = connSet{}
		l.callers.byAddress[c.caller] = own
	}
	own[c] = struct{}{}
	l.callers.free--
	return true, evicted
}

func (s *callers) remove(c *conn) {
	own := s.byAddress[c.caller]
	if _, counted := own[c]; !counted {
		return
	}
	s.free++
	if delete(own, c); len(own) == 0 {
		delete(s.byAddress, c.caller)
	}
}
