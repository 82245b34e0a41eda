package inputs

import (
	"maps"
	"slices"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// watchdogLinger replaces the watchdog's wait between SIGTERM and closing its
// port, which is as long as write_timeout. Routing has stopped before the signal.
const watchdogLinger = "100ms"

// WorkloadSpec is what the platform is asked to run, but for the registry login.
func WorkloadSpec(id spec.ID, revision *record.Revision, w record.Workload) orchestrators.WorkloadSpec {
	s, watchdog := revision.Spec, revision.Watchdog()

	env := map[string]string{"OPENFAAS_NAME": id.Name, "OPENFAAS_NAMESPACE": id.Namespace}
	if !watchdog.LingerSet {
		env["healthcheck_interval"] = watchdogLinger
	}
	maps.Copy(env, s.Sent.Env)
	for _, service := range w.Inputs.Services {
		maps.Copy(env, spec.ServiceVariables(service))
	}
	if s.Sent.EnvProcess != "" {
		env["fprocess"] = s.Sent.EnvProcess
	}

	labels := map[string]string{}
	maps.Copy(labels, s.Sent.Labels)
	for key, value := range s.Sent.Annotations {
		labels["com.openfaas.annotations."+key] = value
	}
	labels["faas_function"], labels["com.openfaas.caravan.namespace"] = id.Name, id.Namespace

	workload := orchestrators.WorkloadSpec{
		ID: w.ID, Image: revision.Image.Reference, Platforms: revision.Image.Platforms,
		Env: pairs(env), Labels: pairs(labels), Port: watchdog.Port, Secrets: w.Inputs.Secrets,
		Constraints: revision.Constraints(), Limits: s.Limits, Requests: s.Requests, ReadOnlyRoot: s.Sent.ReadOnlyRoot,
		Health: s.Probes.Health, StartGrace: revision.StartGrace(), StopGrace: w.CallLimit, Grants: s.Grants(),
	}
	if !s.Probes.ReadyPathGiven {
		workload.ChildPort = watchdog.ChildPort
	}
	return workload
}

func pairs(values map[string]string) []orchestrators.Pair {
	var sorted []orchestrators.Pair
	for _, key := range slices.Sorted(maps.Keys(values)) {
		sorted = append(sorted, orchestrators.Pair{Key: key, Value: values[key]})
	}
	return sorted
}
