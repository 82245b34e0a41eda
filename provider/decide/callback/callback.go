// Package callback decides where a callback may go. Its URL comes from an anonymous
// caller, and the provider may reach networks that the caller cannot.
package callback

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// The routes of our own functions.
const (
	SyncRoute  = "/function/"
	AsyncRoute = "/async-function/"
)

const maxURLLength = 4096

// ErrNotAllowed is the error for an address that is not public or is this machine's, and that the rule does not add.
var ErrNotAllowed = errors.New("it is private or the provider's own, and callback_allow does not list it")

// Rule allows our own functions, public addresses, and what the operator has added. Its zero value adds nothing.
type Rule struct {
	ranges []netip.Prefix
	// hosts are names. One that starts with a dot stands for every name that ends so.
	hosts []string
	own   []netip.Prefix
}

// On returns the rule for a machine with these addresses. Even a public one reaches ports that a firewall hides from the caller.
func (r Rule) On(addresses []net.Addr) Rule {
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			r.own = append(r.own, netip.PrefixFrom(prefix.Addr(), prefix.Addr().BitLen()))
		}
	}
	return r
}

// hostName has a last label that starts with a letter, so that no resolver takes it for an address.
var hostName = regexp.MustCompile(`^([a-z0-9_]([a-z0-9_-]*[a-z0-9])?\.)*[a-z]([a-z0-9_-]*[a-z0-9])?$`)

// UnmarshalText reads ranges, addresses, names and *.DOMAIN, apart by commas or spaces.
func (r *Rule) UnmarshalText(text []byte) error {
	*r = Rule{}
	for entry := range strings.FieldsSeq(strings.ReplaceAll(string(text), ",", " ")) {
		name, wildcard := strings.CutPrefix(normalName(entry), "*.")
		if prefix, err := netip.ParsePrefix(entry); err == nil {
			r.ranges = append(r.ranges, prefix)
		} else if addr, err := netip.ParseAddr(entry); err == nil {
			r.ranges = append(r.ranges, netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen()))
		} else if !hostName.MatchString(name) {
			return fmt.Errorf("%q is no range, address or host: write it like 10.0.0.0/8, hooks.internal or *.example.com, with no port", entry)
		} else if wildcard {
			r.hosts = append(r.hosts, "."+name)
		} else {
			r.hosts = append(r.hosts, name)
		}
	}
	return nil
}

func normalName(host string) string { return strings.TrimSuffix(strings.ToLower(host), ".") }

// Target is where a callback goes.
type Target struct {
	URL *url.URL
	// Route is set if URL names one of our own functions, whatever its port.
	Route string
}

// Parse refuses a URL that is plainly not allowed. Any other host has to pass Check when it is dialled.
func (r Rule) Parse(text string) (Target, error) {
	to, err := url.Parse(text)
	if err != nil || len(text) > maxURLLength || to.Scheme != "http" && to.Scheme != "https" || to.Hostname() == "" {
		return Target{}, fmt.Errorf("it is not an http or https URL of at most %d bytes", maxURLLength)
	}
	host := normalName(to.Hostname())
	if host == "gateway" || host == "gateway.openfaas" {
		for _, route := range []string{SyncRoute, AsyncRoute} {
			if name, ok := strings.CutPrefix(to.EscapedPath(), route); ok && name != "" && !strings.Contains(to.RawQuery, " ") {
				return Target{URL: to, Route: route}, nil
			}
		}
		return Target{}, fmt.Errorf("at the gateway it may name only %sNAME or %sNAME", SyncRoute, AsyncRoute)
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		return Target{URL: to}, r.Check(host, addr)
	}
	if host == "localhost" || strings.HasSuffix(host, ".localhost") {
		return Target{URL: to}, r.Check(host, netip.AddrFrom4([4]byte{127, 0, 0, 1}))
	}
	return Target{URL: to}, nil
}

// Check returns an ErrNotAllowed unless the address, which the host has resolved to, may be dialled.
func (r Rule) Check(host string, addr netip.Addr) error {
	host, addr = normalName(host), addr.Unmap().WithZone("")
	named := func(entry string) bool { return entry == host || entry[0] == '.' && strings.HasSuffix(host, entry) }
	if public(addr) && !within(r.own, addr) || within(r.ranges, addr) || slices.ContainsFunc(r.hosts, named) {
		return nil
	}
	return fmt.Errorf("%s is refused: %w", addr, ErrNotAllowed)
}

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	// nat64 addresses lead to the IPv4 address that they end in.
	nat64 = netip.MustParsePrefix("64:ff9b::/96")
	// special are the ranges, beyond those that netip knows, that do not lead to a host on the internet.
	special = prefixes(
		"0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "198.18.0.0/15", "198.51.100.0/24",
		"203.0.113.0/24", "240.0.0.0/4", "2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20",
		"168.63.129.16/32", // Azure's services for the machine itself
	)
)

func public(addr netip.Addr) bool {
	if nat64.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	return addr.IsGlobalUnicast() && !addr.IsPrivate() && !within(special, addr) && (addr.Is4() || globalIPv6.Contains(addr))
}

func within(ranges []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
}

func prefixes(texts ...string) (parsed []netip.Prefix) {
	for _, text := range texts {
		parsed = append(parsed, netip.MustParsePrefix(text))
	}
	return parsed
}
