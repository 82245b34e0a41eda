package memory

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// Dial connects to a replica, which answers any request without a body with 200, or with 503 if it is sick.
func (c *Cluster) Dial(_ context.Context, addr netip.AddrPort) (net.Conn, error) {
	if c.status(addr) == 0 {
		return nil, syscall.ECONNREFUSED
	}
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		for reader := bufio.NewReader(far); ; {
			if _, err := http.ReadRequest(reader); err != nil {
				return
			}
			status := c.status(addr)
			if status == 0 {
				return
			}
			fmt.Fprintf(far, "HTTP/1.1 %d Status\r\nContent-Length: 0\r\n\r\n", status)
		}
	}()
	return near, nil
}

// status is zero if nothing listens at addr.
func (c *Cluster) status(addr netip.AddrPort) (status int) {
	c.change(func() {
		for w, r := range c.allReplicas {
			if r.Addr != addr || r.StartedAt.IsZero() || time.Since(r.StartedAt) < c.config.Images[w.spec.Image].Listen {
				continue
			}
			if status = http.StatusOK; r.sick || r.State == orchestrators.Stopping {
				status = http.StatusServiceUnavailable
			}
		}
	})
	return status
}
