package logs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

func start(t rapid.TB, l *Logs, query Query, c *caller) *caller {
	t.Helper()
	stream, err := l.Open(context.Background(), query)
	if err != nil {
		t.Fatal(err)
	}
	c.done = make(chan struct{})
	go func() {
		defer close(c.done)
		stream.Send(c)
	}()
	return c
}

func read(t rapid.TB, c *cluster, query Query) []string {
	t.Helper()
	out := start(t, c.logs(), query, &caller{})
	<-out.done
	return out.take()
}

func want(t rapid.TB, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %.40q, want %.40q", got, want)
	}
}

// soon checks what a follower has been sent after a few seconds.
func soon(t *testing.T, c *caller, texts ...string) {
	t.Helper()
	time.Sleep(3 * time.Second)
	want(t, c.take(), texts...)
}

func TestTailAndSinceApplyToTheMergedLines(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var c cluster
		var all []orchestrators.LogLine
		query := Query{Tail: rapid.IntRange(0, 50).Draw(t, "tail"), Since: past.Add(time.Duration(rapid.IntRange(0, 20).Draw(t, "since")) * time.Second)}
		for i, seconds := range rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(0, 50), 0, 40), 0, 5).Draw(t, "replicas") {
			slices.Sort(seconds)
			all = append(all, c.add(fmt.Sprint(i, "-"), seconds...).lines...)
		}
		slices.SortStableFunc(all, func(a, b orchestrators.LogLine) int { return a.Time.Compare(b.Time) })
		var texts []string
		for _, line := range all {
			if !line.Time.Before(query.Since) {
				texts = append(texts, line.Text)
			}
		}
		if query.Tail > 0 {
			texts = texts[max(0, len(texts)-query.Tail):]
		}
		want(t, read(t, &c, query), texts...)
	})
}

func TestInstanceMayBeTheStartOfAnID(t *testing.T) {
	var c cluster
	c.add("abc", 1)
	c.add("xyz", 2)
	want(t, read(t, &c, Query{Instance: "xy"}), "xyz2s")
	if _, err := c.logs().Open(t.Context(), Query{Instance: "q"}); !errors.Is(err, orchestrators.ErrNotFound) {
		t.Errorf("an unknown instance gave %v", err)
	}
}

func TestAReplyEndsThoughSourcesHangOrBreak(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c cluster
		c.add("a", 1).hangs = true
		c.add("b").hangs = true
		c.add("c", 2).broken = true
		c.add("d", 3)
		began := time.Now()
		const failed = "faas-caravan: cannot read this replica's logs: "
		want(t, read(t, &c, Query{}), "a1s", "c2s", "d3s", failed+"connection reset", failed+errStalled.Error(), failed+errStalled.Error())
		if took := time.Since(began); took != stallTimeout {
			t.Errorf("it took %v", took)
		}
	})
}

func TestASlowCallerLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c cluster
		c.add("a", make([]int, readAhead+5)...)
		out := start(t, c.logs(), Query{}, &caller{delay: 2 * stallTimeout})
		<-out.done
		want(t, out.take(), slices.Repeat([]string{"a0s"}, readAhead+5)...)
	})
}

func TestATailTooLargeToHoldIsPassedOn(t *testing.T) {
	var sink caller
	out, line := tail{sink: &sink, keep: 1000}, Line{LogLine: orchestrators.LogLine{Text: strings.Repeat("x", orchestrators.MaxLogLineBytes)}}
	for range 500 {
		if err := out.add(line); err != nil || out.bytes > maxTailBytes {
			t.Fatalf("holding %d bytes, %v", out.bytes, err)
		}
	}
	if err := out.finish(); err != nil || len(sink.pending) != 500 {
		t.Errorf("%d lines, %v", len(sink.pending), err)
	}
}

func TestPastTheLimitRunningReplicasAreReadFirst(t *testing.T) {
	var c cluster
	c.add("running", 1)
	for i := range MaxSources + 1 {
		c.add(fmt.Sprint(i, "-"), 2).Ended = true
	}
	got := read(t, &c, Query{})
	want(t, got[1:3], "running1s", "2-2s")
	if len(got) != MaxSources+1 || !strings.Contains(got[0], "2 more replicas are left out") {
		t.Errorf("%d lines, starting with %q", len(got), got[0])
	}
}

