package main

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"strings"
)

// The Makefile sets these with -ldflags.
var release, commit string

type version struct{}

func (version) Help() string { return "Example:\n\n\tfaas-caravan version" }

func (version) Run() error {
	built := buildVersion()
	_, err := fmt.Printf("faas-caravan %s (commit %s)\n", built.release, built.commit)
	return err
}

type build struct{ release, commit string }

// buildVersion falls back on what the go command recorded, as for go install.
func buildVersion() build {
	var recorded build
	if info, ok := debug.ReadBuildInfo(); ok {
		recorded.release = strings.TrimPrefix(info.Main.Version, "(devel)")
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				recorded.commit = setting.Value
			}
		}
	}
	return build{release: cmp.Or(release, recorded.release, "dev"), commit: cmp.Or(commit, recorded.commit, "unknown")}
}
