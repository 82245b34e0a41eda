package inputs

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/store"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

const (
	// servicePoll is how often each service in use is read. Nomad's events would need the right to read the service's jobs.
	servicePoll    = 500 * time.Millisecond
	serviceTimeout = 5 * time.Second
)

// Services follows the addresses of the services that functions' profiles name.
type Services struct {
	finder    orchestrators.Finder
	functions *store.Table[record.Function]
	changed   *pace.Set[string]
	logger    hclog.Logger

	mu sync.Mutex
	// known has an entry for each service that was registered when it was last read.
	known map[string]orchestrators.Service
}

// NewServices comes before the store is loaded.
func NewServices(finder orchestrators.Finder, functions *store.Table[record.Function], logger hclog.Logger) *Services {
	return &Services{finder: finder, functions: functions, changed: functions.Subscribe(), logger: logger, known: map[string]orchestrators.Service{}}
}

// For returns where each of the revision's services is. One that is not registered stays where it last was.
func (s *Services) For(f *record.Function, revision *record.Revision) []orchestrators.Service {
	services := slices.Clone(revision.Found.Services)
	for i, atDeploy := range services {
		if current, registered := s.cached(atDeploy.Name); registered {
			services[i] = current
			continue
		}
		// Later workloads come later in the list.
		for _, w := range f.Workloads {
			if j := slices.IndexFunc(w.Inputs.Services, func(had orchestrators.Service) bool { return had.Name == atDeploy.Name }); j >= 0 && !w.Orphaned() {
				services[i] = w.Inputs.Services[j]
			}
		}
	}
	return services
}

func (s *Services) cached(name string) (orchestrators.Service, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	service, registered := s.known[name]
	return service, registered
}

// Outdated keeps a provider that is behind from giving w, a new workload of f, an old address.
func (s *Services) Outdated(ctx context.Context, f *record.Function, revision *record.Revision, w record.Workload) bool {
	for _, service := range w.Inputs.Services {
		_ = s.read(ctx, service.Name) // Run logs a failure
	}
	return !slices.Equal(s.For(f, revision), w.Inputs.Services)
}

// read forgets a service that it cannot find, since another provider may know better.
func (s *Services) read(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, serviceTimeout)
	defer cancel()
	service, err := s.finder.FindService(ctx, name)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		delete(s.known, name)
	} else {
		s.known[name] = service
	}
	return err
}

// Run reads the services in use until ctx ends. A function's loop sees a change at its next pass, which for one that sleeps is its wake.
func (s *Services) Run(ctx context.Context) {
	// users holds the services of each function that has any.
	users, missing := map[string][]string{}, map[string]bool{}
	for wait := pace.Forever; s.changed.Added.Wait(ctx, wait); {
		for _, name := range s.changed.Take() {
			if users[name] = servicesOf(s.functions.Cached(name).Value); users[name] == nil {
				delete(users, name)
			}
		}
		inUse := slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(users))...))))
		for _, name := range inUse {
			err := s.read(ctx, name)
			if err != nil && !missing[name] && ctx.Err() == nil {
				s.logger.Warn("functions keep a service's last address", "service", name, "error", err)
			}
			missing[name] = err != nil
		}
		if wait = pace.Forever; len(inUse) > 0 && pace.Sleep(ctx, servicePoll) {
			wait = 0
		}
	}
}

func servicesOf(f *record.Function) (names []string) {
	if f.Live() {
		for _, revision := range f.CurrentRevisions() {
			for _, service := range revision.Found.Services {
				names = append(names, service.Name)
			}
		}
	}
	return names
}