func TestKeptOutputIsSentOnce(t *testing.T) {
	c := cluster{kept: &report.LastOutput{Instance: "bad", Time: past.Add(2 * time.Second), Text: []byte("panic\n\nexit\n")}}
	c.add("good", 1, 3)
	want(t, read(t, &c, Query{}), "good1s", "panic", "", "exit", "good3s")
	want(t, read(t, &c, Query{Instance: "bad", Tail: 1}), "exit")
	want(t, read(t, &c, Query{Since: past.Add(3 * time.Second)}), "good3s")

	bad := c.add("bad", 2)
	want(t, read(t, &c, Query{}), "good1s", "bad2s", "good3s")

	bad.lines, bad.Ended, bad.broken = nil, true, true
	want(t, read(t, &c, Query{Instance: "bad"}), "panic", "", "exit")
}

func TestFollowGoesThroughARollout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c cluster
		a, b := c.add("a", 1, 3, 5), c.add("b", 2, 4)
		silent := c.add("silent")
		out := start(t, c.logs(), Query{Follow: true, Tail: 3}, &caller{})
		soon(t, out, "a3s", "b4s", "a5s")

		c.print(b, "live")
		soon(t, out, "live")

		fresh := c.add("new", 6, 7, 8, 9)
		c.change(func() { a.Ended, b.Ended, silent.Ended = true, true, true })
		soon(t, out, "new6s", "new7s", "new8s", "new9s")

		c.change(func() { fresh.Ended = true })
		soon(t, out)
		c.change(func() { c.replicas, c.kept = nil, &report.LastOutput{Instance: "new", Text: []byte("seen\n")} })
		soon(t, out)
		c.change(func() { c.kept = &report.LastOutput{Instance: "brief", Text: []byte("missed\n")} })
		soon(t, out, "missed")

		c.change(func() { c.deleted = true })
		<-out.done
	})
}

func TestFollowTakesUpABrokenRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c cluster
		a := c.add("a", 1)
		a.broken = true
		out := start(t, c.logs(), Query{Follow: true}, &caller{})
		soon(t, out, "a1s", "faas-caravan: cannot read this replica's logs: connection reset")
		c.change(func() { a.broken = false })
		c.print(a, "back")
		soon(t, out, "back")
		out.leave()
	})
}

func TestAReplicaThatNeverFallsSilentDoesNotHoldUpTheTail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c cluster
		c.add("a", 1)
		chatty := c.add("b")
		out := start(t, c.logs(), Query{Follow: true, Tail: 1000}, &caller{})
		for range 30 {
			c.print(chatty, "x")
			time.Sleep(nextLineWait / 2)
		}
		want(t, out.take(), append([]string{"a1s"}, slices.Repeat([]string{"x"}, 30)...)...)
		out.leave()
	})
}

func TestFollowersAreBoundedAndEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c cluster
		c.add("a")
		l := c.logs()
		refused := func(phrase string) {
			t.Helper()
			if _, err := l.Open(t.Context(), Query{Follow: true}); !errors.Is(err, orchestrators.ErrUnavailable) || !strings.Contains(err.Error(), phrase) {
				t.Fatalf("got %v, want unavailable with %q", err, phrase)
			}
		}
		var callers []*caller
		for range MaxStreams {
			callers = append(callers, start(t, l, Query{Follow: true}, &caller{}))
		}
		refused("the limit")
		<-start(t, l, Query{}, &caller{}).done

		callers[0].leave()
		callers[0] = start(t, l, Query{Follow: true}, &caller{})

		l.Close()
		for _, follower := range callers {
			<-follower.done
		}
		refused("shutting down")
	})
}

func TestAFailedOpenGivesUpItsPlace(t *testing.T) {
	l := (&cluster{deleted: true}).logs()
	for range MaxStreams + 1 {
		if _, err := l.Open(t.Context(), Query{}); !errors.Is(err, orchestrators.ErrNotFound) {
			t.Fatal(err)
		}
	}
}

func TestLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c cluster
		c.add("silent")
		if got := Last(t.Context(), &c, testWorkload); got != nil {
			t.Fatalf("got %+v from a silent workload", got)
		}

		c.add("older", 1)
		latest := c.add("latest", 2)
		c.print(latest, strings.Repeat("x", 10_000))
		c.print(latest, "exit 3")
		c.add("lost").hangs = true
		c.add("other", 3).Workload = "fn-bbbbbb"

		began := time.Now()
		got := Last(t.Context(), &c, testWorkload)
		want(t, []string{got.Instance, string(got.Text)}, "latest", strings.Repeat("x", lastBytes-8)+"\nexit 3\n")
		if !got.Time.Equal(began) || time.Since(began) > 2*time.Second {
			t.Errorf("stamped %v, and took %v", got.Time, time.Since(began))
		}
	})
}

func TestLastWaitsForAReplicaThatHasOnlyJustStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c cluster
		time.AfterFunc(350*time.Millisecond, func() { c.add("young", 1) })
		if got := Last(t.Context(), &c, testWorkload); got == nil || got.Instance != "young" {
			t.Errorf("got %+v", got)
		}
	})
}
