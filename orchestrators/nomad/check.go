package nomad

import (
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// reservedEnv matches the names that Nomad rewrites, or reads back to place its mounts.
var reservedEnv = regexp.MustCompile(`^NOMAD_((META|ADDR|IP|PORT|HOST_PORT)_|(ALLOC|TASK|SECRETS)_DIR$)`)

// CheckWorkload implements [orchestrators.Workloads].
func (d *Driver) CheckWorkload(spec orchestrators.WorkloadSpec) error {
	if err := spec.Check(); err != nil {
		return err
	}
	for _, env := range spec.Env {
		if reservedEnv.MatchString(env.Key) {
			return orchestrators.Invalid("envVars: Nomad keeps the name %s for itself: choose another", env.Key)
		}
	}
	for _, label := range spec.Labels {
		if text := label.Key + "=" + label.Value; !isText(text) || !norm.NFC.IsNormalString(label.Key) || !norm.NFC.IsNormalString(label.Value) {
			return orchestrators.Invalid("labels: Nomad would alter %q: write it in composed Unicode (NFC), without NUL", label.Key)
		}
	}
	if len(spec.Secrets) > maxMounts {
		return orchestrators.Invalid("secrets: a function on Nomad mounts at most %d, not %d", maxMounts, len(spec.Secrets))
	}
	for _, constraint := range spec.Constraints {
		if err := checkConstraint(constraint); err != nil {
			return err
		}
	}
	// Nomad resolves the path as a link, so "//host/" would send its check elsewhere.
	if path, err := url.Parse(spec.Health.Path); err != nil || path.IsAbs() || strings.HasPrefix(spec.Health.Path, "//") {
		return orchestrators.Invalid("the health path %q must be a path on the function, such as /_/health", spec.Health.Path)
	}
	if login := spec.Login; login != nil && login.IdentityToken != "" && login.Password == "" {
		return orchestrators.Invalid("the login for %s is an identity token, which Nomad cannot pass on: log in with a password, or set send_registry_credentials=false", login.Server)
	}
	return checkGrants(spec.Grants)
}

func isText(s string) bool { return utf8.ValidString(s) && !strings.ContainsRune(s, 0) }
