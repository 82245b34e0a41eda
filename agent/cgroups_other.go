//go:build !linux

package agent

import "errors"

func openCgroups(string) (cgroups, error) {
	return nil, errors.New("the agent reads cgroups, so it runs only on Linux")
}
