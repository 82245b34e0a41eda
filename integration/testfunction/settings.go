package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"time"
)

// settings come from the environment variable named beside each.
type settings struct {
	// As in of-watchdog.
	port         string        // port
	writeTimeout time.Duration // write_timeout: how long calls may drain
	linger       time.Duration // healthcheck_interval: how long it accepts calls after SIGTERM
	maxInflight  int           // max_inflight
	upstream     *url.URL      // upstream_url or http_upstream_url, with mode=http

	// Switches for tests.
	version       string        // version: returned in every reply
	listenDelay   time.Duration // listen_delay
	childDelay    time.Duration // child_delay: in HTTP mode, how late the child listens
	childLoopback bool          // child_loopback=true: the child listens on 127.0.0.1 only
	exitCode      int           // exit_code, or what the file exit_code_file holds: exit with it at start
	exitAfter     time.Duration // exit_after: exit with code 4 this long after the start
	failPercent   int           // fail_percent, or fail_percent_file: the share of calls to /flaky that get 500
	breakReplies  bool          // break_replies=true: those get a reply that breaks off instead
	exitOnSigterm bool          // exit_on_sigterm=true: no linger and no drain
	allocateMB    int           // allocate_mb: memory to fill at start
	neverReady    bool          // never_ready=true: listen, but fail every check
}

func readSettings() (settings, error) {
	env := values{get: os.Getenv}
	writeTimeout := env.duration("write_timeout", 30*time.Second)
	config := settings{
		port:          cmp.Or(env.get("port"), "8080"),
		writeTimeout:  writeTimeout,
		linger:        env.duration("healthcheck_interval", writeTimeout),
		maxInflight:   env.number("max_inflight", 0),
		version:       env.get("version"),
		listenDelay:   env.duration("listen_delay", 0),
		childDelay:    env.duration("child_delay", 0),
		childLoopback: env.get("child_loopback") == "true",
		exitCode:      env.numberOrFile("exit_code"),
		exitAfter:     env.duration("exit_after", 0),
		failPercent:   env.numberOrFile("fail_percent"),
		breakReplies:  env.get("break_replies") == "true",
		exitOnSigterm: env.get("exit_on_sigterm") == "true",
		allocateMB:    env.number("allocate_mb", 0),
		neverReady:    env.get("never_ready") == "true",
	}
	if env.get("mode") == "http" {
		upstream, err := url.Parse(cmp.Or(env.get("http_upstream_url"), env.get("upstream_url")))
		if err != nil || upstream.Port() == "" {
			return settings{}, errors.New("mode=http needs an upstream_url with a port")
		}
		config.upstream = upstream
	}
	return config, env.err
}

// values parses environment variables or query parameters, and collects what is wrong with them.
type values struct {
	get func(name string) string
	err error
}

func (v *values) number(name string, fallback int) int {
	if v.get(name) == "" {
		return fallback
	}
	number, err := strconv.Atoi(v.get(name))
	v.note(name, err)
	return number
}

// numberOrFile prefers what the file that NAME_file names holds.
func (v *values) numberOrFile(name string) int {
	path := v.get(name + "_file")
	if path == "" {
		return v.number(name, 0)
	}
	content, readErr := os.ReadFile(path)
	number, err := strconv.Atoi(string(content))
	v.note(name+"_file", errors.Join(readErr, err))
	return number
}

// duration reads a Go duration or a number of seconds.
func (v *values) duration(name string, fallback time.Duration) time.Duration {
	if v.get(name) == "" {
		return fallback
	}
	if seconds, err := strconv.Atoi(v.get(name)); err == nil {
		return time.Duration(seconds) * time.Second
	}
	duration, err := time.ParseDuration(v.get(name))
	v.note(name, err)
	return duration
}

func (v *values) note(name string, err error) {
	if err != nil {
		v.err = errors.Join(v.err, fmt.Errorf("%s: %w", name, err))
	}
}
