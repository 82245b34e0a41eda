package spec

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/net/idna"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	// DomainsKey gives a function hosts, or paths under hosts.
	DomainsKey = "com.openfaas.domains"

	maxDomains    = 32
	maxDomainPath = 255
)

var (
	schemePrefix = regexp.MustCompile(`(?i)^https?://`)
	portSuffix   = regexp.MustCompile(`:\d+$`)
	pathSegment  = regexp.MustCompile(`^[A-Za-z0-9._~@:+-]+$`)
	hostNames    = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.VerifyDNSLength(true), idna.CheckHyphens(false))
)

// Domain is a host, or a path under one.
type Domain struct {
	// Host is in lower-case ASCII, without a port or a final dot.
	Host string
	// Path is empty for the whole host. Otherwise it starts with a slash, and does not end with one.
	Path string
}

func (d Domain) String() string { return d.Host + d.Path }

// Domains returns those that the spec declares, sorted and without repeats.
// It can fail for a spec that was stored by a release which did not know the annotation.
func (s *Spec) Domains() ([]Domain, error) {
	given := newSettings(s.Sent)
	domains := readDomains(given)
	if given.err != nil {
		return nil, given.err
	}
	return domains, nil
}

func readDomains(s *settings) (domains []Domain) {
	// The parsed list is what must agree, where a label and an annotation both give one.
	read(s, new(string), func(text string) (canonical string, err error) {
		domains, err = parseDomains(text)
		for _, domain := range domains {
			canonical += domain.String() + ","
		}
		return canonical, err
	}, DomainsKey)
	return domains
}

func parseDomains(text string) ([]Domain, error) {
	var domains []Domain
	for entry := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }) {
		domain, err := parseDomain(entry)
		switch {
		case err != nil:
			return nil, orchestrators.Invalid("%.120q %w", entry, err)
		case slices.Contains(domains, domain):
		case len(domains) == maxDomains:
			return nil, orchestrators.Invalid("there are more than %d: divide them among functions", maxDomains)
		default:
			domains = append(domains, domain)
		}
	}
	slices.SortFunc(domains, func(a, b Domain) int { return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Path, b.Path)) })
	return domains, nil
}

func parseDomain(entry string) (Domain, error) {
	host, path, _ := strings.Cut(schemePrefix.ReplaceAllString(entry, ""), "/")
	host = strings.TrimSuffix(portSuffix.ReplaceAllString(host, ""), ".")
	if strings.Contains(host, "*") {
		return Domain{}, orchestrators.Invalid("is a wildcard: name each host")
	}
	ascii, err := hostNames.ToASCII(host)
	if _, err := netip.ParseAddr(strings.Trim(cmp.Or(ascii, host), "[]")); err == nil {
		return Domain{}, orchestrators.Invalid("is an address: give a host name")
	}
	if err != nil || strings.HasSuffix(ascii, ".") || strings.Contains("."+ascii, ".-") || strings.Contains(ascii+".", "-.") {
		return Domain{}, orchestrators.Invalid("does not start with a host name: write it like shop.example.com or example.com/api")
	}
	domain := Domain{Host: ascii}
	for segment := range strings.FieldsFuncSeq(strings.TrimSuffix("/"+path, "/*"), func(r rune) bool { return r == '/' }) {
		if domain.Path += "/" + segment; !pathSegment.MatchString(segment) || segment == "." || segment == ".." || len(domain.Path) > maxDomainPath {
			return Domain{}, orchestrators.Invalid("has a path that cannot be matched: use up to %d letters, digits and . _ ~ @ : + -, like example.com/api/v1", maxDomainPath)
		}
	}
	return domain, nil
}
