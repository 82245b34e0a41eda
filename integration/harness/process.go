package harness

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/pkg/stdcopy"
	"github.com/docker/go-connections/nat"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

const (
	processLabel = "faas-caravan-test.process"
	// firstFreePort is below the ports that Nomad and the kernel hand out.
	firstFreePort = 18000
	// nomadPorts keeps a run on Nomad off the ports that one on Swarm takes on this machine at the same time.
	nomadPorts = 1000
)

// Process is a container that a test started. It is removed
// when the test ends, and its log printed if the test failed.
type Process struct {
	node        *Node
	containerID string
}

// FreePort returns a port that no other test has on any node.
func (c *Cluster) FreePort() string { return strconv.Itoa(firstFreePort + int(c.portsTaken.Add(1))) }

// newProcess publishes each "NODEPORT:PORT", unless the container has the node's own network.
func (n *Node) newProcess(t T, config *container.Config, host *container.HostConfig, ports ...string) *Process {
	t.Helper()
	config.Labels = map[string]string{processLabel: t.Name()}
	config.Healthcheck = &container.HealthConfig{Test: []string{"NONE"}}
	if host.NetworkMode = cmp.Or(host.NetworkMode, n.cluster.platform.network()); !host.NetworkMode.IsHost() {
		var err error
		config.ExposedPorts, host.PortBindings, err = nat.ParsePortSpecs(ports)
		must.OK(t, err)
	}
	pulling, err := n.Engine.ImagePull(t.Context(), config.Image, image.PullOptions{})
	must.OK(t, err)
	_, err = io.Copy(io.Discard, pulling)
	must.OK(t, errors.Join(err, pulling.Close()))
	created, err := n.Engine.ContainerCreate(t.Context(), config, host, nil, nil, "")
	must.OK(t, err)
	p := &Process{node: n, containerID: created.ID}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("log of %s:\n%s", ports, p.Logs())
		}
		ctx, cancel := cleanupContext()
		defer cancel()
		must.OK(t, n.removeContainers(ctx, p.filter()))
	})
	return p
}

// NewProgram prepares a program that reaches the replicas as a provider does.
// WriteFile must put it in place before Launch.
func (c *Cluster) NewProgram(t T, command ...string) *Process {
	t.Helper()
	config := &container.Config{Image: c.providerImage, Entrypoint: command}
	return c.Main.newProcess(t, config, &container.HostConfig{Tmpfs: map[string]string{"/tmp": "mode=1777"}})
}

// WriteFile puts a file that anyone may read and run in the container, whether it is running or not.
func (p *Process) WriteFile(t T, path, content string) {
	t.Helper()
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	headerErr := files.WriteHeader(&tar.Header{Name: path[1:], Mode: 0o755, Size: int64(len(content)), ModTime: time.Now()})
	_, contentErr := io.WriteString(files, content)
	must.OK(t, errors.Join(headerErr, contentErr, files.Close()))
	must.OK(t, p.node.Engine.CopyToContainer(t.Context(), p.containerID, "/", &archive, container.CopyToContainerOptions{}))
}

// Launch starts the process, or starts it again, and returns at once.
func (p *Process) Launch(t T) {
	t.Helper()
	must.OK(t, p.node.Engine.ContainerStart(t.Context(), p.containerID, container.StartOptions{}))
}

// Inspect returns the container as its engine sees it.
func (p *Process) Inspect(t T) container.InspectResponse {
	t.Helper()
	inspected, err := p.node.Engine.ContainerInspect(t.Context(), p.containerID)
	must.OK(t, err)
	return inspected
}

// Address is the IP address at which other processes reach this one.
func (p *Process) Address(t T) string {
	t.Helper()
	inspected := p.Inspect(t)
	return cmp.Or(inspected.NetworkSettings.Networks[string(inspected.HostConfig.NetworkMode)].IPAddress, p.node.Address)
}

// Exec runs one more program in the container, and returns what it printed.
func (p *Process) Exec(t T, command ...string) string {
	t.Helper()
	engine := p.node.Engine
	created, err := engine.ContainerExecCreate(t.Context(), p.containerID, container.ExecOptions{Cmd: command, AttachStdout: true, AttachStderr: true})
	must.OK(t, err)
	attached, err := engine.ContainerExecAttach(t.Context(), created.ID, container.ExecAttachOptions{})
	must.OK(t, err)
	defer attached.Close()
	var output strings.Builder
	_, err = stdcopy.StdCopy(&output, &output, attached.Reader)
	must.OK(t, err)
	return output.String()
}

// Signal sends a signal such as "SIGTERM", "SIGSTOP" or "SIGCONT", and returns at once.
func (p *Process) Signal(t T, signal string) {
	t.Helper()
	must.OK(t, p.node.Engine.ContainerKill(t.Context(), p.containerID, signal))
}

// Wait returns the exit code once the process has stopped.
func (p *Process) Wait(t T) int {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), longestCall)
	defer cancel()
	exited, failed := p.node.Engine.ContainerWait(ctx, p.containerID, container.WaitConditionNotRunning)
	select {
	case exit := <-exited:
		return int(exit.StatusCode)
	case err := <-failed:
		t.Fatalf("wait for the process to exit: %v", err)
		return 0
	}
}

// Kill ends the process as kill -9 does.
func (p *Process) Kill(t T) {
	t.Helper()
	p.Signal(t, "SIGKILL")
	p.Wait(t)
}

// Stop sends SIGTERM and returns the exit code.
func (p *Process) Stop(t T) int {
	t.Helper()
	p.Signal(t, "SIGTERM")
	return p.Wait(t)
}

// Logs returns all that the process has printed.
func (p *Process) Logs() string {
	ctx, cancel := cleanupContext()
	defer cancel()
	return p.node.logs(ctx, p.filter())
}

// StartedAt returns when the process was last started.
func (p *Process) StartedAt(t T) (at time.Time) {
	t.Helper()
	must.OK(t, at.UnmarshalText([]byte(p.Inspect(t).State.StartedAt)))
	return at
}

// PrintedAt returns when the process last printed the text.
func (p *Process) PrintedAt(t T, text string) time.Time {
	t.Helper()
	return p.node.printedAt(t, p.containerID, text)
}

// waitUntilOK waits for a 200, and ends the test early if the process exits.
func (p *Process) waitUntilOK(t T, client *Client, address string) {
	t.Helper()
	Eventually(t, Patience, address, func() error {
		if state := p.Inspect(t).State; !state.Running {
			t.Fatalf("the process exited with code %d", state.ExitCode)
		}
		return client.checkOK(t, address)
	})
}

func (p *Process) filter() filters.Args { return filters.NewArgs(filters.Arg("id", p.containerID)) }

func (c *Cluster) removeProcesses(ctx context.Context) error {
	filter := filters.NewArgs(filters.Arg("label", processLabel))
	return errors.Join(c.Main.removeContainers(ctx, filter), c.Second.removeContainers(ctx, filter))
}

// Connect attaches the process to one more network.
func (p *Process) Connect(t T, network string) {
	t.Helper()
	must.OK(t, p.node.Engine.NetworkConnect(t.Context(), network, p.containerID, nil))
}
