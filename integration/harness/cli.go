package harness

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

// Exit is how a run of the binary ended.
type Exit struct {
	Code           int
	Stdout, Stderr string
}

// Command prepares a run of the binary as an operator would make it: logged in to
// this client's address as faas-cli does it, and with the variables that reach the
// orchestrator. Nothing else of this process's environment is passed on.
func (c *Client) Command(t T, args ...string) *exec.Cmd {
	t.Helper()
	home, err := os.MkdirTemp("", "operator")
	must.OK(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(func() {
		cancel()
		must.OK(t, os.RemoveAll(home))
	})
	login := fmt.Sprintf("auths:\n- gateway: %s\n  auth: basic\n  token: %s\n",
		c.URL, base64.StdEncoding.EncodeToString([]byte(User+":"+c.cluster.Password)))
	must.OK(t, os.Mkdir(filepath.Join(home, ".openfaas"), 0o700))
	must.OK(t, os.WriteFile(filepath.Join(home, ".openfaas", "config.yml"), []byte(login), 0o600))

	command := exec.CommandContext(ctx, c.cluster.Binary, args...)
	command.Dir = home
	command.Env = []string{"HOME=" + home, "OPENFAAS_URL=" + c.URL, "DOCKER_HOST=" + c.cluster.Main.EngineURL}
	if c.cluster.Orchestrator == Nomad {
		command.Env = append(command.Env, passOn("NOMAD_ADDR", "NOMAD_TOKEN", "NOMAD_NAMESPACE")...)
	}
	return command
}

// Run runs a Command to its end.
func Run(t T, command *exec.Cmd) Exit {
	t.Helper()
	var stdout, stderr strings.Builder
	command.Stdout, command.Stderr = &stdout, &stderr
	var exited *exec.ExitError
	if err := command.Run(); err != nil && (!errors.As(err, &exited) || !exited.Exited()) {
		t.Fatalf("%s: %v\n%s%s", command, err, &stdout, &stderr)
	}
	return Exit{Code: command.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}
