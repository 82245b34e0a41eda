package proxy

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
)

func TestMain(m *testing.M) {
	// -rapid.seed on the command line still wins.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

var replicaIDs = []orchestrators.ReplicaID{"a", "b", "c", "d"}

// model is what a pool should hold, kept from the outside.
type model struct {
	pool            *Pool
	route           Route
	held            []*ticket
	running         map[*ticket]orchestrators.ReplicaID
	want            Load
	drained, drains int // seen, and due
}

const modelHoldLimit = 5

func (m *model) count(id orchestrators.ReplicaID) (n int) {
	for _, at := range m.running {
		if at == id {
			n++
		}
	}
	return n
}

func (m *model) routed(id orchestrators.ReplicaID) bool {
	return slices.Contains(m.route.Endpoints, Endpoint{ID: id})
}

// fewest is the lowest count among the replicas that can take a call, or -1.
func (m *model) fewest() int {
	fewest := -1
	for _, e := range m.route.Endpoints {
		n := m.count(e.ID)
		free := m.pool.replicas[e.ID].backingOff == nil && (m.route.MaxInflight == 0 || n < m.route.MaxInflight)
		if free && (fewest < 0 || n < fewest) {
			fewest = n
		}
	}
	return fewest
}

func (m *model) anyRunning(t *rapid.T) *ticket {
	var tickets []*ticket
	for running := range m.running {
		tickets = append(tickets, running)
	}
	if len(tickets) == 0 {
		t.Skip("no call is in flight")
	}
	slices.SortFunc(tickets, byArrival)
	chosen := tickets[rapid.IntRange(0, len(tickets)-1).Draw(t, "call")]
	id := m.running[chosen]
	delete(m.running, chosen)
	if !m.routed(id) && m.count(id) == 0 {
		m.drains++
	}
	return chosen
}

func byArrival(a, b *ticket) int { return int(a.number) - int(b.number) }

func (m *model) check(t *rapid.T) {
	m.pool.mu.Lock()
	for len(m.held) > 0 && m.held[0].replica != nil {
		id := m.held[0].endpoint.ID
		if !m.routed(id) || m.route.MaxInflight > 0 && m.count(id) >= m.route.MaxInflight {
			t.Errorf("a call went to %s, which may take none", id)
		}
		m.running[m.held[0]], m.held = id, m.held[1:]
	}
	if slices.ContainsFunc(m.held, func(held *ticket) bool { return held.replica != nil }) {
		t.Errorf("a call overtook an earlier one")
	}
	if len(m.held) > 0 && m.fewest() >= 0 {
		t.Errorf("a call is held while a replica is free")
	}
	m.pool.mu.Unlock()

	m.want.InFlight, m.want.Held = len(m.running), len(m.held)
	if m.want.InFlight+m.want.Held > 0 {
		m.want.LastActive = time.Now()
	}
	if got := m.pool.Load(); got != m.want {
		t.Fatalf("load is %+v, want %+v", got, m.want)
	}
	for _, id := range replicaIDs {
		if got := m.pool.InFlight(id); got != m.count(id) {
			t.Fatalf("%s has %d calls, want %d", id, got, m.count(id))
		}
	}
	if m.drained != m.drains {
		t.Fatalf("%d drains were reported, want %d", m.drained, m.drains)
	}
}

func (m *model) arrive(t *rapid.T) {
	m.pool.mu.Lock()
	fewest := m.fewest()
	m.pool.mu.Unlock()
	call := &ticket{}
	held, err := m.pool.arrive(call)
	m.want.Calls++
	switch {
	case (err != nil) != (len(m.held) >= modelHoldLimit):
		t.Fatalf("with %d held, arriving gave %v", len(m.held), err)
	case err != nil:
		m.pool.depart(call, 503, false, false)
	case !held && m.count(call.endpoint.ID) != fewest:
		t.Fatalf("%s was picked, but another has only %d calls", call.endpoint.ID, fewest)
	default:
		m.held = append(m.held, call)
	}
}

func TestPoolKeepsItsPromises(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			m := &model{running: map[*ticket]orchestrators.ReplicaID{}}
			// Load would never return if an event came under the lock.
			m.pool = New(Config{HoldLimit: modelHoldLimit, HoldTimeout: time.Hour}).Open(fn, Events{
				Demand:  func() { m.pool.Load() },
				Drained: func() { m.pool.Load(); m.drained++ },
			})
			t.Repeat(map[string]func(*rapid.T){
				"":             m.check,
				"arrive":       m.arrive,
				"arrive again": m.arrive,
				"finish":       func(t *rapid.T) { m.pool.depart(m.anyRunning(t), 200, false, false) },
				"fail to dial": func(t *rapid.T) {
					call := m.anyRunning(t)
					if _, err := m.pool.sendBack(call, unreachable); err != nil {
						t.Fatal(err)
					}
					m.held = append(m.held, call)
					slices.SortFunc(m.held, byArrival)
				},
				"leave": func(t *rapid.T) {
					if len(m.held) == 0 {
						t.Skip("no call is held")
					}
					at := rapid.IntRange(0, len(m.held)-1).Draw(t, "held")
					gone, cancel := context.WithCancel(context.Background())
					cancel()
					if m.pool.wait(gone, m.held[at]) == nil {
						t.Fatal("a caller that left got a replica")
					}
					m.pool.depart(m.held[at], statusCallerLeft, false, false)
					m.held = slices.Delete(m.held, at, at+1)
				},
				"route": func(t *rapid.T) {
					m.route = Route{MaxInflight: rapid.IntRange(0, 2).Draw(t, "limit")}
					for _, id := range rapid.SliceOfN(rapid.SampledFrom(replicaIDs), 0, 4).Draw(t, "replicas") {
						m.route.Endpoints = append(m.route.Endpoints, Endpoint{ID: id})
					}
					m.pool.Set(m.route)
				},
				"pass time": func(t *rapid.T) {
					passed := time.Duration(rapid.IntRange(1, 50).Draw(t, "ms")) * time.Millisecond
					m.want.CallTime += passed * time.Duration(len(m.running)+len(m.held))
					time.Sleep(passed)
					synctest.Wait()
				},
			})
		})
	})
}

