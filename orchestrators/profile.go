package orchestrators

import (
	"context"
	"net"
	"slices"
	"strconv"
)

// ShmDir is where a replica has its shared memory.
const ShmDir = "/dev/shm"

// Grants is what an operator gives a workload beyond what its user may ask for.
type Grants struct {
	// Networks are joined besides the functions' own.
	Networks []string `json:"networks,omitempty"`
	Volumes  []Volume `json:"volumes,omitempty"`
	Runtime  string   `json:"runtime,omitempty"`
	User     string   `json:"user,omitempty"`
	DNS      DNS      `json:"dns,omitzero"`
	Hosts    []Host   `json:"hosts,omitempty"`
	ShmBytes int64    `json:"shmBytes,omitempty"`
	Spread   []Spread `json:"spread,omitempty"`
}

// Mounts reports whether a volume is mounted at that path.
func (g Grants) Mounts(target string) bool {
	return slices.ContainsFunc(g.Volumes, func(v Volume) bool { return v.Target == target })
}

// SoleWriter reports whether a replica writes to a volume that must have no other writer.
func (g Grants) SoleWriter() bool {
	return slices.ContainsFunc(g.Volumes, func(v Volume) bool { return !v.Shared && !v.ReadOnly })
}

// VolumeType is which of Nomad's kinds a volume is. Empty is a host volume there, and a named volume on Swarm.
type VolumeType string

// The types that only Nomad has.
const (
	HostVolume VolumeType = "host"
	CSIVolume  VolumeType = "csi"
)

// Volume is storage that outlasts the workloads that mount it. No driver ever removes one.
type Volume struct {
	Source   string `json:"source"`
	Target   string `json:"target"`
	ReadOnly bool   `json:"readOnly,omitempty"`
	// Shared says that it takes any number of writers.
	Shared bool `json:"shared,omitempty"`
	// Node is the name of the node that has it. Drivers place a workload by its constraints alone.
	Node string     `json:"node,omitempty"`
	Type VolumeType `json:"type,omitempty"`
	// Driver and Options make the volume on a Swarm node that lacks it.
	Driver  string            `json:"driver,omitempty"`
	Options map[string]string `json:"options,omitempty"`
}

// DNS replaces the parts of a replica's resolv.conf that it sets.
type DNS struct {
	Servers []string `json:"servers,omitempty"`
	Search  []string `json:"search,omitempty"`
	Options []string `json:"options,omitempty"`
}

// Host is a line of a replica's /etc/hosts.
type Host struct {
	Name    string `json:"name"`
	Address string `json:"address"`
}

// Spread is a property of nodes, over whose values replicas are spread.
type Spread struct {
	Field NodeField `json:"field"`
	Key   string    `json:"key,omitempty"`
}

// Service is where a registered service is. Name is as a profile writes it.
type Service struct {
	Name string `json:"name"`
	Host string `json:"host"`
	Port int    `json:"port"`
}

// Addr returns HOST:PORT.
func (s Service) Addr() string { return net.JoinHostPort(s.Host, strconv.Itoa(s.Port)) }

// FoundVolume is what a platform can tell of a volume.
type FoundVolume struct {
	// Node is where a replica must run to get the volume's data. Empty is anywhere that the platform allows.
	Node string
	// NodeID is set where another machine of that name would be given a new, empty volume.
	NodeID string
	// Doubt says why the data may not be what the operator expects, and Fix what to do about it.
	Doubt, Fix string
}

// Finder looks up what a profile names. Each method returns ErrNotFound if that
// does not exist, and ErrInvalid if this platform cannot give it to a workload.
// The text of either says what to do. None needs Connect.
type Finder interface {
	FindNetwork(ctx context.Context, name string) error
	FindVolume(ctx context.Context, volume Volume) (FoundVolume, error)
	// FindService returns the instance that was registered last, so every provider finds the same one.
	FindService(ctx context.Context, name string) (Service, error)
}
