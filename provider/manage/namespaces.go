package manage

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

func namespaceHandle(name string) string { return record.Handle(spec.ID{Name: name}) }

// Namespaces returns every namespace's name, the default one first.
func (m *Manager) Namespaces() ([]string, error) {
	var names []string
	for _, e := range m.config.Store.Namespaces.All() {
		if e.Value != nil && e.Value.Name != spec.DefaultNamespace {
			names = append(names, e.Value.Name)
		}
	}
	slices.Sort(names)
	return append([]string{spec.DefaultNamespace}, names...), nil
}

// Namespace returns one namespace.
func (m *Manager) Namespace(ctx context.Context, name string) (spec.Namespace, error) {
	table, handle := m.config.Store.Namespaces, namespaceHandle(name)
	if name == spec.DefaultNamespace && table.Cached(handle).Version == 0 {
		return spec.Namespace{Name: name}, nil
	}
	stored, err := lookUp(ctx, m, table, handle)
	if err != nil {
		return spec.Namespace{}, err
	}
	if stored == nil {
		return spec.Namespace{}, noNamespace(orchestrators.ErrNotFound, name)
	}
	return spec.Namespace(*stored), nil
}

// CreateNamespace stores a new namespace.
func (m *Manager) CreateNamespace(ctx context.Context, namespace spec.Namespace) error {
	return m.config.Store.Namespaces.Update(ctx, namespaceHandle(namespace.Name), func(current *record.Namespace) (*record.Namespace, error) {
		if current != nil || namespace.Name == spec.DefaultNamespace {
			return nil, orchestrators.Errorf(orchestrators.ErrConflict, "namespace %s already exists", namespace.Name)
		}
		return new(record.Namespace(namespace)), nil
	})
}

// UpdateNamespace replaces a namespace's labels and annotations.
func (m *Manager) UpdateNamespace(ctx context.Context, namespace spec.Namespace) error {
	return m.config.Store.Namespaces.Update(ctx, namespaceHandle(namespace.Name), func(current *record.Namespace) (*record.Namespace, error) {
		if current == nil && namespace.Name != spec.DefaultNamespace {
			return nil, noNamespace(orchestrators.ErrNotFound, namespace.Name)
		}
		return new(record.Namespace(namespace)), nil
	})
}

// DeleteNamespace removes a namespace that is empty.
func (m *Manager) DeleteNamespace(ctx context.Context, name string) error {
	if name == spec.DefaultNamespace {
		return orchestrators.Invalid("namespace %s is the default one, and cannot be deleted", name)
	}
	return m.deleteReferenced(ctx, func() error {
		return m.config.Store.Namespaces.Update(ctx, namespaceHandle(name), func(current *record.Namespace) (*record.Namespace, error) {
			if current == nil {
				return nil, noNamespace(orchestrators.ErrNotFound, name)
			}
			var contents []string
			for _, f := range m.liveRecords(name) {
				contents = append(contents, "function "+f.ID.Name)
			}
			for _, secret := range m.secretNames(name) {
				contents = append(contents, "secret "+secret)
			}
			// Or its holder would have the next namespace of that name.
			for _, grant := range m.Tokens() {
				if slices.Contains(grant.Namespaces, name) && !grant.Expired(time.Now()) {
					contents = append(contents, "token "+grant.Name)
				}
			}
			if len(contents) > 0 {
				return nil, orchestrators.Errorf(orchestrators.ErrConflict, "namespace %s is not empty: remove %s first", name, sample(contents))
			}
			return nil, nil
		})
	})
}

func (m *Manager) liveRecords(namespace string) []*record.Function {
	var live []*record.Function
	for _, e := range m.config.Store.Functions.All() {
		if e.Value.Live() && e.Value.ID.Namespace == namespace {
			live = append(live, e.Value)
		}
	}
	return live
}

func (m *Manager) knowsNamespace(name string) error {
	if name != spec.DefaultNamespace && m.config.Store.Namespaces.Cached(namespaceHandle(name)).Version == 0 {
		return noNamespace(orchestrators.ErrInvalid, name)
	}
	return nil
}

func (m *Manager) requireNamespace(ctx context.Context, name string) error {
	if m.knowsNamespace(name) == nil {
		return nil
	}
	if _, err := confirmMiss(ctx, m, m.config.Store.Namespaces, namespaceHandle(name)); err != nil {
		return err
	}
	return m.knowsNamespace(name)
}

func noNamespace(kind error, name string) error {
	return orchestrators.Errorf(kind, "namespace %s does not exist: make it with faas-cli namespace create %[1]s", name)
}

// sample lists the first few names for a message.
func sample(names []string) string {
	const most = 20
	slices.Sort(names)
	if len(names) > most {
		return strings.Join(names[:most], ", ") + " and more"
	}
	return strings.Join(names, ", ")
}
