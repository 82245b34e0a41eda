package harness

import (
	"maps"
	"strconv"

	"github.com/openfaas/faas-provider/types"
)

// An Option edits a deployment.
type Option func(*types.FunctionDeployment)

// Name replaces the unique name.
func Name(name string) Option {
	return func(d *types.FunctionDeployment) { d.Service = name }
}

// Namespace replaces the empty namespace.
func Namespace(namespace string) Option {
	return func(d *types.FunctionDeployment) { d.Namespace = namespace }
}

// Image replaces Images.Plain.
func Image(image string) Option {
	return func(d *types.FunctionDeployment) { d.Image = image }
}

// Env sets a variable. testfunction/settings.go lists those that the test function acts on.
func Env(name, value string) Option {
	return func(d *types.FunctionDeployment) { d.EnvVars = *with(&d.EnvVars, name, value) }
}

// Version sets the marker that the test function puts in every reply.
func Version(version string) Option { return Env("version", version) }

// Label sets a label.
func Label(key, value string) Option {
	return func(d *types.FunctionDeployment) { d.Labels = with(d.Labels, key, value) }
}

// Annotation sets an annotation.
func Annotation(key, value string) Option {
	return func(d *types.FunctionDeployment) { d.Annotations = with(d.Annotations, key, value) }
}

// Constraints replaces the constraints.
func Constraints(constraints ...string) Option {
	return func(d *types.FunctionDeployment) { d.Constraints = constraints }
}

// Replicas fixes the count, so that a test's load does not change it.
func Replicas(count int) Option {
	return All(Scaling("min", strconv.Itoa(count)), Scaling("max", strconv.Itoa(count)))
}

// Abrupt makes the function exit at once on SIGTERM, cutting its calls.
var Abrupt = Env("exit_on_sigterm", "true")

// Scaling sets a label under com.openfaas.scale.
func Scaling(key, value string) Option { return Label("com.openfaas.scale."+key, value) }

// Rollout sets an annotation under com.openfaas.rollout.
func Rollout(key, value string) Option { return Annotation("com.openfaas.rollout."+key, value) }

// DefaultWindow takes away the short window that NewFunction gives.
func DefaultWindow(d *types.FunctionDeployment) {
	d.Annotations = with(d.Annotations, "com.openfaas.rollout.observe", "")
	delete(*d.Annotations, "com.openfaas.rollout.observe")
}

// SleepsAfter lets the function go to zero, and keeps it at one replica while it is awake.
func SleepsAfter(idle string) Option {
	return All(Replicas(1), Scaling("zero", "true"), Scaling("zero-duration", idle))
}

// Secrets replaces the secrets.
func Secrets(names ...string) Option {
	return func(d *types.FunctionDeployment) { d.Secrets = names }
}

// Limits replaces the limits.
func Limits(memory, cpu string) Option {
	return func(d *types.FunctionDeployment) { d.Limits = &types.FunctionResources{Memory: memory, CPU: cpu} }
}

// Requests replaces the requests.
func Requests(memory, cpu string) Option {
	return func(d *types.FunctionDeployment) { d.Requests = &types.FunctionResources{Memory: memory, CPU: cpu} }
}

// All applies the options in order.
func All(options ...Option) Option {
	return func(d *types.FunctionDeployment) {
		for _, option := range options {
			option(d)
		}
	}
}

// with copies the map, so that a deployment that a test has kept stays as it was.
func with(old *map[string]string, key, value string) *map[string]string {
	edited := map[string]string{}
	if old != nil {
		maps.Copy(edited, *old)
	}
	edited[key] = value
	return &edited
}
