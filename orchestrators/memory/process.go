package memory

import (
	"bufio"
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// A request with CallHeader is a call, and any other a probe. DurationHeader
// says how long the call takes, as in "1.5s". A replica's 200 has the call's ID as its body.
const (
	CallHeader     = "Test-Call"
	DurationHeader = "Test-Duration"
)

// Replies is how a replica answers calls, whatever it tells probes.
type Replies struct {
	// Errors is the share that get a 500, and BrokenOff the share whose reply stops short.
	Errors, BrokenOff float64
}

// Outcome is how a call ended at its replica.
type Outcome string

// The outcomes.
const (
	Answered  Outcome = "answered"
	Erred     Outcome = "answered with an error"
	BrokenOff Outcome = "broken off"
	// Died is cut by a crash or the loss of the node, and Killed by a stop that a driver asked for.
	Died   Outcome = "cut by its replica's death"
	Killed Outcome = "cut by its replica's stop"
)

// Call is one run of a call.
type Call struct {
	ID       string
	Workload orchestrators.WorkloadID
	Replica  orchestrators.ReplicaID
	Began    time.Time
	Outcome  Outcome
	// Stopping says that the replica was told to stop before the call ended.
	Stopping bool
}

// process is what runs in a replica. The cluster's lock guards it.
type process struct {
	workload  orchestrators.WorkloadID
	replica   orchestrators.ReplicaID
	listensAt time.Time
	replies   Replies
	conns     map[*Conn]struct{}
	// One that is lost went with its node, and so closed nothing.
	sick, stopping, lost bool
	// cut is what became of its calls, once ended is closed.
	cut   Outcome
	ended chan struct{}
}

func (p *process) listens() bool { return p != nil && p.cut == "" && !time.Now().Before(p.listensAt) }
func (p *process) healthy() bool { return p.listens() && !p.sick && !p.stopping }

func (p *process) end(cut Outcome, lost bool) {
	if p == nil || p.cut != "" {
		return
	}
	p.cut, p.lost = cut, lost
	close(p.ended)
	if !lost {
		for conn := range p.conns {
			conn.hangUp()
		}
	}
}

// Dial is DialReplica for those who want a net.Conn.
func (c *Cluster) Dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	conn, err := c.DialReplica(ctx, addr)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// DialReplica connects to a replica, which answers requests that have no body. One on a lost node never answers.
func (c *Cluster) DialReplica(ctx context.Context, addr netip.AddrPort) (*Conn, error) {
	var near, far *Conn
	lost := false
	c.change(func() {
		p := c.processes[addr]
		if lost = p != nil && p.lost; p.listens() {
			near, far = Pipe(netip.AddrPort{}, addr)
			p.conns[far] = struct{}{}
			go c.serve(p, far)
		}
	})
	switch {
	case lost:
		<-ctx.Done()
		return nil, ctx.Err()
	case near == nil:
		return nil, syscall.ECONNREFUSED
	}
	return near, nil
}

func (c *Cluster) serve(p *process, conn *Conn) {
	defer c.change(func() { delete(p.conns, conn) })
	defer conn.Close()
	for reader := bufio.NewReaderSize(conn, 512); ; {
		request, err := http.ReadRequest(reader)
		if err != nil {
			return
		}
		id, began := request.Header.Get(CallHeader), time.Now()
		if duration, _ := time.ParseDuration(request.Header.Get(DurationHeader)); duration > 0 {
			select {
			case <-time.After(duration):
			case <-p.ended:
			}
		}
		var outcome Outcome
		status := http.StatusOK
		c.change(func() { outcome, status = c.answer(p, id, began) })
		switch outcome {
		case Died, Killed:
			// There is nobody to answer.
		case BrokenOff:
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\npart")
			return
		default:
			fmt.Fprintf(conn, "HTTP/1.1 %d Status\r\nContent-Length: %d\r\n\r\n%s", status, len(id), id)
		}
	}
}

// answer ends a call, or a probe if id is empty.
func (c *Cluster) answer(p *process, id string, began time.Time) (outcome Outcome, status int) {
	// A call's luck does not depend on the order of goroutines.
	luck := rand.New(rand.NewPCG(c.config.Seed, uint64(crc32.ChecksumIEEE([]byte(id))))).Float64()
	switch {
	case p.cut != "":
		outcome = p.cut
	case p.sick || id == "" && p.stopping:
		outcome, status = Erred, http.StatusServiceUnavailable
	case id != "" && (c.databaseDown || luck < p.replies.Errors):
		outcome, status = Erred, http.StatusInternalServerError
	case id != "" && luck < p.replies.Errors+p.replies.BrokenOff:
		outcome = BrokenOff
	default:
		outcome, status = Answered, http.StatusOK
	}
	if id != "" && c.config.Called != nil {
		c.config.Called(Call{ID: id, Workload: p.workload, Replica: p.replica, Began: began, Outcome: outcome, Stopping: p.stopping})
	}
	return outcome, status
}
