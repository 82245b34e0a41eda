package spec

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	// ProfileKey is the annotation in which a function names its profiles.
	ProfileKey = "com.openfaas.profile"
	// everyNamespace, in a profile's namespaces, offers it to all.
	everyNamespace = "*"
)

// Profile is what one or more of the operator's profiles give a function.
// Its empty lists and maps are nil, as they are once it has been stored.
type Profile struct {
	Names       []string                   `json:"names"`
	Services    []string                   `json:"services,omitempty"`
	Constraints []orchestrators.Constraint `json:"constraints,omitempty"`
	Grants      orchestrators.Grants       `json:"grants,omitzero"`
}

// Offer is a profile, and the namespaces whose functions may use it.
type Offer struct {
	Profile
	Namespaces []string
}

// Offers is a profiles file, by name.
type Offers map[string]Offer

// Equal reports whether both give the same. Either may be nil.
func (p *Profile) Equal(other *Profile) bool { return reflect.DeepEqual(p, other) }

// String names the profiles for a message: "profile a" or "profiles a, b".
func (p *Profile) String() string {
	if len(p.Names) == 1 {
		return "profile " + p.Names[0]
	}
	return "profiles " + strings.Join(p.Names, ", ")
}

// ownVolume returns a volume that is not shared, if there is one. p may be nil.
func (p *Profile) ownVolume() *orchestrators.Volume {
	if p != nil {
		if i := slices.IndexFunc(p.Grants.Volumes, func(v orchestrators.Volume) bool { return !v.Shared }); i >= 0 {
			return &p.Grants.Volumes[i]
		}
	}
	return nil
}

// Grants returns what the profiles give the container.
func (s *Spec) Grants() orchestrators.Grants {
	if s.Profile == nil {
		return orchestrators.Grants{}
	}
	return s.Profile.Grants
}

// ServiceVariables returns the environment in which a function finds a service.
func ServiceVariables(service orchestrators.Service) map[string]string {
	prefix := variablePrefix(service.Name)
	return map[string]string{prefix + "ADDR": service.Addr(), prefix + "HOST": service.Host, prefix + "PORT": strconv.Itoa(service.Port)}
}

func variablePrefix(service string) string {
	return strings.ToUpper(strings.ReplaceAll(service[strings.IndexByte(service, '/')+1:], "-", "_")) + "_"
}

// ProfileNames returns those that the function names, sorted.
func (s *Spec) ProfileNames() []string { return readProfileNames(newSettings(s.Sent)) }

func readProfileNames(s *settings) []string {
	var list string
	read(s, &list, func(text string) (string, error) {
		names := strings.FieldsFunc(fold(text), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
		slices.Sort(names)
		return strings.Join(slices.Compact(names), " "), nil
	}, ProfileKey)
	return strings.Fields(list)
}

// Combine returns the named profiles as one, for a function in the namespace.
func (o Offers) Combine(namespace string, names []string) (*Profile, error) {
	combined := &Profile{Names: names}
	for _, name := range names {
		offer, known := o[name]
		switch {
		case !known:
			return nil, orchestrators.Invalid("there is no profile %.80q: %s", name, o.describe(namespace))
		case !offer.isFor(namespace):
			return nil, orchestrators.Invalid("profile %s is not offered to the namespace %s: %s", name, namespace, o.describe(namespace))
		}
		if err := combined.add(offer.Profile); err != nil {
			return nil, orchestrators.Invalid("%s cannot be used together: %w", combined, err)
		}
	}
	return combined, nil
}

func (o Offer) isFor(namespace string) bool {
	return slices.Contains(o.Namespaces, namespace) || slices.Contains(o.Namespaces, everyNamespace)
}

func (o Offers) describe(namespace string) string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(o)), func(name string) bool { return !o[name].isFor(namespace) })
	if len(names) == 0 {
		return "remove " + ProfileKey + ", or have the operator add it to the provider's profiles_file"
	}
	return "functions in " + namespace + " may use " + strings.Join(names, ", ")
}

