//go:build !linux

package agent

import (
	"context"
	"errors"
)

var errNotLinux = errors.New("the agent reads cgroups, so it runs only on Linux")

func openCgroups(string) (cgroups, error) { return nil, errNotLinux }

func watchDirs(context.Context, []string) (<-chan struct{}, error) { return nil, errNotLinux }
