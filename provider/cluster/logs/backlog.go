package logs

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// sendBacklog merges what has been printed so far, holding one line of each replica.
func (t *transfer) sendBacklog(ctx context.Context) error {
	began := time.Now()
	readers, passedOver := t.startReaders(ctx)
	if passedOver > 0 {
		text := fmt.Sprintf("%d more replicas are left out, since a stream reads at most %d: ask for one by its instance", passedOver, MaxSources)
		if err := t.sink.Write(Line{LogLine: notice(text)}); err != nil {
			return err
		}
	}
	out := tail{sink: t.sink}
	if len(readers) > 1 {
		out.keep = t.query.Tail
	} else if t.query.Follow {
		return nil // One source is already in order, and has applied the tail itself.
	}

	type head struct {
		reader *reader
		line   orchestrators.LogLine
	}
	var heads []head
	for _, r := range readers {
		if line, ok := r.nextOfBacklog(); ok {
			heads = append(heads, head{r, line})
		}
	}
	for len(heads) > 0 {
		oldest := 0
		for i := range heads {
			if heads[i].line.Time.Before(heads[oldest].line.Time) {
				oldest = i
			}
		}
		h := &heads[oldest]
		if err := out.add(Line{Instance: h.reader.instance, LogLine: h.line}); err != nil {
			return err
		}
		// A replica that never falls silent has caught up once its lines are new.
		more := !t.query.Follow || h.line.Time.Before(began) || time.Since(began) < firstLineWait
		if more {
			h.line, more = h.reader.nextOfBacklog()
		}
		if !more {
			heads = slices.Delete(heads, oldest, oldest+1)
		}
	}
	return out.finish()
}

// startReaders prefers running replicas, then the newest. It returns the readers oldest first.
func (t *transfer) startReaders(ctx context.Context) (readers []*reader, passedOver int) {
	chosen := map[orchestrators.ReplicaID]bool{}
	for _, ended := range []bool{false, true} {
		for _, source := range slices.Backward(t.first.sources) {
			if source.Ended == ended && len(chosen) < MaxSources {
				chosen[source.Replica] = true
			}
		}
	}
	for _, source := range t.first.sources {
		t.readers[source.Replica] = nil
		if chosen[source.Replica] {
			readers = append(readers, t.startReader(ctx, t.queryFor(source, t.query.Tail), t.first.kept[source.Replica]))
		}
	}
	return readers, len(t.first.sources) - len(readers)
}

func (t *transfer) queryFor(source orchestrators.LogSource, tail int) orchestrators.LogQuery {
	return orchestrators.LogQuery{Source: source, Tail: tail, Since: t.query.Since, Follow: t.query.Follow && !source.Ended}
}
