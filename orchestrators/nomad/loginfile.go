package nomad

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"
)

const (
	loginItem         = "registry_login"
	loginPollInterval = 5 * time.Second
)

// loginFile is a config.json that the provider keeps equal to an item of its own job's variable.
// A template could too, but from Nomad 2.0.3 one that is watched kills its task in a long outage of the servers.
type loginFile struct{ path, variable string }

// loginFileFromEnv returns nil unless the provider's job asks for one.
func loginFileFromEnv() *loginFile {
	path := os.Getenv("NOMAD_REGISTRY_LOGIN_FILE")
	if path == "" {
		return nil
	}
	return &loginFile{path: path, variable: jobVariables + os.Getenv("NOMAD_JOB_ID")}
}

// followLogin refreshes the file until ctx ends. After a failure the file stays as it was:
// Connect has reported a lasting one, and the watch beside this reports an outage.
func (d *Driver) followLogin(ctx context.Context) error {
	for ticks := time.Tick(loginPollInterval); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
			_ = d.refreshLogin(ctx)
		}
	}
}

func (d *Driver) refreshLogin(ctx context.Context) error {
	variable, err := readVariable(ctx, d.reads, d.login.variable)
	if err != nil {
		return err
	}
	content := strings.TrimSpace(variable.Items[loginItem])
	if content == "" {
		content = "{}"
	}
	if err := d.login.write(content); err != nil {
		return fmt.Errorf("cannot write the registry logins: %w", err)
	}
	return nil
}

// write replaces the file in one step, so that no reader sees a part of it.
func (f *loginFile) write(content string) error {
	if old, err := os.ReadFile(f.path); err == nil && string(old) == content {
		return nil
	}
	if err := os.WriteFile(f.path+".new", []byte(content), 0o600); err != nil {
		return err
	}
	return os.Rename(f.path+".new", f.path)
}
