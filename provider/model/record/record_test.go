package record

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Records, secrets and workloads are found by these names.
func TestHandlesNeverChange(t *testing.T) {
	for id, want := range map[spec.ID]string{
		{Name: "resize", Namespace: "openfaas-fn"}:                 "resize-zmbnmzrkmc",
		{Name: "TLS.key-with_a-very-long-name", Namespace: "prod"}: "tlskeywithaverylongn-ozxpih2ytz",
	} {
		if got := Handle(id); got != want {
			t.Errorf("%v: got %s, want %s", id, got, want)
		}
	}
}

func TestHistoryGivesWayButNotARevisionThatRuns(t *testing.T) {
	random, f := rand.NewChaCha8([32]byte{}), &Function{}
	for range 8 {
		noise := make([]byte, 10<<10)
		must.Value(random.Read(noise))
		f.Accept(Revision{Spec: &spec.Spec{Image: fmt.Sprintf("%x", noise)}}, time.Time{})
		f.Workloads = []Workload{{ID: "a", Revision: 1}}
	}
	numbers := func() (kept []int) {
		for _, r := range f.Revisions {
			kept = append(kept, r.Number)
		}
		return kept
	}
	if got := numbers(); !cmp.Equal(got, []int{1, 4, 5, 6, 7, 8}) {
		t.Errorf("the history is %v", got)
	}
	if err := f.Fit(40 << 10); err != nil || !cmp.Equal(numbers(), []int{1, 7, 8}) {
		t.Errorf("in 40 KiB it is %v (error: %v)", numbers(), err)
	}
	if err := f.Fit(15 << 10); !errors.Is(err, orchestrators.ErrInvalid) {
		t.Errorf("in 15 KiB: got %v", err)
	}
}

// deployed returns a function with a history of revisions: "good", "bad", "undo" or "undo N".
func deployed(t *testing.T, history ...string) *Function {
	f := &Function{}
	for _, step := range history {
		revision := Revision{Spec: &spec.Spec{}, Proven: step != "bad"}
		if to, undo := strings.CutPrefix(step, "undo"); undo {
			number, _ := strconv.Atoi(strings.TrimSpace(to))
			target, err := f.UndoTarget(number)
			must.OK(t, err)
			revision.UndoOf = target.Number
		} else if step == "bad" {
			revision.Failure = "exit code 3"
		}
		f.Accept(revision, time.Time{})
	}
	return f
}

func TestPlainUndo(t *testing.T) {
	for history, want := range map[string]string{
		"good":                              "no earlier revision",
		"good,good":                         "1",
		"good,good,bad":                     "2",
		"good,good,undo":                    "already an undo, to revision 1: to go elsewhere, name a revision with --to",
		"good,good,undo,good":               "3",
		"good,good,good,undo 1,good,undo 1": "already an undo",
		"good,bad,bad,bad,bad,bad,bad":      "1",
		"good,bad,bad,bad,bad,bad,bad,good": "1",
	} {
		target, err := deployed(t, strings.Split(history, ",")...).UndoTarget(0)
		if err == nil && strconv.Itoa(target.Number) != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("after %s: got %+v, %v; want %s", history, target, err, want)
		}
	}

	// The undo itself was replaced before it served.
	f := deployed(t, "good", "good", "undo", "good")
	f.Revision(3).Proven = false
	if target, err := f.UndoTarget(0); err != nil || target.Number != 1 {
		t.Errorf("got %+v, %v; want revision 1, since 2 was undone", target, err)
	}
}
