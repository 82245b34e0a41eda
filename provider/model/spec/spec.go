// Package spec turns what a user sends into a validated function.
//
// A Spec is stored in the cluster, so its JSON is part of the record format.
package spec

import (
	"encoding/json"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// DefaultNamespace is what an empty namespace means. It always exists.
const DefaultNamespace = "openfaas-fn"

// MaxReplicas is the most replicas that one function may have.
const MaxReplicas = 1000

// ID names a function or a secret.
type ID struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
}

// String is the name as callers write it, without the default namespace.
func (id ID) String() string {
	if id.Namespace == DefaultNamespace {
		return id.Name
	}
	return id.Name + "." + id.Namespace
}

// Spec is one function as it was sent, and what that means. Every default is filled in.
type Spec struct {
	Sent Sent `json:"sent"`

	// Image is Sent.Image without surrounding space.
	Image string `json:"image"`
	// Secrets is sorted, without repeats.
	Secrets     []string                   `json:"secrets,omitempty"`
	Constraints []orchestrators.Constraint `json:"constraints,omitempty"`
	Limits      orchestrators.Resources    `json:"limits,omitzero"`
	Requests    orchestrators.Resources    `json:"requests,omitzero"`
	Probes      Probes                     `json:"probes"`
	Scaling     Scaling                    `json:"scaling"`
	Rollout     Rollout                    `json:"rollout"`
	// Profile is all that the operator's profiles gave the function when it was deployed, or nil.
	Profile *Profile `json:"profile,omitempty" format:"3"`
	// AsyncGiven is nil where Async has only defaults. It is read from Sent, not stored.
	AsyncGiven *Async `json:"-"`
	// Private says that callers need a token. It is read from Sent too.
	Private bool `json:"-"`
}

// Sent is the user's own text, which status echoes byte for byte.
type Sent struct {
	Image        string            `json:"image"`
	EnvProcess   string            `json:"envProcess,omitempty"`
	Env          map[string]string `json:"env,omitempty"`
	Labels       map[string]string `json:"labels,omitempty"`
	Annotations  map[string]string `json:"annotations,omitempty"`
	Secrets      []string          `json:"secrets,omitempty"`
	Constraints  []string          `json:"constraints,omitempty"`
	Limits       Quantities        `json:"limits,omitzero"`
	Requests     Quantities        `json:"requests,omitzero"`
	ReadOnlyRoot bool              `json:"readOnlyRoot,omitempty"`
}

// Quantities is memory, CPU and GPUs as the user spelt them.
type Quantities struct {
	Memory    string `json:"memory,omitempty"`
	CPU       string `json:"cpu,omitempty"`
	NvidiaGPU string `json:"nvidia.com/gpu,omitempty" format:"3"`
	AMDGPU    string `json:"amd.com/gpu,omitempty" format:"3"`
}

// Probes says how a replica is found healthy and ready.
type Probes struct {
	Health orchestrators.Probe `json:"health"`
	Ready  orchestrators.Probe `json:"ready"`
	// ReadyPathGiven says that an annotation names the readiness path, or a
	// health path other than the watchdog's own, so no other proof is sought.
	ReadyPathGiven bool `json:"readyPathGiven,omitempty"`
}

// Metric is what the autoscaler measures.
type Metric string

// The metrics.
const (
	// RPS is calls a second.
	RPS Metric = "rps"
	// Capacity is calls in flight or held.
	Capacity Metric = "capacity"
	// Queue is async calls that wait or run.
	Queue Metric = "queue"
	// CPU is millicores.
	CPU Metric = "cpu"
)

// RecordFormat is the oldest format of a function's record whose readers know the metric.
func (m Metric) RecordFormat() int {
	switch m {
	case Queue:
		return 2
	case CPU:
		return 3
	}
	return 1
}

// Scaling bounds and drives the count.
type Scaling struct {
	// Min is the least count while awake, so at least 1.
	Min int `json:"min"`
	Max int `json:"max"`
	// SleepAfter is the idle time after which the count goes to zero. Zero is never.
	SleepAfter time.Duration `json:"sleepAfter,omitempty"`
	Metric     Metric        `json:"metric"`
	// Target is the load meant for one replica, with the proportion applied.
	Target     float64       `json:"target"`
	DownWindow time.Duration `json:"downWindow"`
	// ManualMax, if set, turns autoscaling off, and is the highest count that can
	// be set by hand. Max then equals Min. It is read from the labels, not stored.
	ManualMax int `json:"-"`
}

// Highest returns the highest count that the function may have.
func (s Scaling) Highest() int { return max(s.Max, s.ManualMax) }

// Bound returns the nearest count that the function may have. Zero stays zero.
func (s Scaling) Bound(count int) int {
	if count == 0 {
		return 0
	}
	return min(max(count, s.Min), s.Highest())
}

// UnmarshalJSON also fills in what is not stored.
func (s *Spec) UnmarshalJSON(text []byte) error {
	type stored Spec
	if err := json.Unmarshal(text, (*stored)(s)); err != nil {
		return err
	}
	given := newSettings(s.Sent)
	if s.Scaling.Min == s.Scaling.Max && s.Profile.ownVolume() == nil {
		s.Scaling.ManualMax = readScaling(given).ManualMax
	}
	s.AsyncGiven, s.Private = readAsync(given), readPrivate(given)
	return nil
}

// Strategy is how one revision replaces another.
type Strategy string

// The strategies.
const (
	// Auto is Rolling, but removes old replicas first where only that makes room.
	Auto Strategy = "auto"
	// Rolling never removes an old replica before its replacement is available.
	Rolling Strategy = "rolling"
	// Recreate never runs two revisions together.
	Recreate Strategy = "recreate"
)

// Rollout says how this spec is rolled out.
type Rollout struct {
	Strategy Strategy `json:"strategy"`
	// Surge is how many replicas may run above the count; if it is zero,
	// SurgePercent gives that as a share of the count.
	Surge        int           `json:"surge,omitempty"`
	SurgePercent int           `json:"surgePercent,omitempty"`
	Deadline     time.Duration `json:"deadline"`

	// The rest is set only by a label. Window gives Observe's default.
	Observe         *time.Duration `json:"observe,omitempty" format:"2"`
	Steps           []Step         `json:"steps,omitempty" format:"2"`
	MaxErrorPercent *float64       `json:"maxErrorPercent,omitempty" format:"2"`
	MaxP99          time.Duration  `json:"maxP99,omitempty" format:"2"`
}

// Image is what a registry said of a spec's image when it was deployed.
type Image struct {
	// Reference is what the platform runs: with a digest if Pinned.
	Reference string `json:"reference"`
	Pinned    bool   `json:"pinned,omitempty"`
	// Note says why the image is not pinned.
	Note string `json:"note,omitempty"`
	// Env holds those of the image's variables that WatchdogVariables names.
	Env map[string]string `json:"env,omitempty"`
	// Platforms are those that the image is built for, if the registry said.
	Platforms []orchestrators.Platform `json:"platforms,omitempty" format:"2"`
}

// Watchdog is how the process in a replica is set up, by the image's
// environment and then the user's.
type Watchdog struct {
	Port uint16
	// ChildPort is the port of the server behind the watchdog, if there is one.
	ChildPort uint16
	// MaxInflight and WriteTimeout are zero if not set.
	MaxInflight  int
	WriteTimeout time.Duration
	// LingerSet says that healthcheck_interval is set.
	LingerSet bool
}

// Namespace is a group of functions and secrets.
type Namespace struct {
	Name        string            `json:"name"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}
