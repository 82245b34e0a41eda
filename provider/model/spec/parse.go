package spec

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/openfaas/faas-provider/types"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// MaxBytes bounds a spec, and a namespace, as JSON.
const MaxBytes = 32 << 10

// NameLabel is the label in which status gives a function's name.
const NameLabel = "faas_function"

// Parse validates a deployment. The spec keeps the deployment's maps and slices.
func Parse(d types.FunctionDeployment) (ID, *Spec, error) {
	id, err := ParseID(d.Service, d.Namespace)
	if err != nil {
		return ID{}, nil, err
	}
	s := &Spec{Image: strings.TrimSpace(d.Image), Sent: Sent{
		Image:        d.Image,
		EnvProcess:   d.EnvProcess,
		Env:          d.EnvVars,
		Secrets:      d.Secrets,
		Constraints:  d.Constraints,
		ReadOnlyRoot: d.ReadOnlyRootFilesystem,
	}}
	if d.Labels != nil {
		s.Sent.Labels = *d.Labels
	}
	if d.Annotations != nil {
		s.Sent.Annotations = *d.Annotations
	}
	// Measured first as well, so that little work is spent on a huge spec.
	if err := checkSize("function", s); err != nil {
		return ID{}, nil, err
	}

	var limitsErr, requestsErr, secretsErr, constraintsErr error
	s.Sent.Limits, s.Limits, limitsErr = parseResources("limits", d.Limits)
	s.Sent.Requests, s.Requests, requestsErr = parseResources("requests", d.Requests)
	s.Secrets, secretsErr = parseSecrets(d.Secrets)
	s.Constraints, constraintsErr = parseConstraints(d.Constraints)
	err = cmp.Or(
		checkImage(s.Image), checkEnv(s.Sent), checkLabels(id, s.Sent),
		limitsErr, requestsErr, checkRequests(s.Requests, s.Limits), s.moveGPUsToLimits(),
		secretsErr, constraintsErr, newSettings(s.Sent).readAll(s), checkSchedule(s), checkCPUTarget(s),
	)
	if err = cmp.Or(err, checkSize("function", s)); err != nil {
		return ID{}, nil, err
	}
	return id, s, nil
}

// Check validates a namespace's labels and annotations.
func (n Namespace) Check() error {
	return cmp.Or(checkPairs("labels", n.Labels), checkPairs("annotations", n.Annotations), checkSize("namespace", n))
}

// Equal reports whether status would echo both the same. Nil and empty are equal.
func (s Sent) Equal(other Sent) bool {
	return s.Image == other.Image && s.EnvProcess == other.EnvProcess && s.ReadOnlyRoot == other.ReadOnlyRoot &&
		s.Limits == other.Limits && s.Requests == other.Requests &&
		maps.Equal(s.Env, other.Env) && maps.Equal(s.Labels, other.Labels) && maps.Equal(s.Annotations, other.Annotations) &&
		slices.Equal(s.Secrets, other.Secrets) && slices.Equal(s.Constraints, other.Constraints)
}

func checkSize[T *Spec | Namespace](what string, value T) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if len(encoded) > MaxBytes {
		return orchestrators.Invalid("the %s takes %d bytes as JSON and the limit is %d: shorten its values, or move large ones into secrets", what, len(encoded), MaxBytes)
	}
	return nil
}

func checkImage(image string) error {
	if image == "" {
		return orchestrators.Invalid("image is missing: give one like registry.example.com/team/resize:1.0")
	}
	if _, err := reference.ParseNormalizedNamed(image); err != nil {
		return orchestrators.Invalid("image %.120q is not valid: write [REGISTRY/]NAME[:TAG][@sha256:DIGEST], with NAME in lower case and no http://", image)
	}
	return nil
}

// Repository returns the image's name without its tag or digest.
func (s *Spec) Repository() string {
	named, err := reference.ParseNormalizedNamed(s.Image)
	if err != nil {
		return s.Image
	}
	return named.Name()
}

func checkEnv(sent Sent) error {
	for _, key := range slices.Sorted(maps.Keys(sent.Env)) {
		if err := orchestrators.CheckVariable(key, sent.Env[key]); err != nil {
			return err
		}
	}
	if process, ok := sent.Env["fprocess"]; ok && sent.EnvProcess != "" && process != sent.EnvProcess {
		return orchestrators.Invalid("envProcess and envVars.fprocess differ: give the command once (in a stack file, as fprocess beside image)")
	}
	if strings.ContainsRune(sent.EnvProcess, 0) {
		return orchestrators.Invalid("envProcess holds a NUL character, which no container can be given: remove it")
	}
	if port := sent.Env["port"]; port != "" && parsePort(port) == 0 {
		return orchestrators.Invalid("envVars.port is where the function listens, and %.80q is not a port: give a number from 1 to 65535", port)
	}
	return checkJWTAuth(sent.Env)
}

func checkLabels(id ID, sent Sent) error {
	if name, ok := sent.Labels[NameLabel]; ok && name != id.Name {
		return orchestrators.Invalid("label %s is the provider's own and always holds the function's name: remove it", NameLabel)
	}
	return cmp.Or(checkPairs("labels", sent.Labels), checkPairs("annotations", sent.Annotations))
}

func checkPairs(field string, pairs map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		switch {
		case strings.TrimSpace(key) == "":
			return orchestrators.Invalid("%s: one has no name: name it or remove it", field)
		case strings.ContainsRune(key, 0) || strings.ContainsRune(pairs[key], 0):
			return orchestrators.Invalid("%s: %.80q holds a NUL character, which no container can be given: remove it, or use a secret", field, key)
		}
	}
	return nil
}

func parseSecrets(sent []string) ([]string, error) {
	var names []string
	for _, name := range sent {
		id, err := ParseSecretID(name, "")
		if err != nil {
			return nil, orchestrators.Invalid("secrets: %w", err)
		}
		names = append(names, id.Name)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
