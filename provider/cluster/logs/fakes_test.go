package logs

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const testWorkload orchestrators.WorkloadID = "fn-aaaaaa"

// past is long before any test's clock.
var past = time.Unix(1000, 0)

type replica struct {
	orchestrators.LogSource
	lines []orchestrators.LogLine
	// hangs and broken take effect once the lines have been read.
	hangs, broken bool
}

// cluster is a function's replicas and its origin.
type cluster struct {
	mu       sync.Mutex
	replicas []*replica
	kept     *report.LastOutput
	deleted  bool
}

func (c *cluster) change(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

// add starts a replica that printed its name and the second, at each of these seconds.
func (c *cluster) add(name string, seconds ...int) *replica {
	r := &replica{LogSource: orchestrators.LogSource{Workload: testWorkload, Replica: orchestrators.ReplicaID(name)}}
	for _, second := range seconds {
		r.lines = append(r.lines, orchestrators.LogLine{Time: past.Add(time.Duration(second) * time.Second), Text: name + (time.Duration(second) * time.Second).String()})
	}
	c.change(func() { c.replicas = append(c.replicas, r) })
	return r
}

func (c *cluster) print(r *replica, text string) {
	c.change(func() { r.lines = append(r.lines, orchestrators.LogLine{Time: time.Now(), Text: text}) })
}

func (c *cluster) logs() *Logs { return New(c, c, hclog.NewNullLogger()) }

func (c *cluster) LogOrigin(context.Context, spec.ID, int) (Places, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.deleted {
		return Places{}, orchestrators.ErrNotFound
	}
	places := Places{Owner: testWorkload.Owner()}
	if c.kept != nil {
		places.Kept = append(places.Kept, *c.kept)
	}
	return places, nil
}

func (c *cluster) LogSources(context.Context, orchestrators.Owner) (sources []orchestrators.LogSource, _ error) {
	c.change(func() {
		for _, r := range c.replicas {
			sources = append(sources, r.LogSource)
		}
	})
	return sources, nil
}

func (c *cluster) ReadLogs(ctx context.Context, query orchestrators.LogQuery, emit func(orchestrators.LogLine) error) error {
	next := -1
	for {
		var r replica
		c.change(func() {
			r = *c.replicas[slices.IndexFunc(c.replicas, func(r *replica) bool { return r.Replica == query.Source.Replica })]
		})
		if next < 0 {
			if next = 0; query.Tail > 0 {
				next = max(0, len(r.lines)-query.Tail)
			}
		}
		for ; next < len(r.lines); next++ {
			if !r.lines[next].Time.Before(query.Since) {
				if err := emit(r.lines[next]); err != nil {
					return err
				}
			}
		}
		if r.broken {
			return errors.New("connection reset")
		}
		if !r.hangs && (!query.Follow || r.Ended) {
			return nil
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// caller is a Sink that shows only what has been flushed.
type caller struct {
	mu             sync.Mutex
	pending, texts []string
	left           bool
	delay          time.Duration
	done           chan struct{}
}

func (c *caller) Write(line Line) error {
	time.Sleep(c.delay)
	c.pending = append(c.pending, line.Text)
	return nil
}

func (c *caller) Flush() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.texts, c.pending = append(c.texts, c.pending...), nil
	return nil
}

func (c *caller) Ping() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.left {
		return errors.New("broken pipe")
	}
	return nil
}

func (c *caller) leave() {
	c.mu.Lock()
	c.left = true
	c.mu.Unlock()
	<-c.done
}

// take returns what has arrived since it was last called.
func (c *caller) take() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	texts := c.texts
	c.texts = nil
	return texts
}
