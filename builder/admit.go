package builder

import (
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/faas-caravan/faas-caravan/builder/source"
)

const (
	maxRequests = 64
	// maxUnverified is how many requests one address may have whose signature is not checked yet.
	maxUnverified = 8
	// maxOpenFiles holds the lists of files of all open requests to about 80 MiB.
	maxOpenFiles = 3 * source.MaxFiles
)

// unverified counts uploads by their address.
type unverified struct {
	mu   sync.Mutex
	open map[netip.Addr]int
}

func (u *unverified) admit(remoteAddr string) (release func(), err error) {
	caller, _ := netip.ParseAddrPort(remoteAddr) // a TCP listener gives no other form
	address := caller.Addr()
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.open[address] >= maxUnverified {
		return nil, errBusy
	}
	u.open[address]++
	return func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		if u.open[address]--; u.open[address] == 0 {
			delete(u.open, address)
		}
	}, nil
}

// fileShare is one request's part of maxOpenFiles.
type fileShare struct {
	total *atomic.Int64
	own   int64
}

func (s *fileShare) add(files int) error {
	s.own += int64(files)
	if s.total.Add(int64(files)) > maxOpenFiles {
		return errBusy
	}
	return nil
}

func (s *fileShare) release() { s.total.Add(-s.own) }
