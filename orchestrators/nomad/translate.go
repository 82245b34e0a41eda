package nomad

import (
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	labelPrefix = "com.openfaas.caravan."

	callPort  = "http"
	childPort = "child"
	// secretsSource is in the task's own directory, on a file system in memory.
	secretsSource = "secrets/openfaas"
	// dollarMeta is the key in a job's meta whose value is "$".
	dollarMeta = "dollar"

	// shutdownDelay lets providers hear of a stop that they did not ask for before the process does.
	shutdownDelay = 2 * time.Second
	// minKillTimeout is Nomad's own default. The kill timeout also bounds Nomad's request to Docker
	// for the signal, and a task whose signal times out is never stopped.
	minKillTimeout = 5 * time.Second
	// minCheckTime is Nomad's least interval and timeout for a check.
	minCheckTime = time.Second

	logFiles  = 3
	logFileMB = 10
	diskMB    = 2*logFiles*logFileMB + 4
)

var (
	// Nomad has no escape for ${...} in env, but expands only once.
	escapeEnv = strings.NewReplacer("${", "${NOMAD_META_"+dollarMeta+"}{").Replace
	// Every string of a driver's config is an HCL template. HCL's own escapes
	// go wrong in runs such as "$$${", and its scanner trips on CR and a BOM.
	escapeConfig = strings.NewReplacer("$", `${"$"}`, "%", `${"%"}`, "\r", `${"\r"}`, "\ufeff", `${"\ufeff"}`).Replace
	escapePath   = strings.NewReplacer("${", "$%7B").Replace
)

// job translates a spec that has passed CheckWorkload.
func (d *Driver) job(spec orchestrators.WorkloadSpec, size size, count int) *api.Job {
	job := jobWithPlacement(d.jobID(spec.ID), spec)
	job.Meta = map[string]string{installationKey: d.config.Installation, dollarMeta: "$"}
	d.noteGateway(job.Meta)
	group := &api.TaskGroup{
		Name:  new(d.groupName()),
		Count: &count,
		// With no deployments, Nomad takes a new count at any time. It would
		// still refuse a kill timeout above the progress deadline, unless that is zero.
		Update:        &api.UpdateStrategy{MaxParallel: new(0), ProgressDeadline: new(time.Duration(0))},
		Networks:      []*api.NetworkResource{{DynamicPorts: ports(spec)}},
		EphemeralDisk: &api.EphemeralDisk{SizeMB: new(diskMB)},
		// After five quick restarts, a task waits out the rest of the interval.
		RestartPolicy: &api.RestartPolicy{
			Mode:     new("delay"),
			Attempts: new(5),
			Delay:    new(time.Second),
			Interval: new(30 * time.Second),
		},
		ReschedulePolicy: &api.ReschedulePolicy{
			Unlimited:     new(true),
			DelayFunction: new("exponential"),
			Delay:         new(5 * time.Second),
			MaxDelay:      new(30 * time.Second),
		},
		Tasks: []*api.Task{d.task(spec, size)},
	}
	grant(group, spec.Grants)
	return job.AddTaskGroup(group)
}

func ports(spec orchestrators.WorkloadSpec) []api.Port {
	ports := []api.Port{{Label: callPort, To: int(spec.Port)}}
	if spec.ChildPort != 0 {
		ports = append(ports, api.Port{Label: childPort, To: int(spec.ChildPort)})
	}
	return ports
}

func (d *Driver) task(spec orchestrators.WorkloadSpec, size size) *api.Task {
	task := &api.Task{
		Name:          taskName,
		Driver:        "docker",
		Config:        d.dockerConfig(spec, size),
		Env:           make(map[string]string, len(spec.Env)),
		Resources:     &api.Resources{CPU: &size.mhz, MemoryMB: &size.memoryMB, MemoryMaxMB: &size.memoryMaxMB, Devices: requestedDevices(spec.Limits.GPUs)},
		LogConfig:     &api.LogConfig{MaxFiles: new(logFiles), MaxFileSizeMB: new(logFileMB)},
		KillSignal:    "SIGTERM",
		KillTimeout:   new(max(spec.StopGrace, minKillTimeout)),
		ShutdownDelay: shutdownDelay,
	}
	for _, env := range spec.Env {
		task.Env[env.Key] = escapeEnv(env.Value)
	}
	if spec.Health.Path != "" {
		task.Services = []*api.Service{d.healthService(spec)}
	}
	for i, secret := range spec.Secrets {
		task.Templates = append(task.Templates, &api.Template{
			EmbeddedTmpl: new(fmt.Sprintf("{{ with nomadVar %q }}{{ .%s.Value | base64Decode }}{{ end }}", jobVariables+d.jobID(spec.ID), mountItem(i))),
			DestPath:     new(secretsSource + "/" + secret.Name),
			Perms:        new("0444"),
			// A template that is still watched kills its task after a long outage of the servers.
			// Once prevents that from Nomad 1.10.2 on. Older ones ignore it, and there "noop" does.
			Once:       new(true),
			ChangeMode: new("noop"),
		})
	}
	return task
}

func (d *Driver) healthService(spec orchestrators.WorkloadSpec) *api.Service {
	return &api.Service{
		Name:      d.jobID(spec.ID),
		Provider:  "nomad",
		Tags:      []string{d.groupName()},
		PortLabel: callPort,
		Checks: []api.ServiceCheck{{
			Name:     "health",
			Type:     "http",
			Path:     escapePath(spec.Health.Path),
			Interval: max(spec.Health.Period, minCheckTime),
			Timeout:  max(spec.Health.Timeout, minCheckTime),
			CheckRestart: &api.CheckRestart{
				Limit: max(spec.Health.FailureThreshold, 1),
				Grace: new(max(spec.StartGrace, spec.Health.InitialDelay)),
			},
		}},
	}
}

// dockerConfig leaves force_pull off: it has no fallback
// to the node's own image, so one that is only loaded there would never run.
func (d *Driver) dockerConfig(spec orchestrators.WorkloadSpec, size size) map[string]any {
	labels := make(map[string]string, len(spec.Labels)+2)
	for _, label := range spec.Labels {
		labels[escapeConfig(label.Key)] = escapeConfig(label.Value)
	}
	labels[labelPrefix+"installation"] = d.config.Installation
	labels[labelPrefix+"workload"] = string(spec.ID)

	var portLabels []string
	for _, port := range ports(spec) {
		portLabels = append(portLabels, port.Label)
	}
	config := map[string]any{
		"image":           escapeConfig(spec.Image),
		"ports":           portLabels,
		"labels":          []map[string]string{labels},
		"cpu_hard_limit":  size.cpuLimited,
		"readonly_rootfs": spec.ReadOnlyRoot,
	}
	if spec.ReadOnlyRoot && !spec.Grants.Mounts("/tmp") {
		// Without a mode it has that of the image's /tmp, but belongs to root.
		config["mount"] = []map[string]any{{"type": "tmpfs", "target": "/tmp", "tmpfs_options": []map[string]int{{"mode": 0o1777}}}}
	}
	if len(spec.Secrets) > 0 {
		config["volumes"] = []string{secretsSource + ":" + orchestrators.SecretDir + ":ro"}
	}
	if hosts := d.gatewayHosts(); hosts != nil {
		config["extra_hosts"] = hosts
	}
	if login := spec.Login; login != nil {
		config["auth"] = []map[string]string{{
			"server_address": escapeConfig(login.Server),
			"username":       escapeConfig(login.Username),
			"password":       escapeConfig(login.Password),
		}}
	}
	return config
}
