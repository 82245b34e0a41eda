package builder

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/faas-caravan/faas-caravan/builder/buildkit"
)

const (
	streamType = "application/x-ndjson"
	// heartbeat keeps a proxy from taking a quiet build for a dead one.
	heartbeat = 10 * time.Second
	// maxKept is how much of the end of its log a caller gets that takes no stream.
	maxKept = 1 << 20
)

// result is a reply, or one line of a stream. faas-cli deploys after any status but "failed".
type result struct {
	Status   string   `json:"status"`
	Log      []string `json:"log,omitempty"`
	Image    string   `json:"image,omitempty"`
	Digest   string   `json:"digest,omitempty"`
	Error    string   `json:"error,omitempty"`
	Duration float64  `json:"duration,omitempty"`
}

const (
	statusInProgress = "in_progress"
	statusSuccess    = "success"
	statusFailed     = "failed"
)

type reply struct {
	began         time.Time
	image, digest string

	streams bool
	cancel  context.CancelCauseFunc

	mu       sync.Mutex // for the fields below
	w        http.ResponseWriter
	kept     []string
	keptSize int
}

// newReply calls cancel if the caller stops reading.
func newReply(w http.ResponseWriter, r *http.Request, cancel context.CancelCauseFunc) *reply {
	streams := strings.Contains(strings.ToLower(strings.Join(r.Header.Values("Accept"), ",")), streamType)
	w.Header().Set("Content-Type", "application/json")
	if streams {
		w.Header().Set("Content-Type", streamType)
		w.Header().Set("X-Accel-Buffering", "no")
	}
	return &reply{began: time.Now(), streams: streams, cancel: cancel, w: w}
}

func (r *reply) log(line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.streams {
		r.send(result{Status: statusInProgress, Log: []string{line}})
		return
	}
	r.kept, r.keptSize = append(r.kept, line), r.keptSize+len(line)
	for r.keptSize > maxKept {
		r.kept, r.keptSize = r.kept[1:], r.keptSize-len(r.kept[0])
	}
}

// keepAlive sends a stream's heartbeat until stop is called.
func (r *reply) keepAlive() (stop func()) {
	if !r.streams {
		return func() {}
	}
	stopped := make(chan struct{})
	go func() {
		for ticks := time.Tick(heartbeat); ; {
			select {
			case <-stopped:
				return
			case <-ticks:
				r.mu.Lock()
				r.send(result{Status: statusInProgress})
				r.mu.Unlock()
			}
		}
	}()
	return func() { stopped <- struct{}{} }
}

// end sends the verdict. A refusal always comes before the first line of the log.
func (r *reply) end(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	verdict := result{Status: statusSuccess, Log: r.kept, Image: r.image, Digest: r.digest, Duration: time.Since(r.began).Seconds()}
	if err != nil {
		reason := err.Error()
		verdict.Status, verdict.Digest, verdict.Error = statusFailed, "", reason[:min(len(reason), buildkit.MaxLine)]
	}
	if refused, ok := errors.AsType[*refusal](err); ok {
		r.w.WriteHeader(refused.status)
	}
	r.send(verdict)
}

func (r *reply) send(message result) {
	line, _ := json.Marshal(message) // it holds nothing that can fail
	line = append(line, '\n')
	if message.Status == statusInProgress {
		// faas-cli takes a stream that ends between lines for a success, and deploys. With the next
		// line begun, a killed builder or a cut connection nearly always leaves it one that it cannot
		// parse. A cut just before this byte still deploys.
		line = append(line, ' ')
	}
	control := http.NewResponseController(r.w)
	_ = control.SetWriteDeadline(time.Now().Add(stallTimeout))
	if _, err := r.w.Write(line); err != nil || control.Flush() != nil {
		r.cancel(context.Canceled)
	}
}
