package proxy

import (
	"bufio"
	"flag"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/decide/judge"
)

var oldReplica, newReplica = Endpoint{ID: "old", Workload: "old", Revision: 1}, Endpoint{ID: "new", Workload: "new", Revision: 2}

func poolOnTrial(share float64, maxInflight int, endpoints ...Endpoint) *Pool {
	pool := New(Config{Seed: 1}).Open(fn, Events{})
	pool.Set(Route{Endpoints: endpoints, MaxInflight: maxInflight, Trial: &Trial{New: "new", Old: "old", Rules: judge.Rules{Share: share, Stages: 1}}})
	return pool
}

func arrival(t *testing.T, pool *Pool) *ticket {
	call := new(ticket)
	_, err := pool.arrive(call)
	must.OK(t, err)
	return call
}

func isHeld(pool *Pool, call *ticket) bool {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	return call.place != nil
}

// The test is fair only if the calls that were given a chance go to the new revision with just that chance.
func TestCallsThatAreSentBackKeepTheirChance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, random := poolOnTrial(0.5, 1, oldReplica, newReplica), rand.New(rand.NewPCG(1, 2))
		var open []*ticket
		var drawn, toNew float64
		for range 20000 {
			for len(open) < 3 {
				open = append(open, arrival(t, pool))
			}
			time.Sleep(time.Millisecond)
			synctest.Wait()
			i := random.IntN(len(open))
			switch call := open[i]; {
			case isHeld(pool, call):
			case !call.assignment.New && random.IntN(3) == 0:
				// Another provider's calls have filled the old replica.
				_, err := pool.sendBack(call, full)
				must.OK(t, err)
			default:
				if call.assignment.Chance == 0.5 {
					if drawn++; call.assignment.New {
						toNew++
					}
				}
				call.replied = time.Now()
				pool.depart(call, http.StatusOK, false, false)
				open[i] = arrival(t, pool)
			}
		}
		time.Sleep(time.Second)
		if share := toNew / drawn; drawn < 2000 || math.Abs(share-0.5) > 0.03 {
			t.Errorf("of %v calls with an even chance, %.3f went to the new revision", drawn, share)
		}
	})
}

// The calls of other providers may outweigh what this one has seen.
func TestCallsAreNotHeldForARollbackThatDoesNotCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := poolOnTrial(1, 0, newReplica)
		call := arrival(t, pool)
		for failed := 0; !isHeld(pool, call); call = arrival(t, pool) {
			pool.depart(call, http.StatusInternalServerError, false, false)
			if failed++; failed > 20 {
				t.Fatal("the revision still gets calls")
			}
		}
		began := time.Now()
		must.OK(t, pool.wait(t.Context(), call))
		if held := time.Since(began); held < 2*time.Second || held > 4*time.Second {
			t.Errorf("the call was held for %s", held)
		}
	})
}

func TestWhatCountsAsAnError(t *testing.T) {
	t.Parallel()
	const chunks = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n"
	served, failed, nothing := judge.Tally{Calls: 1}, judge.Tally{Calls: 1, Errors: 1}, judge.Tally{}
	for name, c := range map[string]struct {
		reply string
		// leaves says that the caller goes while the replica is still at work.
		leaves bool
		want   judge.Tally
	}{
		"a whole stream":             {reply: chunks + "0\r\n\r\n", want: served},
		"a stream until the close":   {reply: "HTTP/1.1 200 OK\r\n\r\nhi", want: served},
		"a cut stream":               {reply: chunks, want: failed},
		"a body short of its length": {reply: "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhi", want: failed},
		"a cut header":               {reply: "HTTP/1.1 200 OK\r\n", want: failed},
		"the function's own 503":     {reply: "HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n", want: failed},
		"a 404":                      {reply: "HTTP/1.1 404 No\r\nContent-Length: 0\r\n\r\n", want: nothing},
		"a caller who leaves early":  {leaves: true, want: nothing},
		"a caller who cuts a stream": {reply: chunks, leaves: true, want: nothing},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, began := newRig(t, Config{}, Events{}), make(chan struct{})
			r.route(rawReplica(t, func(conn net.Conn, in *bufio.Reader) {
				_, _ = io.WriteString(conn, c.reply)
				if close(began); c.leaves {
					_, _ = io.Copy(io.Discard, in)
				}
			}))
			caller := r.send("GET /function/fn HTTP/1.1\r\nHost: h\r\n\r\n")
			receive(t, began)
			if !c.leaves {
				caller.answer()
			} else if c.reply != "" {
				expect(t, caller, "HTTP/1.1 200")
			}
			must.OK(t, caller.Close())
			r.awaitLoad(0, 0)
			equal(t, r.RecentCalls()[0].Tally, c.want)
		})
	}
}

var ejectionCalls = flag.Int("ejection-calls", 50_000, "how many calls each figure of false ejections is made of")

func TestReplicasThatFailAlikeAreRarelyEjected(t *testing.T) {
	for _, replicas := range []int{2, 4} {
		for _, rate := range []float64{0.01, 0.05, 0.2, 0.33, 0.5, 0.8, 1} {
			synctest.Test(t, func(t *testing.T) {
				var route Route
				for _, id := range replicaIDs[:replicas] {
					route.Endpoints = append(route.Endpoints, Endpoint{ID: id})
				}

				ejections, replaced, out := 0, 0, map[orchestrators.ReplicaID]judge.Ejection{}
				pool := New(Config{}).Open(fn, Events{})
				pool.Set(route)
				random := rand.New(rand.NewPCG(1, uint64(replicas)))
				for range *ejectionCalls {
					status := http.StatusOK
					if random.Float64() < rate {
						status = http.StatusInternalServerError
					}
					pool.depart(arrival(t, pool), status, false, false)
					now := pool.Ejections()
					for id, ejection := range now {
						if _, known := out[id]; !known {
							if ejections++; ejection.Replace {
								replaced++
							}
						}
					}
					out = now
					time.Sleep(10 * time.Millisecond)
				}
				time.Sleep(time.Hour)
				t.Logf("%d replicas that fail %v of calls: %d ejections in %d calls, %d due for replacing", replicas, rate, ejections, *ejectionCalls, replaced)
				if ejections > *ejectionCalls/25_000 || replaced > 0 {
					t.Fail()
				}
			})
		}
	}
}