func TestEqualReplicasTakeTurnsAndShareABacklog(t *testing.T) {
	pool := New(Config{}).Open(fn, Events{})
	backlog := make([]ticket, 6)
	for i := range backlog {
		_, err := pool.arrive(&backlog[i])
		must.OK(t, err)
	}
	pool.Set(Route{Endpoints: []Endpoint{{ID: "a"}, {ID: "b"}, {ID: "c"}}})
	var order string
	for i := range backlog {
		order += string(backlog[i].endpoint.ID)
		pool.depart(&backlog[i], 200, false, false)
	}
	for range 3 {
		call := &ticket{}
		_, err := pool.arrive(call)
		must.OK(t, err)
		order += string(call.endpoint.ID)
		pool.depart(call, 200, false, false)
	}
	equal(t, order, "abcabcabc")
}

func TestHoldLastsSixtySeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := New(Config{}).Open(fn, Events{})
		pool.Set(Route{Cause: "image not found"})
		call := &ticket{}
		_, err := pool.arrive(call)
		must.OK(t, err)
		equal(t, fmt.Sprint(pool.wait(t.Context(), call)), "no replica after 60s: image not found")
		equal(t, pool.Load(), Load{Calls: 1, CallTime: time.Minute, LastActive: time.Now()})
	})
}

func TestClosingAnEarlierPoolLeavesItsSuccessor(t *testing.T) {
	proxy := New(Config{})
	earlier, later := proxy.Open(fn, Events{}), proxy.Open(fn, Events{})
	earlier.Close()
	equal(t, proxy.lookUp(fn), later)
}
