package api

import (
	"bufio"
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

func (c *control) Events(context.Context, spec.ID) ([]report.Event, error) {
	at := time.Date(2026, 1, 31, 9, 0, 0, 0, time.UTC)
	return []report.Event{{ID: 1, Kind: report.Deployed, At: at}, {ID: 2, Kind: report.Slept, At: at.Add(time.Hour)}}, nil
}

func TestEventsAreGivenWhenAskedFor(t *testing.T) {
	s := serve(t)
	s.functions = []report.Function{{ID: spec.ID{Name: "a", Namespace: spec.DefaultNamespace}, Spec: &spec.Spec{}}}
	for query, want := range map[string]string{
		"a?events=1":                            `"events":[{"id":1,`,
		"_all?events=1":                         `"events":[{"id":1,`,
		"a?events=1&since=2026-01-31T10:00:00Z": `"events":[{"id":2,`,
		"a?events=1&since=2027-01-31T10:00:00Z": `"events":[]`,
		"a?events=1&since=yesterday":            `400 since: "yesterday" is not a time`,
		"a?since=2026-01-31T10:00:00Z":          "400 since selects events: add events=1",
	} {
		if got := s.do("GET /system/function/" + query); !strings.Contains(got, want) {
			t.Errorf("%s: got %s", query, got)
		}
	}
	if got := s.do("GET /system/function/a"); strings.Contains(got, "events") {
		t.Errorf("got %s", got)
	}
}

func TestOnlyTheGatewayIsToldOfMissingLogsInALine(t *testing.T) {
	for standalone, want := range map[bool]string{false: `200 {"name":"a"`, true: "404 function a not found"} {
		s := serve(t, func(c *Config) { c.Standalone = standalone })
		s.fail(orchestrators.Errorf(orchestrators.ErrNotFound, "function a not found"))
		request := s.request("GET /system/logs?name=a")
		request.Header.Set("X-Forwarded-Host", "gateway:8080")
		if got := s.send(request); !strings.HasPrefix(got, want) || !strings.Contains(got, "function a not found") {
			t.Errorf("got %s", got)
		}
	}
}

// arrivals counts the bytes written at each moment.
type arrivals struct {
	last  time.Time
	bytes []int
}

func (a *arrivals) Write(p []byte) (int, error) {
	if now := time.Now(); !now.Equal(a.last) {
		a.last, a.bytes = now, append(a.bytes, 0)
	}
	a.bytes[len(a.bytes)-1] += len(p)
	return len(p), nil
}

func TestLogsReachTheGatewayInPiecesThatGrow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got arrivals
		paced := newPieces(bufio.NewWriter(&got))
		for range 30 {
			must.Value(paced.Write(make([]byte, 1000)))
			must.OK(t, paced.Flush())
		}
		time.Sleep(time.Second)
		must.Value(paced.Write(make([]byte, 7)))
		if paced.finish(); !slices.Equal(got.bytes, []int{2000, 4000, 8000, 16000, 7}) {
			t.Errorf("got %v", got.bytes)
		}
	})
}
