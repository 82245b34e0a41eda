package socket

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/net/nettest"
	"pgregory.net/rapid"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

func connect() (dialled, accepted Conn, err error) {
	l, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.MustParseAddrPort("127.0.0.1:0")))
	if err != nil {
		return nil, nil, err
	}
	defer l.Close()
	if dialled, err = (TCP{}).Dial(context.Background(), l.Addr().(*net.TCPAddr).AddrPort()); err != nil {
		return nil, nil, err
	}
	conn, err := tcpListener{l}.Accept()
	accepted, _ = conn.(Conn)
	return dialled, accepted, err
}

func pair(t *testing.T) (dialled, accepted Conn) {
	dialled, accepted, err := connect()
	must.OK(t, err)
	t.Cleanup(func() { _, _ = dialled.Close(), accepted.Close() })
	return dialled, accepted
}

func TestConnKeepsTheContractOfNetConn(t *testing.T) {
	t.Parallel()
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
		dialled, accepted, err := connect()
		return dialled, accepted, func() { _, _ = dialled.Close(), accepted.Close() }, err
	})
}

func TestOnlyTheLastDeadlineCounts(t *testing.T) {
	t.Parallel()
	ours, theirs := pair(t)
	rapid.Check(t, func(t *rapid.T) {
		const never = 1 << 10
		var last time.Time
		for _, ms := range rapid.SliceOfN(rapid.SampledFrom([]time.Duration{-1, 1, 3, 1 << 20, never}), 1, 4).Draw(t, "deadlines") {
			if last = time.Now().Add(ms * time.Millisecond); ms == never {
				last = time.Time{}
			}
			must.OK(t, ours.SetReadDeadline(last))
		}
		distant := last.IsZero() || time.Until(last) > time.Minute
		if distant {
			time.AfterFunc(5*time.Millisecond, func() { _, _ = io.WriteString(theirs, "x") })
		}
		n, err := ours.Read(make([]byte, 1))
		if timedOut := errors.Is(err, os.ErrDeadlineExceeded); distant && n != 1 || !distant && (!timedOut || time.Now().Before(last)) {
			t.Fatalf("read %d bytes and %v, %v before the deadline", n, err, time.Until(last))
		}
	})
}

func TestWriteGoesOnPastAPostponedDeadline(t *testing.T) {
	t.Parallel()
	ours, theirs := pair(t)
	sent := make([]byte, 8<<20)
	for i := range sent {
		sent[i] = byte(i % 251)
	}
	received := make(chan []byte)
	time.AfterFunc(50*time.Millisecond, func() {
		all, _ := io.ReadAll(theirs)
		received <- all
	})
	must.OK(t, ours.SetWriteDeadline(time.Now().Add(10*time.Millisecond)))
	must.OK(t, ours.SetWriteDeadline(time.Now().Add(time.Minute)))
	n, err := ours.Write(sent)
	must.OK(t, errors.Join(err, ours.CloseWrite()))
	if got := <-received; n != len(sent) || string(got) != string(sent) {
		t.Fatalf("wrote %d of %d bytes, and %d came", n, len(sent), len(got))
	}
}

func TestPromptSendsOnlyOnAnIdleConnection(t *testing.T) {
	t.Parallel()
	for name, disturb := range map[string]func(Conn) error{
		"closed": Conn.CloseWrite,
		"reset":  Conn.Reset,
		"spoken": func(c Conn) error { _, err := io.WriteString(c, "stray"); return err },
	} {
		for _, prompt := range []func(Conn, []byte) int{Prompt, SendIfIdle} {
			ours, theirs := pair(t)
			must.OK(t, disturb(theirs))
			for !ours.Readable() {
				time.Sleep(time.Millisecond)
			}
			if sent := prompt(ours, []byte("request")); sent != 0 {
				t.Errorf("%s: sent %d bytes", name, sent)
			}
		}
	}
}

func TestPromptSendsAllAndMissesNoReply(t *testing.T) {
	t.Parallel()
	ours, theirs := pair(t)
	sizes := append(slices.Repeat([]int{1}, 2000), 8<<20, 1)
	go func() {
		for i, size := range sizes {
			_, _ = io.CopyN(io.Discard, theirs, int64(size))
			_, _ = theirs.Write([]byte{byte(i)})
		}
	}()
	for i, size := range sizes {
		// The first of these fires now and then, and must end no wait.
		must.OK(t, errors.Join(ours.SetDeadline(time.Now().Add(time.Duration(i)*time.Microsecond/10)), ours.SetDeadline(time.Now().Add(10*time.Second))))
		sent, reply := Prompt(ours, make([]byte, size)), []byte{0}
		if _, err := ours.Read(reply); err != nil || sent != size || reply[0] != byte(i) {
			t.Fatalf("request %d: sent %d of %d bytes, and got %v, %v", i, sent, size, reply, err)
		}
	}
}
