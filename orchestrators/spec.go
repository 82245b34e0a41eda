package orchestrators

import "time"

// WorkloadSpec is all that a platform needs to run a revision. Every string
// must reach the container as it is: a driver escapes what its platform would expand.
type WorkloadSpec struct {
	ID WorkloadID
	// Image is pulled only if the node lacks it.
	Image string
	// Platforms are those that the image is built for. Empty means any.
	Platforms []Platform
	// Login is nil for none. Nomad's clients then use their own, if any. Swarm's nodes never do.
	Login *RegistryLogin
	// Env and Labels are set on the container. The driver's own labels win.
	Env, Labels []Pair
	// Port takes calls. ChildPort, if not zero, must be reachable too.
	Port, ChildPort uint16
	Secrets         []SecretMount
	Constraints     []Constraint
	// A limit is enforced and a request is reserved. Zero is none. A request is
	// never above its limit. A driver raises a size to its platform's floor.
	Limits, Requests Resources
	// ReadOnlyRoot leaves a writable /tmp.
	ReadOnlyRoot bool
	Health       Probe
	// StartGrace is how long a new process may take to become healthy.
	StartGrace time.Duration
	// StopGrace is the time between SIGTERM and SIGKILL.
	StopGrace time.Duration
	Grants    Grants
}

// Platform is a system and an architecture, in Go's spelling: linux, arm64.
type Platform struct {
	OS   string `json:"os"`
	Arch string `json:"arch"`
}

// Pair is one environment variable or label.
type Pair struct{ Key, Value string }

// RegistryLogin is the credentials for one registry.
type RegistryLogin struct{ Server, Username, Password, IdentityToken string }

// SecretMount puts a value at SecretDir/Name, readable by every user.
type SecretMount struct {
	Name string   `json:"name"`
	ID   SecretID `json:"id"`
}

// Resources is an amount of memory, CPU and GPUs.
type Resources struct {
	MemoryBytes int64 `json:"memoryBytes,omitempty"`
	MilliCPU    int64 `json:"milliCPU,omitempty"`
	// GPUs are set only in a limit, and are reserved too.
	GPUs GPUs `json:"gpus,omitzero" format:"3"`
}

// GPUs is a number of each vendor's.
type GPUs struct {
	Nvidia int64 `json:"nvidia,omitempty"`
	AMD    int64 `json:"amd,omitempty"`
}

// Plus returns g + other.
func (g GPUs) Plus(other GPUs) GPUs {
	return GPUs{Nvidia: g.Nvidia + other.Nvidia, AMD: g.AMD + other.AMD}
}

// Probe is an HTTP GET that a replica must answer.
type Probe struct {
	Path             string        `json:"path"`
	InitialDelay     time.Duration `json:"initialDelay,omitempty"`
	Period           time.Duration `json:"period"`
	Timeout          time.Duration `json:"timeout"`
	FailureThreshold int           `json:"failureThreshold"`
	SuccessThreshold int           `json:"successThreshold"`
}

// NodeField is a property of a node that a constraint can test.
type NodeField string

// The fields that both platforms have.
const (
	NodeID   NodeField = "id"
	NodeName NodeField = "name"
	NodeOS   NodeField = "os"
	// NodeArch is compared in Go's spelling: amd64, arm64.
	NodeArch NodeField = "arch"
	// NodeLabel is the Swarm node label or Nomad node meta named by Constraint.Key.
	NodeLabel NodeField = "label"
)

// The fields that only Swarm has.
const (
	NodeRole    NodeField = "role"
	EngineLabel NodeField = "engine-label"
)

// The fields that only Nomad has.
const (
	NodeDatacenter NodeField = "datacenter"
	NodePool       NodeField = "pool"
	NodeClass      NodeField = "class"
	// NodeAttribute is ${attr.KEY}.
	NodeAttribute NodeField = "attribute"
)

// Operator compares a node's field with a value. Both platforms have Equal and
// NotEqual. Any other is one of Nomad's, in Nomad's spelling.
type Operator string

// The operators that both platforms have.
const (
	Equal    Operator = "=="
	NotEqual Operator = "!="
)

// Constraint limits the nodes that a replica may run on. All of a workload's
// must hold, except that several equalities on NodeDatacenter mean any of them.
type Constraint struct {
	Field    NodeField `json:"field"`
	Key      string    `json:"key,omitempty"`
	Operator Operator  `json:"operator"`
	Value    string    `json:"value,omitempty"`
	// Text is what the user wrote, for messages.
	Text string `json:"text"`
}
