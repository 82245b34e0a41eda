package proxy

import (
	"io"
	"net"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/internal/socket"
)

// refusing returns a port that is taken but not listened on, and its socket.
func refusing(t *testing.T) (Endpoint, int) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	must.OK(t, err)
	t.Cleanup(func() { _ = unix.Close(fd) })
	loopback := [4]byte{127, 0, 0, 1}
	must.OK(t, unix.Bind(fd, &unix.SockaddrInet4{Addr: loopback}))
	bound, err := unix.Getsockname(fd)
	must.OK(t, err)
	return Endpoint{ID: "bad", Addr: netip.AddrPortFrom(netip.AddrFrom4(loopback), uint16(bound.(*unix.SockaddrInet4).Port))}, fd
}

// silent returns a port whose queue is full, so that a dial gets no answer.
func silent(t *testing.T) Endpoint {
	endpoint, fd := refusing(t)
	must.OK(t, unix.Listen(fd, 0))
	filler, err := net.Dial("tcp", endpoint.Addr.String())
	must.OK(t, err)
	t.Cleanup(func() { _ = filler.Close() })
	return endpoint
}

func TestFailedOrSlowDialMovesToAnotherReplica(t *testing.T) {
	t.Parallel()
	closed, _ := refusing(t)
	for _, bad := range []Endpoint{closed, silent(t)} {
		failed := make(chan orchestrators.ReplicaID, 100)
		r := newRig(t, Config{}, Events{DialFailed: func(id orchestrators.ReplicaID) { failed <- id }})
		r.route(bad, replicaOf(t, "good", echo))
		r.post(inChunks("hi")).want(t, 200, "hi")
		equal(t, receive(t, failed), "bad")
	}
}

func TestFailedDialGoesBackToTheHold(t *testing.T) {
	t.Parallel()
	bad, _ := refusing(t)
	failed := make(chan struct{}, 100)
	r := newRig(t, Config{}, Events{DialFailed: func(orchestrators.ReplicaID) { failed <- struct{}{} }})
	r.route(bad)
	reply := r.getLater("")
	receive(t, failed)
	receive(t, failed)
	r.route(replicaOf(t, "good", say("hi")))
	receive(t, reply).want(t, 200, "hi")

	r = newRig(t, Config{HoldTimeout: 50 * time.Millisecond}, Events{})
	r.route(bad)
	r.get("").want(t, http.StatusServiceUnavailable, "fn: no replica after 0.05s: "+unreachable.text+"\n")
}

func TestCloseBeforeTheRequestIsToldFromOneAfterIt(t *testing.T) {
	t.Parallel()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must.OK(t, err)
	defer l.Close()
	for _, closedFirst := range []bool{true, false} {
		ours, err := socket.TCP{}.Dial(t.Context(), l.Addr().(*net.TCPAddr).AddrPort())
		must.OK(t, err)
		theirs, err := l.Accept()
		must.OK(t, err)
		if closedFirst {
			must.OK(t, theirs.Close())
		}
		sent, err := io.WriteString(ours, "request")
		must.OK(t, err)
		if !closedFirst {
			expect(t, theirs, "request")
			must.OK(t, theirs.Close())
		}
		c := &call{}
		c.conn = &conn{Conn: ours}
		_, _ = c.Read(make([]byte, 1))
		equal(t, c.closedBeforeRequest(sent), closedFirst)
		must.OK(t, ours.Close())
	}
}
