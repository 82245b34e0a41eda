package spec

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const maxNameLength = 63

var notInDNSLabel = regexp.MustCompile(`[^a-z0-9]+`)

// ParseID validates a function's name. An empty namespace is DefaultNamespace.
func ParseID(name, namespace string) (ID, error) {
	name, err := ParseName("function name", name)
	if err != nil {
		return ID{}, err
	}
	return inNamespace(name, namespace)
}

// ParseQualifiedID is ParseID for a name that may be written NAME.NAMESPACE, as in a call.
func ParseQualifiedID(name, namespace string) (ID, error) {
	dot := strings.LastIndexByte(name, '.')
	if dot < 0 {
		return ParseID(name, namespace)
	}
	id, err := ParseID(name[:dot], name[dot+1:])
	if other := strings.TrimSpace(namespace); err == nil && other != "" && other != id.Namespace {
		return ID{}, orchestrators.Invalid("%q is in namespace %q, but the request says %.80q: give one namespace", name, id.Namespace, other)
	}
	return id, err
}

// ParseSecretID validates a secret's name, which is also the name of its file.
func ParseSecretID(name, namespace string) (ID, error) {
	name = strings.TrimSpace(name)
	if err := orchestrators.CheckSecretName(name); err != nil {
		return ID{}, err
	}
	return inNamespace(name, namespace)
}

// ParseNamespace validates a namespace's name. An empty one is DefaultNamespace.
func ParseNamespace(name string) (string, error) {
	return ParseName("namespace", cmp.Or(strings.TrimSpace(name), DefaultNamespace))
}

func inNamespace(name, namespace string) (ID, error) {
	namespace, err := ParseNamespace(namespace)
	if err != nil {
		return ID{}, err
	}
	return ID{Name: name, Namespace: namespace}, nil
}

// ParseName validates a DNS label. It refuses capitals rather than folding them: the name is part of
// the function's URL, where case counts.
func ParseName(what, name string) (string, error) {
	name = strings.TrimSpace(name)
	switch {
	case name == "":
		return "", orchestrators.Invalid("the %s is missing", what)
	case len(name) > maxNameLength:
		return "", orchestrators.Invalid("%s %.80q is too long: use at most %d characters", what, name, maxNameLength)
	case isDNSLabel(name):
		return name, nil
	}
	example := strings.Trim(notInDNSLabel.ReplaceAllString(strings.ToLower(name), "-"), "-")
	return "", orchestrators.Invalid("%s %q is not valid: use lower-case letters, digits and inner dashes, as in %q", what, name, cmp.Or(example, "my-name"))
}

// isDNSLabel avoids a regular expression because every status request passes through it.
func isDNSLabel(name string) bool {
	for i, c := range []byte(name) {
		innerDash := c == '-' && i > 0 && i < len(name)-1
		if !innerDash && (c < 'a' || c > 'z') && (c < '0' || c > '9') {
			return false
		}
	}
	return true
}
