package spec

import (
	"cmp"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const defaultWatchdogPort = 8080

// WatchdogVariables are the environment variables that Spec.Watchdog reads.
var WatchdogVariables = []string{"port", "mode", "upstream_url", "http_upstream_url", "max_inflight", "write_timeout", "healthcheck_interval"}

// Watchdog reads the environment as strictly as the watchdog does, since what
// counts is the value that takes effect in the replica.
func (s *Spec) Watchdog(image Image) Watchdog {
	lookup := func(name string) (string, bool) {
		if value, ok := s.Sent.Env[name]; ok {
			return value, true
		}
		value, ok := image.Env[name]
		return value, ok
	}
	get := func(name string) string {
		value, _ := lookup(name)
		return value
	}

	w := Watchdog{
		Port:         cmp.Or(parsePort(get("port")), defaultWatchdogPort),
		WriteTimeout: watchdogDuration(get("write_timeout")),
	}
	w.MaxInflight, _ = strconv.Atoi(get("max_inflight"))
	w.MaxInflight = max(w.MaxInflight, 0)
	_, w.LingerSet = lookup("healthcheck_interval")

	upstream, ok := lookup("http_upstream_url")
	if !ok {
		upstream = get("upstream_url")
	}
	if port := localPort(upstream); get("mode") == "http" && port != w.Port {
		w.ChildPort = port
	}
	return w
}

// parsePort returns zero for anything but a port.
func parsePort(text string) uint16 {
	port, err := strconv.Atoi(text)
	if err != nil || port != int(uint16(port)) {
		return 0
	}
	return uint16(port)
}

// localPort returns the port of a URL that points into the replica itself, or zero.
func localPort(upstream string) uint16 {
	u, err := url.Parse(upstream)
	if err != nil || u.Host == "" {
		return 0
	}
	host := u.Hostname()
	addr, _ := netip.ParseAddr(host)
	if host != "" && !strings.EqualFold(host, "localhost") && !addr.IsLoopback() && !addr.IsUnspecified() {
		return 0
	}
	return parsePort(cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
}

func watchdogDuration(text string) time.Duration {
	if _, err := strconv.Atoi(text); err == nil {
		text += "s"
	}
	d, _ := time.ParseDuration(text)
	return max(d, 0)
}
