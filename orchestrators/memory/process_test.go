package memory

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const testWorkload = "fn-abcdef"

func started(t *testing.T, config Config, image Image, count int) (*Cluster, *Driver, orchestrators.Workload) {
	t.Helper()
	config.Nodes, config.Images = []Node{{Name: "a"}}, map[string]Image{"image": image}
	cluster := NewCluster(config)
	driver := cluster.Driver("test")
	if err := driver.CreateWorkload(t.Context(), orchestrators.WorkloadSpec{ID: testWorkload, Image: "image", Port: 80}, count); err != nil {
		t.Fatal(err)
	}
	workloads, _ := driver.ListWorkloads(t.Context())
	return cluster, driver, workloads[0]
}

func TestCallEndsAsItsReplicaDoes(t *testing.T) {
	type harm func(*Cluster, *Driver, orchestrators.ReplicaID)
	nothing := func(*Cluster, *Driver, orchestrators.ReplicaID) {}
	stop := func(_ *Cluster, d *Driver, _ orchestrators.ReplicaID) {
		_ = d.RemoveWorkload(context.Background(), testWorkload)
	}
	for name, c := range map[string]struct {
		image    Image
		harm     harm
		outcome  Outcome
		stopping bool
		status   int
		err      error
		after    time.Duration
	}{
		"healthy":        {Image{}, nothing, Answered, false, 200, nil, 3 * time.Second},
		"erring":         {Image{Replies: Replies{Errors: 1}}, nothing, Erred, false, 500, nil, 3 * time.Second},
		"breaking off":   {Image{Replies: Replies{BrokenOff: 1}}, nothing, BrokenOff, false, 200, io.ErrUnexpectedEOF, 3 * time.Second},
		"exiting":        {Image{ExitCode: 1, ExitAfter: 2 * time.Second}, nothing, Died, false, 0, io.ErrUnexpectedEOF, 2 * time.Second},
		"stopped":        {Image{Linger: time.Second}, stop, Killed, true, 0, io.ErrUnexpectedEOF, 2 * time.Second},
		"stopped slowly": {Image{Linger: time.Minute}, stop, Answered, true, 200, nil, 3 * time.Second},
		"turned bad": {Image{}, func(c *Cluster, _ *Driver, id orchestrators.ReplicaID) { c.SetReplies(id, Replies{Errors: 1}) },
			Erred, false, 500, nil, 3 * time.Second},
		"lost": {Image{}, func(c *Cluster, _ *Driver, _ orchestrators.ReplicaID) { c.SetNodeDown(0, true) },
			Died, false, 0, os.ErrDeadlineExceeded, 10 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				calls, began := make(chan Call, 1), time.Now()
				cluster, driver, w := started(t, Config{Called: func(call Call) { calls <- call }}, c.image, 1)
				conn, err := cluster.Dial(t.Context(), w.Replicas[0].Addr)
				if err != nil {
					t.Fatal(err)
				}
				defer conn.Close()
				_ = conn.SetDeadline(began.Add(10 * time.Second))
				sent := time.Now()
				fmt.Fprintf(conn, "GET / HTTP/1.1\r\n%s: id\r\n%s: 3s\r\n\r\n", CallHeader, DurationHeader)
				time.Sleep(time.Second)
				c.harm(cluster, driver, w.Replicas[0].ID)

				status := 0
				reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
				if err == nil {
					defer reply.Body.Close()
					status = reply.StatusCode
					_, err = io.ReadAll(reply.Body)
				}
				if status != c.status || !errors.Is(err, c.err) || time.Since(began) != c.after {
					t.Errorf("got %d and %v after %s", status, err, time.Since(began))
				}
				if call := <-calls; call != (Call{"id", testWorkload, w.Replicas[0].ID, sent, c.outcome, c.stopping}) {
					t.Errorf("recorded %+v", call)
				}
			})
		})
	}
}

func TestUncertainStopsStayWithinMayStop(t *testing.T) {
	stopped := map[orchestrators.ReplicaID]int{}
	for seed := range uint64(20) {
		var stopping []orchestrators.ReplicaID
		_, driver, w := started(t, Config{Seed: seed, UncertainStops: true, Stopping: func(_ orchestrators.WorkloadID, id orchestrators.ReplicaID) {
			stopping = append(stopping, id)
		}}, Image{}, 4)
		named := driver.MayStop(w, 3)
		if err := driver.ScaleWorkload(t.Context(), w.ID, w.Version, 3); err != nil || len(stopping) != 1 || !slices.Contains(named, stopping[0]) {
			t.Fatalf("named %v and stopped %v: %v", named, stopping, err)
		}
		stopped[stopping[0]]++
	}
	if len(stopped) != 2 {
		t.Errorf("either of two should be stopped, but got %v", stopped)
	}
}

func TestPipeTellsAnEndFromAReset(t *testing.T) {
	near, far := Pipe(netip.AddrPort{}, netip.AddrPort{})
	_ = far.Close()
	_, _ = near.Write([]byte("late"))
	unacknowledged, _ := near.Unacknowledged()
	if _, err := near.Read(make([]byte, 1)); !errors.Is(err, io.EOF) || unacknowledged != 4 || !near.HungUp() {
		t.Errorf("after a close that came first: %v, with %d bytes unacknowledged", err, unacknowledged)
	}

	near, far = Pipe(netip.AddrPort{}, netip.AddrPort{})
	_, _ = near.Write([]byte("unread"))
	_ = far.Close()
	if _, err := near.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("after a close over unread data: %v", err)
	}
}
