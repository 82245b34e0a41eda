package history

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/cluster/peers"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Path is where a provider gives the others its share. Providers of different releases ask each other there.
const Path = peers.Prefix + "history"

// settleTime lets every provider take a sample before it is asked for.
const settleTime = 500 * time.Millisecond

// Function names one. What came before Since was that of a deleted one with the same name.
type Function struct {
	ID    spec.ID
	Since time.Time
}

// Series is some functions over the same time, at all providers that answered.
type Series struct {
	// Functions is in the order asked.
	Functions []Timeline
	// Providers counts those whose calls are in it, and Missing the others.
	Providers, Missing int
}

// Timeline is one function's points, oldest first. Each covers Step.
type Timeline struct {
	Points []Point `json:"points"`
	// Unknown counts the first points, which are from before the function or its providers began.
	Unknown int           `json:"unknown"`
	Step    time.Duration `json:"-"`
}

func (t *Timeline) add(other Timeline) {
	t.Unknown = min(t.Unknown, other.Unknown)
	for i := range min(len(t.Points), len(other.Points)) {
		t.Points[i].add(other.Points[i])
	}
}

// question is for Count points of Step slots each. The last ends with the slot Last.
type question struct {
	Functions []wanted `json:"functions"`
	Last      slot     `json:"last"`
	Step      slot     `json:"step"`
	Count     slot     `json:"count"`
}

type wanted struct {
	ID    spec.ID `json:"id"`
	After slot    `json:"after"`
}

// Read returns the last window in about that many points. The question travels in a URL, which has room for 50 functions.
func (h *History) Read(ctx context.Context, window time.Duration, points int, functions ...Function) Series {
	slots := slot(window / Interval)
	q := question{Last: lastSlot(time.Now().Add(-settleTime)), Step: max(1, slots/slot(points))}
	q.Count = slots / q.Step
	for _, f := range functions {
		q.Functions = append(q.Functions, wanted{f.ID, lastSlot(f.Since)})
	}
	encoded, _ := json.Marshal(q) // it holds only text and numbers
	shares, missing := h.config.Gather(ctx, Path+"?q="+url.QueryEscape(string(encoded)))
	sum := h.share(q)
	for _, share := range shares {
		for i := range min(len(share), len(sum)) {
			sum[i].add(share[i])
		}
	}
	return Series{Functions: sum, Providers: 1 + len(shares), Missing: missing}
}

// ServeHTTP answers another provider at Path.
func (h *History) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	const most = slot(Length / Interval)
	var q question
	if err := json.Unmarshal([]byte(r.FormValue("q")), &q); err != nil || min(q.Step, q.Count) < 1 || max(q.Step, q.Count) > most {
		http.Error(w, "q is not a question about the last hour", http.StatusBadRequest)
		return
	}
	_ = json.NewEncoder(w).Encode(h.share(q))
}

func (h *History) share(q question) []Timeline {
	h.mu.Lock()
	defer h.mu.Unlock()
	share, first := make([]Timeline, len(q.Functions)), q.Last-q.Step*q.Count+1
	for i, f := range q.Functions {
		unknown := min(q.Count, max(0, max(f.After, h.began)+1-first)/q.Step)
		share[i] = Timeline{Points: make([]Point, q.Count), Unknown: int(unknown), Step: time.Duration(q.Step) * Interval}
		for _, s := range h.samples[f.ID] {
			if s.slot >= first && s.slot <= q.Last && s.slot > f.After {
				share[i].Points[(s.slot-first)/q.Step].add(s.Point)
			}
		}
	}
	return share
}
