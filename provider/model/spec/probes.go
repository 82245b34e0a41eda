package spec

import (
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	watchdogHealthPath = "/_/health"
	maxProbeThreshold  = 1000
)

// probePath matches the characters that a URL's path and query may hold unescaped.
var probePath = regexp.MustCompile(`^/[\w.~!$&'()*+,;=:@%/?-]*$`)

func readProbes(s *settings) Probes {
	health := orchestrators.Probe{Path: watchdogHealthPath, Period: 5 * time.Second, Timeout: 3 * time.Second, FailureThreshold: 3, SuccessThreshold: 1}
	readProbe(s, healthKeys, &health)

	// Two failures a second apart take a replica out of rotation within 3 s.
	ready := orchestrators.Probe{Path: health.Path, Period: time.Second, Timeout: 900 * time.Millisecond, FailureThreshold: 2, SuccessThreshold: 1}
	pathGiven := readProbe(s, readyKeys, &ready)
	read(s, &ready.SuccessThreshold, wholeNumber(1, maxProbeThreshold), readyKeys+"successThreshold")

	return Probes{Health: health, Ready: ready, ReadyPathGiven: pathGiven || health.Path != watchdogHealthPath}
}

func readProbe(s *settings, family string, probe *orchestrators.Probe) (pathGiven bool) {
	interval := durationWithin(100*time.Millisecond, time.Hour)
	read(s, &probe.InitialDelay, durationWithin(0, time.Hour), family+"initialDelaySeconds", family+"initialDelay")
	read(s, &probe.Period, interval, family+"periodSeconds")
	read(s, &probe.Timeout, interval, family+"timeoutSeconds")
	read(s, &probe.FailureThreshold, wholeNumber(1, maxProbeThreshold), family+"failureThreshold")
	return read(s, &probe.Path, parseProbePath, family+"path")
}

func parseProbePath(text string) (string, error) {
	trimmed := strings.TrimSpace(text)
	path := "/" + strings.TrimPrefix(trimmed, "/")
	_, err := url.ParseRequestURI(path)
	if trimmed == "" || err != nil || !probePath.MatchString(path) || strings.Contains(path, "//") {
		return "", orchestrators.Invalid("%.80q is not a path: write it like /_/ready, with no host, and percent-encode any other characters", text)
	}
	return path, nil
}
