package control

import (
	"context"
	"slices"
	"strings"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

func namespaceHandle(name string) string { return record.Handle(spec.ID{Name: name}) }

// Namespaces returns every namespace's name, the default one first.
func (c *Control) Namespaces() ([]string, error) {
	var names []string
	for _, e := range c.store.Namespaces.All() {
		if e.Value != nil && e.Value.Name != spec.DefaultNamespace {
			names = append(names, e.Value.Name)
		}
	}
	slices.Sort(names)
	return append([]string{spec.DefaultNamespace}, names...), nil
}

// Namespace returns one namespace.
func (c *Control) Namespace(ctx context.Context, name string) (spec.Namespace, error) {
	table, handle := c.store.Namespaces, namespaceHandle(name)
	if name == spec.DefaultNamespace && table.Cached(handle).Version == 0 {
		return spec.Namespace{Name: name}, nil
	}
	stored, err := lookUp(ctx, c, table, handle)
	if err != nil {
		return spec.Namespace{}, err
	}
	if stored == nil {
		return spec.Namespace{}, noNamespace(orchestrators.ErrNotFound, name)
	}
	return spec.Namespace(*stored), nil
}

// CreateNamespace stores a new namespace.
func (c *Control) CreateNamespace(ctx context.Context, namespace spec.Namespace) error {
	return c.store.Namespaces.Update(ctx, namespaceHandle(namespace.Name), func(current *record.Namespace) (*record.Namespace, error) {
		if current != nil || namespace.Name == spec.DefaultNamespace {
			return nil, orchestrators.Errorf(orchestrators.ErrConflict, "namespace %s already exists", namespace.Name)
		}
		return new(record.Namespace(namespace)), nil
	})
}

// UpdateNamespace replaces a namespace's labels and annotations.
func (c *Control) UpdateNamespace(ctx context.Context, namespace spec.Namespace) error {
	return c.store.Namespaces.Update(ctx, namespaceHandle(namespace.Name), func(current *record.Namespace) (*record.Namespace, error) {
		if current == nil && namespace.Name != spec.DefaultNamespace {
			return nil, noNamespace(orchestrators.ErrNotFound, namespace.Name)
		}
		return new(record.Namespace(namespace)), nil
	})
}

// DeleteNamespace removes a namespace that is empty.
func (c *Control) DeleteNamespace(ctx context.Context, name string) error {
	if name == spec.DefaultNamespace {
		return orchestrators.Invalid("namespace %s is the default one, and cannot be deleted", name)
	}
	return c.releasing(ctx, func() error {
		return c.store.Namespaces.Update(ctx, namespaceHandle(name), func(current *record.Namespace) (*record.Namespace, error) {
			if current == nil {
				return nil, noNamespace(orchestrators.ErrNotFound, name)
			}
			var contents []string
			for _, f := range c.liveRecords(name) {
				contents = append(contents, "function "+f.ID.Name)
			}
			for _, secret := range c.secretNames(name) {
				contents = append(contents, "secret "+secret)
			}
			if len(contents) > 0 {
				return nil, orchestrators.Errorf(orchestrators.ErrConflict, "namespace %s is not empty: remove %s first", name, sample(contents))
			}
			return nil, nil
		})
	})
}

// releasing deletes something that other records may use, with those records current and none being added here.
func (c *Control) releasing(ctx context.Context, write func() error) error {
	return holding(ctx, c.references, allReferences, func() error {
		if !c.Peers.Alone() {
			if err := c.store.Sync(ctx); err != nil {
				return err
			}
		}
		return write()
	})
}

func (c *Control) liveRecords(namespace string) []*record.Function {
	var live []*record.Function
	for _, e := range c.store.Functions.All() {
		if e.Value.Live() && e.Value.ID.Namespace == namespace {
			live = append(live, e.Value)
		}
	}
	return live
}

func (c *Control) knowsNamespace(name string) error {
	if name != spec.DefaultNamespace && c.store.Namespaces.Cached(namespaceHandle(name)).Version == 0 {
		return noNamespace(orchestrators.ErrInvalid, name)
	}
	return nil
}

func (c *Control) requireNamespace(ctx context.Context, name string) error {
	if c.knowsNamespace(name) == nil {
		return nil
	}
	if _, err := confirmMiss(ctx, c, c.store.Namespaces, namespaceHandle(name)); err != nil {
		return err
	}
	return c.knowsNamespace(name)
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
