package harness

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/testfunction/reply"
)

const (
	longestLoad  = 15 * time.Minute
	keptFailures = 5
)

// LoadOptions shape a load. The zero value is four callers that each POST to "/" every 50 ms.
type LoadOptions struct {
	Route   string
	Callers int
	// Pause is how long a caller waits between calls.
	Pause time.Duration
	// Each, if not zero, is how many calls a caller makes before it stops.
	Each int
}

// Load is a steady stream of calls. They are POSTs, which no client repeats by itself.
type Load struct {
	stop    context.CancelFunc
	callers sync.WaitGroup

	mu     sync.Mutex
	result LoadResult
}

// LoadResult is what a load saw.
type LoadResult struct {
	Calls, Failed int
	// FirstFailures describes the first few calls that got no 200.
	FirstFailures []string
	// FirstFailedAt and LastFailedAt are when the first and the last call that failed were sent.
	FirstFailedAt, LastFailedAt time.Time
	Worst                       time.Duration
	// ByVersion and ByReplica count the calls that succeeded.
	ByVersion, ByReplica map[string]int
}

// StartLoad calls the function until Stop, the end of the test, or longestLoad has passed.
func (f *Function) StartLoad(t T, options LoadOptions) *Load {
	t.Helper()
	running, stop := context.WithTimeout(t.Context(), longestLoad)
	load := &Load{stop: stop, result: LoadResult{ByVersion: map[string]int{}, ByReplica: map[string]int{}}}
	t.Cleanup(func() { load.Stop() })
	request := f.Client.NewRequest(t, http.MethodPost, f.Path(options.Route), nil)
	for range cmp.Or(options.Callers, 4) {
		load.callers.Go(func() {
			for made := 0; running.Err() == nil && made < cmp.Or(options.Each, math.MaxInt); made++ {
				start := time.Now()
				answer, err := f.Client.Try(request.Clone(request.Context()))
				load.record(start, answer, err)
				select {
				case <-running.Done():
				case <-time.After(cmp.Or(options.Pause, 50*time.Millisecond)):
				}
			}
		})
	}
	return load
}

func (l *Load) record(start time.Time, answer Reply, err error) {
	took := time.Since(start)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.result.Calls++
	l.result.Worst = max(l.result.Worst, took)
	if err == nil && answer.Status == http.StatusOK {
		l.result.ByVersion[answer.Header.Get(reply.VersionHeader)]++
		l.result.ByReplica[answer.Header.Get(reply.ReplicaHeader)]++
		return
	}
	l.result.FirstFailedAt = cmp.Or(l.result.FirstFailedAt, start)
	if start.After(l.result.LastFailedAt) {
		l.result.LastFailedAt = start
	}
	if l.result.Failed++; l.result.Failed <= keptFailures {
		l.result.FirstFailures = append(l.result.FirstFailures,
			fmt.Sprintf("sent at %s, took %s: %s (error: %v)", start.UTC().Format("15:04:05.000"), took, answer, err))
	}
}

// Stop lets the calls in flight end, and returns what the load saw.
func (l *Load) Stop() LoadResult {
	l.stop()
	return l.Wait()
}

// Wait returns what the load saw once each caller has made its calls.
func (l *Load) Wait() LoadResult {
	l.callers.Wait()
	return l.result
}

// WantNoFailure fails the test if a call failed, or none was made.
func (r LoadResult) WantNoFailure(t T) LoadResult {
	t.Helper()
	if r.Calls == 0 || r.Failed > 0 {
		t.Errorf("%d of %d calls failed:\n%s", r.Failed, r.Calls, strings.Join(r.FirstFailures, "\n"))
	}
	t.Logf("%d calls, %d failed, the slowest took %s", r.Calls, r.Failed, r.Worst.Round(time.Millisecond))
	return r
}
