package swarm

import (
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/swarm"
	"github.com/docker/docker/api/types/versions"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	restartDelay  = time.Second
	startInterval = 50 * time.Millisecond

	// The engine starts no container with less.
	minMemoryLimit, minMilliCPULimit = orchestrators.LeastMemoryLimit, 10
	// Swarm reserves no less.
	minMemoryRequest, minMilliCPURequest = 4 << 20, 1
)

// CheckWorkload implements orchestrators.Workloads.
func (d *Driver) CheckWorkload(spec orchestrators.WorkloadSpec) error {
	if err := spec.Check(); err != nil {
		return err
	}
	for _, constraint := range spec.Constraints {
		if err := checkConstraint(constraint); err != nil {
			return err
		}
	}
	return checkGrants(spec.Grants)
}

// serviceSpec translates all of a checked spec but its secrets, its login and the networks that it is granted.
func (d *Driver) serviceSpec(spec orchestrators.WorkloadSpec) swarm.ServiceSpec {
	cluster := d.cluster.Load()
	labels := d.installationLabels()
	labels[ownerLabel] = string(spec.ID.Owner())
	labels[workloadLabel] = string(spec.ID)
	labels[portLabel] = strconv.Itoa(int(spec.Port))
	labels[childPortLabel] = strconv.Itoa(int(spec.ChildPort))

	process := &swarm.ContainerSpec{
		Image:           spec.Image,
		Labels:          map[string]string{},
		ReadOnly:        spec.ReadOnlyRoot,
		StopGracePeriod: &spec.StopGrace,
		Healthcheck:     startChecks(spec.StartGrace, cluster.api),
	}
	for _, label := range spec.Labels {
		process.Labels[label.Key] = label.Value
	}
	maps.Copy(process.Labels, labels)
	for _, variable := range spec.Env {
		process.Env = append(process.Env, variable.Key+"="+escapeTemplate(variable.Value))
	}
	if spec.ReadOnlyRoot && !spec.Grants.Mounts("/tmp") {
		process.Mounts = []mount.Mount{{Type: mount.TypeTmpfs, Target: "/tmp", TmpfsOptions: &mount.TmpfsOptions{Mode: 0o1777}}}
	}
	grant(process, spec.Grants)

	limits := atLeast(spec.Limits, minMemoryLimit, minMilliCPULimit)
	return swarm.ServiceSpec{
		Annotations: swarm.Annotations{Name: d.servicePrefix() + string(spec.ID), Labels: labels},
		TaskTemplate: swarm.TaskSpec{
			ContainerSpec: process,
			Resources: &swarm.ResourceRequirements{
				Limits:       &swarm.Limit{NanoCPUs: limits.NanoCPUs, MemoryBytes: limits.MemoryBytes},
				Reservations: reservation(spec),
			},
			RestartPolicy: &swarm.RestartPolicy{Condition: swarm.RestartPolicyConditionAny, Delay: new(restartDelay)},
			Placement:     placement(spec),
			Networks:      []swarm.NetworkAttachmentConfig{{Target: cluster.networkID}},
		},
		EndpointSpec: &swarm.EndpointSpec{Mode: swarm.ResolutionModeDNSRR},
	}
}

// startChecks has the image's own HEALTHCHECK, if any, run often until it first
// passes. The engine takes whatever is not set here from the image.
func startChecks(grace time.Duration, api string) *container.HealthConfig {
	if grace < container.MinimumDuration {
		return nil
	}
	checks := &container.HealthConfig{StartPeriod: grace}
	if !versions.LessThan(api, startIntervalAPI) {
		checks.StartInterval = startInterval
	}
	return checks
}

// escapeTemplate undoes Swarm's running of each value as a Go template.
func escapeTemplate(value string) string {
	return strings.ReplaceAll(value, "{{", `{{"{{"}}`)
}

func reservation(spec orchestrators.WorkloadSpec) *swarm.Resources {
	reserved := atLeast(spec.Requests, minMemoryRequest, minMilliCPURequest)
	reserved.GenericResources = genericResources(spec.Limits.GPUs)
	return reserved
}

// atLeast raises the amounts that are set to their floors.
func atLeast(amount orchestrators.Resources, memory, milliCPU int64) *swarm.Resources {
	var resources swarm.Resources
	if amount.MemoryBytes > 0 {
		resources.MemoryBytes = max(amount.MemoryBytes, memory)
	}
	if amount.MilliCPU > 0 {
		resources.NanoCPUs = max(amount.MilliCPU, milliCPU) * 1e6
	}
	return &resources
}
