package images

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

const maxRedirects = 10

var (
	errPlainHTTP         = errors.New("plain HTTP is not allowed")
	errPlainTokenService = errors.New("its token service speaks plain HTTP")
)

// session is a login at one registry. The library's own client will not do,
// since it refuses a token service or a blob store on a private address.
type session struct {
	base          url.URL
	authorization string
	// trusted carries the login and says what a tag holds, so it uses TLS unless the registry is listed as insecure.
	// open fetches what a digest vouches for.
	trusted, open http.RoundTripper
}

// logIn starts a session that may pull the named repositories.
func (r *Registry) logIn(ctx context.Context, host string, login authn.AuthConfig, repositories ...string) (*session, error) {
	var options []name.Option
	if r.insecure[host] {
		options = append(options, name.Insecure)
	}
	registry, err := name.NewRegistry(host, options...)
	if err != nil {
		return nil, err
	}
	// One quick retry: whoever deploys is waiting, and is told the cause.
	next := transport.NewRetry(transport.NewUserAgent(r.transport, "faas-caravan"),
		transport.WithRetryBackoff(transport.Backoff{Duration: lookupTimeout / 40, Steps: 2}),
		transport.WithRetryStatusCodes(http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusBadGateway,
			http.StatusServiceUnavailable, http.StatusGatewayTimeout))
	s := &session{
		base:    url.URL{Scheme: "https", Host: registry.RegistryStr()},
		trusted: guard{next: next, plainHTTP: r.insecure[host]},
		open:    guard{next: next, plainHTTP: true},
	}

	challenge, err := transport.Ping(ctx, registry, s.trusted)
	if err != nil {
		return nil, err
	}
	if challenge.Insecure {
		s.base.Scheme = "http"
	}
	if strings.EqualFold(challenge.Scheme, "bearer") {
		token, err := s.fetchToken(ctx, *challenge, login, repositories)
		if errors.Is(err, errPlainHTTP) {
			err = errPlainTokenService
		}
		s.authorization = "Bearer " + token
		return s, err
	}
	if login.Password != "" {
		s.authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(login.Username+":"+login.Password))
	}
	return s, nil
}

// fetchToken gives the login to the token service that the registry names, as Docker does.
func (s *session) fetchToken(ctx context.Context, challenge transport.Challenge, login authn.AuthConfig, repositories []string) (string, error) {
	realm, err := url.Parse(challenge.Parameters["realm"])
	if err != nil {
		return "", fmt.Errorf("its token service: %w", err)
	}
	service, err := name.NewRegistry(realm.Host, name.StrictValidation)
	if err != nil {
		return "", fmt.Errorf("its token service: %w", err)
	}
	auth := authn.Anonymous
	if login != (authn.AuthConfig{}) {
		auth = authn.FromConfig(login)
	}
	var scopes []string
	for _, repository := range repositories {
		scopes = append(scopes, "repository:"+repository+":pull")
	}
	challenge.Insecure = true // s.trusted decides that
	token, err := transport.Exchange(ctx, service, auth, s.trusted, scopes, &challenge)
	if err != nil {
		return "", err
	}
	return cmp.Or(token.AccessToken, token.Token), nil
}

// ask returns the header and the body of a 200 from /v2/path.
func (s *session) ask(ctx context.Context, via http.RoundTripper, method, path string) (http.Header, []byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.base.String()+"/v2/"+path, nil)
	if err != nil {
		return nil, nil, err
	}
	request.Header.Set("Accept", manifestTypes)
	if s.authorization != "" {
		request.Header.Set("Authorization", s.authorization)
	}
	response, err := (&http.Client{Transport: via, CheckRedirect: s.redirect}).Do(request)
	if err != nil {
		// Less the URL, which may be a signed one.
		return nil, nil, cmp.Or(errors.Unwrap(err), err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, nil, &transport.Error{StatusCode: response.StatusCode}
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxDocumentBytes))
	return response.Header, body, err
}

// redirect keeps the login to the registry. Go would pass it to other ports and to subdomains.
func (s *session) redirect(request *http.Request, via []*http.Request) error {
	if len(via) >= maxRedirects {
		return errors.New("too many redirects")
	}
	if request.URL.Scheme != s.base.Scheme || hostAndPort(request.URL) != hostAndPort(&s.base) {
		request.Header.Del("Authorization")
	}
	return nil
}

func hostAndPort(u *url.URL) string {
	if u.Scheme == "https" {
		return strings.TrimSuffix(u.Host, ":443")
	}
	return strings.TrimSuffix(u.Host, ":80")
}

// guard limits where a registry can send the provider.
type guard struct {
	next      http.RoundTripper
	plainHTTP bool
}

func (g guard) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" && !g.plainHTTP {
		return nil, errPlainHTTP
	}
	if host := request.URL.Hostname(); isLinkLocal(host) {
		return nil, fmt.Errorf("%s is a link-local address", host)
	}
	return g.next.RoundTrip(request)
}

// ec2Services is what EC2 has in place of link-local addresses on IPv6.
var ec2Services = netip.MustParsePrefix("fd00:ec2::/32")

// isLinkLocal picks out the addresses at which clouds serve a machine's credentials.
func isLinkLocal(host string) bool {
	addr, _ := netip.ParseAddr(host)
	return addr.IsLinkLocalUnicast() || ec2Services.Contains(addr.WithZone(""))
}
