// Package async stores calls in JetStream, delivers them, and sends their callbacks.
//
// Submit stores a call. A worker for its function takes it, and deliver or callBack
// returns its next stage, which the worker stores before it lets the last one go.
// A survey tells each provider, once a second, which functions need a worker.
package async

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/async/storage"
	"github.com/faas-caravan/faas-caravan/provider/calls/proxy"
	"github.com/faas-caravan/faas-caravan/provider/decide/callback"
	"github.com/faas-caravan/faas-caravan/provider/internal/budget"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

var (
	// ErrNoQueue is the error of every method while queue_url is empty. Like a queue
	// that does not answer, it is an orchestrators.ErrUnavailable.
	ErrNoQueue = orchestrators.Errorf(orchestrators.ErrUnavailable, "this provider has no queue: set queue_url")

	errConnecting = orchestrators.Errorf(orchestrators.ErrUnavailable, "the queue cannot be used: the provider is connecting to it")
)

// Settings are the operator's. The zero value means that there is no queue.
type Settings struct {
	Storage storage.Config
	// MaxBody bounds a request's body, and that of a reply that goes to a callback.
	MaxBody int
	// MaxCalls bounds each function's unfinished calls, and Storage.MaxBytes the size of all.
	MaxCalls      int
	CallbackAllow callback.Rule
}

// Config is the settings and the parts that a Queue works with.
type Config struct {
	Settings
	Proxy  *proxy.Proxy
	Budget *budget.Budget
	// Find returns a function's settings, or an orchestrators.ErrNotFound. Functions lists them all.
	Find      func(context.Context, spec.ID) (spec.Async, error)
	Functions func() []spec.ID
	Logger    hclog.Logger
}

// Queue is a provider's side of the queue. It is also a prometheus.Collector.
type Queue struct {
	config Config
	// store may be used once problem has been nil.
	store   *storage.Store
	problem atomic.Pointer[error]
	// resurvey brings the next survey forward.
	resurvey pace.Signal
	client   *http.Client
	stored   *prometheus.CounterVec

	// overflowMemory lets one reply or callback go on when its lane's replyMemory has no room.
	overflowMemory budget.Account

	// taking ends when no more calls are to be taken, and running when those that were must be given up.
	taking, running         context.Context
	stopTaking, stopRunning context.CancelFunc
	working                 sync.WaitGroup

	mu      sync.Mutex // may be held while a worker's is taken
	workers map[storage.Lane]*worker
	survey  *survey
	// added is how the queue has grown through this provider since survey began.
	added growth
	// cancelled holds when each ID was, for as long as its call may be on its way.
	cancelled map[CallName]time.Time
}

// New connects to nothing.
func New(config Config) *Queue {
	config.Storage.Logger = config.Logger
	q := &Queue{
		config: config, resurvey: pace.NewSignal(), client: newClient(config.CallbackAllow), stored: newStoredCounter(),
		workers: map[storage.Lane]*worker{}, survey: new(survey), added: newGrowth(), cancelled: map[CallName]time.Time{},
	}
	q.running, q.stopRunning = context.WithCancel(context.Background())
	q.taking, q.stopTaking = context.WithCancel(q.running)
	if config.Storage.URL == "" {
		q.problem.Store(&ErrNoQueue)
	} else {
		q.problem.Store(&errConnecting)
	}
	return q
}

// Run works the queue until ctx ends. Calls that still run then are cut, and delivered again.
func (q *Queue) Run(ctx context.Context) {
	if q.config.Storage.URL == "" {
		return
	}
	store, err := storage.Connect(q.config.Storage, q.resurvey.Raise)
	if err == nil {
		defer store.Close()
		q.store = store
		err = store.Answer(q.answer)
	}
	if err != nil {
		q.setProblem(err)
		return
	}
	q.keepSurveying(ctx)
	q.Stop(ctx)
	q.client.CloseIdleConnections()
}

// Stop takes no more calls, and waits for those that run. When ctx ends it cuts
// them, and reports false. Submissions are stored until Run returns.
func (q *Queue) Stop(ctx context.Context) (finished bool) {
	q.mu.Lock()
	q.stopTaking()
	q.mu.Unlock()
	spare := context.AfterFunc(ctx, q.stopRunning)
	q.working.Wait()
	return spare()
}

// Problem returns why the queue cannot be used now, or nil. It answers from memory.
func (q *Queue) Problem() error {
	if problem := *q.problem.Load(); problem != nil {
		return problem
	}
	return q.store.Connected()
}

func (q *Queue) setProblem(err error) {
	switch before := *q.problem.Swap(&err); {
	case err == nil && before != nil:
		q.config.Logger.Info("the queue is ready")
	case err != nil && (before == nil || before.Error() != err.Error()):
		q.config.Logger.Warn("async calls are refused", "error", err)
	}
}
