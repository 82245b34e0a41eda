package orchestrators

import (
	"regexp"
	"strings"
	"unicode/utf8"
)

const (
	maxSecretNameLength = 253
	// Linux starts no process with a longer KEY=value.
	maxVariableBytes = 128<<10 - 1
)

var secretName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// Check returns ErrInvalid for a spec that no platform can honour. Every CheckWorkload starts with it.
func (s WorkloadSpec) Check() error {
	for _, variable := range s.Env {
		if err := CheckVariable(variable.Key, variable.Value); err != nil {
			return err
		}
	}
	for _, secret := range s.Secrets {
		if err := CheckSecretName(secret.Name); err != nil {
			return Invalid("secrets: %w", err)
		}
	}
	return nil
}

// CheckVariable returns ErrInvalid for an environment variable that no container can be given.
func CheckVariable(name, value string) error {
	switch text := name + "=" + value; {
	case strings.TrimSpace(name) == "":
		return Invalid("envVars: one has no name: name it or remove it")
	case strings.Contains(name, "="):
		return Invalid("envVars: the name %.80q holds \"=\": give the name and the value apart", name)
	case strings.ContainsRune(text, 0):
		return Invalid("envVars: %.80q holds a NUL character, which no container can be given: remove it, or use a secret", name)
	case !utf8.ValidString(text):
		return Invalid("envVars: %.80q is not UTF-8: encode the value, or use a secret", name)
	case len(text) > maxVariableBytes:
		return Invalid("envVars: %.80q is 128 KiB or longer: use a secret", name)
	}
	return nil
}

// CheckSecretName returns ErrInvalid for a name that a secret, and so its file in SecretDir, cannot have.
func CheckSecretName(name string) error {
	if len(name) > maxSecretNameLength || !secretName.MatchString(name) {
		return Invalid("secret name %.80q is not valid: use at most %d letters, digits, dots, dashes and underscores, and start with a letter or digit",
			name, maxSecretNameLength)
	}
	return nil
}

// LeastMemoryLimit is in bytes. The platforms take less, but runc itself can need 14 MiB in the container's cgroup to start it.
const LeastMemoryLimit = 20 << 20
