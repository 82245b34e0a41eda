package orchestrators

import (
	"errors"
	"strings"
	"testing"
)

func TestCheckNamesTheFieldAndTheCause(t *testing.T) {
	env := func(name, value string) WorkloadSpec { return WorkloadSpec{Env: []Pair{{name, value}}} }
	secret := func(name string) WorkloadSpec { return WorkloadSpec{Secrets: []SecretMount{{Name: name}}} }
	for want, specs := range map[string][]WorkloadSpec{
		"":                           {env("a.b-c", "x=é\n"), env("a", strings.Repeat("x", 128<<10-3)), secret("0A.b_c-"), secret(strings.Repeat("a", 253))},
		"envVars: one has no name":   {env("", "x"), env(" ", "x")},
		`envVars: the name "a=b"`:    {env("a=b", "")},
		`envVars: "a" holds a NUL`:   {env("a", "\x00")},
		`envVars: "a" is not UTF-8`:  {env("a", "\xff")},
		`envVars: "a" is 128 KiB or`: {env("a", strings.Repeat("x", 128<<10-2))},
		"secrets: secret name":       {secret(""), secret(".."), secret(".a"), secret("-a"), secret("a/b"), secret("a\n"), secret(strings.Repeat("a", 254))},
	} {
		for i, spec := range specs {
			if err := spec.Check(); want == "" && err != nil || want != "" && (!errors.Is(err, ErrInvalid) || !strings.HasPrefix(err.Error(), want)) {
				t.Errorf("case %d of %q: got %v", i, want, err)
			}
		}
	}
}
