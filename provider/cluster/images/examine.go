package images

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const loginCheck = "registry credentials"

// Examine tries each login against its registry.
func (r *Registry) Examine(ctx context.Context) []orchestrators.Finding {
	logins, err := r.logins.read()
	if err != nil {
		return []orchestrators.Finding{orchestrators.Failure(loginCheck, err.Error(), "write it again with `docker login`, and let the provider's user read it")}
	}

	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	findings := make([]orchestrators.Finding, len(logins.byHost))
	var tries sync.WaitGroup
	for i, host := range slices.Sorted(maps.Keys(logins.byHost)) {
		tries.Go(func() { findings[i] = r.examineLogin(ctx, host, logins.byHost[host]) })
	}
	tries.Wait()

	for _, host := range logins.leftToHelpers {
		findings = append(findings, orchestrators.Warning(loginCheck,
			"the login for "+host+" is not in "+r.logins.path+", and the provider runs no credential helper",
			"run `docker --config DIR login "+host+"` where no helper is installed, and set DOCKER_CONFIG to DIR"))
	}
	if len(findings) == 0 {
		findings = append(findings, orchestrators.Passed(loginCheck, "none given: private images need a config.json in DOCKER_CONFIG (Nomad clients can have a login of their own instead; Swarm nodes cannot)"))
	}
	return findings
}

func (r *Registry) examineLogin(ctx context.Context, host string, login authn.AuthConfig) orchestrators.Finding {
	switch err := r.tryLogin(ctx, host, login); {
	case err == nil:
		return orchestrators.Passed(loginCheck, host+" accepts the login")
	case isDenial(statusOf(err)):
		return orchestrators.Failure(loginCheck, host+" refuses the login", "run `docker login "+host+"` and give the provider the new config.json")
	default:
		return orchestrators.Warning(loginCheck, "cannot try the login for "+host, r.explain(host, err))
	}
}

func (r *Registry) tryLogin(ctx context.Context, host string, login authn.AuthConfig) error {
	s, err := r.logIn(ctx, host, login)
	if err != nil {
		return err
	}
	_, _, err = s.ask(ctx, s.trusted, http.MethodGet, "")
	return err
}
