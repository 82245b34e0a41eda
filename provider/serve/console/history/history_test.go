package history

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/provider/calls/proxy"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

var fn = spec.ID{Name: "a", Namespace: "shop"}

// source is one provider's figures. A test changes them between samples.
type source struct {
	*History
	calls    map[spec.ID]proxy.Totals
	replicas map[spec.ID]Replicas
	usage    []report.MeasuredReplica
	others   []*source
	// longest is the length of the longest path that it has asked for.
	longest int
}

func newSource() *source {
	s := &source{calls: map[spec.ID]proxy.Totals{}, replicas: map[spec.ID]Replicas{}}
	s.History = New(Config{Calls: maps.All(s.calls), Replicas: maps.All(s.replicas), Usage: func() []report.MeasuredReplica { return s.usage }, Gather: s.gather})
	return s
}

func (s *source) gather(_ context.Context, path string) (shares [][]Timeline, missing int) {
	s.longest = max(s.longest, len(path))
	for _, other := range s.others {
		var share []Timeline
		reply := httptest.NewRecorder()
		other.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
		if json.Unmarshal(reply.Body.Bytes(), &share) != nil {
			missing++
			continue
		}
		shares = append(shares, share)
	}
	return shares, missing
}

// pass lets time go by, with the samples that are due.
func pass(d time.Duration, sources ...*source) {
	for range d / Interval {
		time.Sleep(Interval)
		for _, s := range sources {
			s.sample(lastSlot(time.Now()))
		}
	}
}

func inBubble(t *testing.T, test func(*testing.T)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Second)
		test(t)
	})
}

func TestCallsAreAddedUpAndWhatAllProvidersSeeIsNot(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		elder := newSource()
		elder.replicas[fn], elder.calls[fn] = Replicas{2, 1}, proxy.Totals{Calls: 5}
		pass(Interval, elder)
		younger := newSource()
		younger.others = []*source{elder}
		for _, s := range []*source{elder, younger} {
			replica := report.MeasuredReplica{Function: fn, ReplicaUsage: report.ReplicaUsage{MilliCPU: 10, MemoryBytes: 100}}
			s.replicas[fn], s.calls[fn], s.usage = Replicas{2, 2}, proxy.Totals{Calls: 7, Errors: 1}, []report.MeasuredReplica{replica, replica}
		}
		pass(Interval, elder, younger)

		series := younger.Read(t.Context(), 3*Interval, 3, Function{ID: fn})
		got := series.Functions[0]
		if text := fmt.Sprint(got.Points, got.Unknown, series.Providers); text != "[{0 0 0 0 0 0 0 0} {5 0 0 0 2 1 0 0} {9 2 0 0 2 2 20 200}] 1 2" {
			t.Errorf("got %s", text)
		}
		if whole := younger.Read(t.Context(), time.Hour, 1, Function{ID: fn}).Functions[0]; whole.Points[0].Calls != 14 || whole.Step != time.Hour {
			t.Errorf("the hour is %+v", whole)
		}
	})
}

func TestOnlyAnHourIsKeptAndNothingOfFunctionsThatSleep(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := newSource()
		for i := range 100 {
			id := spec.ID{Name: fmt.Sprint(i)}
			s.replicas[id], s.calls[id] = Replicas{}, proxy.Totals{Calls: 1}
		}
		s.replicas[fn] = Replicas{1, 1}
		pass(Length+Interval, s)
		if len(s.samples) != 1 || len(s.samples[fn]) != int(Length/Interval) {
			t.Errorf("%d functions have samples, and the one that is awake has %d", len(s.samples), len(s.samples[fn]))
		}
		clear(s.replicas)
		clear(s.calls)
		if pass(Length, s); len(s.samples)+len(s.counted) != 0 {
			t.Errorf("deleted functions have left %v and %v", s.samples, s.counted)
		}
	})
}

func TestAFunctionHasNothingOfADeletedOneWithItsName(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := newSource()
		s.calls[fn] = proxy.Totals{Calls: 100}
		pass(Interval, s)
		again := Function{fn, time.Now()}
		s.calls[fn] = proxy.Totals{Calls: 3}
		pass(Interval, s)
		if got := s.Read(t.Context(), time.Hour, 1, again).Functions[0].Points[0].Calls; got != 3 {
			t.Errorf("it has had %d calls", got)
		}
	})
}

func TestQuestionsFitAHeaderAndAreBounded(t *testing.T) {
	s, long := newSource(), strings.Repeat("x", 63)
	functions := make([]Function, 50)
	for i := range functions {
		functions[i] = Function{spec.ID{Name: long, Namespace: long}, time.Now()}
	}
	if s.Read(t.Context(), time.Hour, 30, functions...); s.longest > 15<<10 {
		t.Errorf("the question takes %d bytes", s.longest)
	}
	s.others = []*source{s}
	for _, q := range []question{{Step: 0, Count: 1}, {Step: 1, Count: -1}, {Step: 1, Count: 1 << 30}} {
		if _, missing := s.gather(t.Context(), Path+"?q="+string(must.Value(json.Marshal(q)))); missing != 1 {
			t.Errorf("%+v was answered", q)
		}
	}
}