// add takes in what other gives, unless that contradicts what p does.
func (p *Profile) add(other Profile) error {
	g, more := &p.Grants, other.Grants
	if ours, theirs := datacenters(p.Constraints), datacenters(other.Constraints); len(ours) > 0 && len(theirs) > 0 && !slices.Equal(ours, theirs) {
		return orchestrators.Invalid("they name different datacenters")
	}
	p.Constraints = union(p.Constraints, other.Constraints)
	g.Networks, g.Spread = union(g.Networks, more.Networks), union(g.Spread, more.Spread)
	g.DNS = orchestrators.DNS{
		Servers: union(g.DNS.Servers, more.DNS.Servers), Search: union(g.DNS.Search, more.DNS.Search), Options: union(g.DNS.Options, more.DNS.Options),
	}
	err := cmp.Or(
		agree("runtime", &g.Runtime, more.Runtime), agree("user", &g.User, more.User), agree("shmSize", &g.ShmBytes, more.ShmBytes),
		addKeyed("the variables", &p.Services, other.Services, func(name string) string { return variablePrefix(name) + "*" }),
		addKeyed("the host", &g.Hosts, more.Hosts, func(host orchestrators.Host) string { return host.Name }),
		addKeyed("the target", &g.Volumes, more.Volumes, func(volume orchestrators.Volume) string { return volume.Target }),
	)
	if err == nil && g.ShmBytes > 0 && g.Mounts(orchestrators.ShmDir) {
		return orchestrators.Invalid("shmSize and a volume are both for %s", orchestrators.ShmDir)
	}
	return err
}

// datacenters returns those that the constraints name. Unlike other constraints, one more of these allows more nodes.
func datacenters(constraints []orchestrators.Constraint) (names []string) {
	for _, c := range constraints {
		if c.Field == orchestrators.NodeDatacenter && c.Operator == orchestrators.Equal {
			names = append(names, c.Value)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func union[T comparable](list, more []T) []T {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

func agree[T comparable](key string, value *T, other T) error {
	if *value = cmp.Or(*value, other); cmp.Or(other, *value) != *value {
		return orchestrators.Invalid("they give two values for %s", key)
	}
	return nil
}

// addKeyed is union for items of which no two that differ may have the same key.
func addKeyed[T any](what string, list *[]T, more []T, key func(T) string) error {
	for _, item := range more {
		switch i := slices.IndexFunc(*list, func(have T) bool { return key(have) == key(item) }); {
		case i < 0:
			*list = append(*list, item)
		case !reflect.DeepEqual((*list)[i], item):
			return orchestrators.Invalid("%s %s would be set twice", what, key(item))
		}
	}
	return nil
}

// WithProfile returns the spec as it is under the profile, in place of any that it had.
func (s *Spec) WithProfile(p *Profile) (*Spec, error) {
	with := *s
	with.Profile = p
	if err := newSettings(s.Sent).readAll(&with); err != nil {
		return nil, err
	}
	if offered, asked := datacenters(p.Constraints), datacenters(s.Constraints); len(offered) > 0 && len(asked) > 0 && !slices.Equal(offered, asked) {
		return nil, orchestrators.Invalid("constraints: %s chooses the datacenter: remove yours", p)
	}
	for _, service := range p.Services {
		for _, name := range slices.Sorted(maps.Keys(ServiceVariables(orchestrators.Service{Name: service}))) {
			if _, set := s.Sent.Env[name]; set {
				return nil, orchestrators.Invalid("envVars: %s comes from the service %s, by %s: remove it", name, service, p)
			}
		}
	}
	if volume := p.ownVolume(); volume != nil {
		if key := contradictsOneWriter(&with); key != "" {
			return nil, orchestrators.Invalid("%s: the volume %s is not shared, so the function runs one replica and updates by recreate: remove %s", p, volume.Source, key)
		}
		with.Scaling.Max, with.Scaling.ManualMax, with.Rollout.Strategy = 1, 0, Recreate
	}
	return &with, checkSize("function", &with)
}

// contradictsOneWriter returns a key of the spec that asks for two replicas at once, if it has one.
func contradictsOneWriter(s *Spec) string {
	given := func(key string) bool { return len(newSettings(s.Sent).given[key]) > 0 }
	switch {
	case s.Scaling.Min > 1:
		return scaleKeys + "min"
	case s.Scaling.Highest() > 1 && given(scaleKeys+"max"):
		return scaleKeys + "max"
	case s.Rollout.Strategy == Rolling:
		return rolloutKeys + "strategy"
	case len(s.Rollout.Steps) > 0:
		return rolloutKeys + "steps"
	case given(rolloutKeys + "surge"):
		return rolloutKeys + "surge"
	}
	return ""
}
