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
	return func(d *types.FunctionDeployment) {
		Label("com.openfaas.scale.min", strconv.Itoa(count))(d)
		Label("com.openfaas.scale.max", strconv.Itoa(count))(d)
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
