package relay

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

func listen(t *testing.T, address string) (*net.TCPListener, netip.AddrPort) {
	listener := must.Value(Listen(t.Context(), netip.MustParseAddrPort(address)))
	t.Cleanup(func() { _ = listener.Close() })
	return listener, listener.Addr().(*net.TCPAddr).AddrPort()
}

// echo stands for a provider: it sends its name, and then all that it gets.
func echo(t *testing.T, address string, name byte) (*net.TCPListener, netip.AddrPort) {
	listener, at := listen(t, address)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, io.MultiReader(bytes.NewReader([]byte{name}), conn))
			}()
		}
	}()
	return listener, at
}

type rig struct {
	*Relay
	address netip.AddrPort
	stop    context.CancelFunc
	stopped chan struct{}
}

func start(t *testing.T, providers ...netip.AddrPort) rig {
	listener, address := listen(t, "127.0.0.1:0")
	ctx, stop := context.WithCancel(t.Context())
	var addresses []string
	for _, provider := range providers {
		addresses = append(addresses, provider.String())
	}
	r := rig{New(addresses, hclog.NewNullLogger()), address, stop, make(chan struct{})}
	go func() {
		r.Serve(ctx, listener)
		close(r.stopped)
	}()
	t.Cleanup(func() { <-r.stopped })
	return r
}

// dial returns a connection and the name of the provider that it leads to.
func (r rig) dial(t *testing.T) (*net.TCPConn, byte) {
	conn := must.Value(net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(r.address)))
	t.Cleanup(func() { _ = conn.Close() })
	must.OK(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	name := make([]byte, 1)
	_, err := io.ReadFull(conn, name)
	must.OK(t, err)
	return conn, name[0]
}

func (r rig) waitReach(t *testing.T, provider int, want reach) {
	for start := time.Now(); r.providers[provider].current().reach != want; time.Sleep(time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			t.Fatalf("provider %d never had the reach %d", provider, want)
		}
	}
}

func wantEcho(t *testing.T, conn *net.TCPConn, size int) {
	sent := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go func() {
		_, _ = conn.Write(sent)
		_ = conn.CloseWrite()
	}()
	if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("%d of %d bytes came back, error %v", len(got), size, err)
	}
}

func TestBytesAndEndsPassBothWays(t *testing.T) {
	_, provider := echo(t, "127.0.0.1:0", 'a')
	r := start(t, provider)
	for _, size := range []int{0, 1, 8 << 20} {
		conn, _ := r.dial(t)
		wantEcho(t, conn, size)
	}
}

func TestTheProviderOfItsOwnNodeIsPreferredWhileItTakesConnections(t *testing.T) {
	// A connection to 127.0.0.2 comes from 127.0.0.1, so it looks like one to another node.
	_, far := echo(t, "127.0.0.2:0", 'f')
	listener, near := echo(t, "127.0.0.1:0", 'n')
	r := start(t, far, near)
	r.waitReach(t, 0, remote)
	r.waitReach(t, 1, local)
	for _, want := range []byte{'n', 'f'} {
		for range 20 {
			if _, name := r.dial(t); name != want {
				t.Fatalf("provider %c answered, want %c", name, want)
			}
		}
		_ = listener.Close()
	}
}

func TestAConnectionWaitsForAProviderThatIsStarting(t *testing.T) {
	listener, provider := listen(t, "127.0.0.1:0")
	must.OK(t, listener.Close())
	r := start(t, provider)
	time.AfterFunc(3*retryPause, func() { echo(t, provider.String(), 'a') })
	conn, _ := r.dial(t)
	wantEcho(t, conn, 1)
}

func TestTheConnectionsOfALostNodeAreReset(t *testing.T) {
	_, provider := echo(t, "127.0.0.1:0", 'a')
	r := start(t, provider)
	r.waitReach(t, 0, local)
	conn, _ := r.dial(t)
	r.providers[0].lose()
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the caller got %v, want a reset", err)
	}
	conn, _ = r.dial(t)
	wantEcho(t, conn, 1)
}

func TestAStoppedRelayFinishesItsConnections(t *testing.T) {
	_, provider := echo(t, "127.0.0.1:0", 'a')
	r := start(t, provider)
	conn, _ := r.dial(t)
	r.stop()
	select {
	case <-r.stopped:
		t.Error("it returned with a connection open")
	case <-time.After(50 * time.Millisecond):
	}
	wantEcho(t, conn, 1<<10)
}
