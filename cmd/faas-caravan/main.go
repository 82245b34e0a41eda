// Command faas-caravan is the OpenFaaS provider for Docker Swarm and HashiCorp Nomad.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
	_ "golang.org/x/crypto/x509roots/fallback" // a scratch image has no CA roots

	"github.com/faas-caravan/faas-caravan/cmd/faas-caravan/layout"
	"github.com/faas-caravan/faas-caravan/cmd/faas-caravan/remote"
)

type commands struct {
	Serve   serve          `cmd:"" default:"withargs" help:"Run the provider. This is what happens with no command."`
	Queue   queueCommand   `cmd:"" help:"Run the queue that holds async calls."`
	Relay   relayCommand   `cmd:"" help:"Nomad: pass the calls of one client's functions on to the providers."`
	Agent   agentCommand   `cmd:"" help:"On a Swarm node, tell providers what its replicas use."`
	Builder builderCommand `cmd:"" help:"Run the service that builds functions from source."`
	Status  remote.Status  `cmd:"" help:"Show functions, or one function's replicas."`
	Events  remote.Events  `cmd:"" help:"Show what has happened to functions."`
	Logs    remote.Logs    `cmd:"" help:"Print what a function, or one of its revisions, has printed."`
	Rollout remote.Rollout `cmd:"" help:"Wait for, list, promote, abort or undo a function's rollouts."`
	Async   remote.Async   `cmd:"" help:"List, show, retry or cancel async calls."`
	Token   remote.Token   `cmd:"" help:"Create, list or revoke tokens."`
	Doctor  doctor         `cmd:"" help:"Check that a cluster can run functions."`
	Health  health         `cmd:"" help:"Exit 0 if the provider or queue on this machine is ready."`
	Version version        `cmd:"" help:"Print the release and commit."`
}

func newParser(target *commands) *kong.Kong {
	return kong.Must(target,
		kong.Name("faas-caravan"),
		kong.Description("The OpenFaaS provider for Docker Swarm and HashiCorp Nomad.\n\nExample:\n\n\tfaas-caravan --orchestrator swarm --secret-mount-path /etc/openfaas"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
	)
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, layout.For(os.Stderr, "faas-caravan: "+err.Error()))
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	defer stop()

	command, err := newParser(new(commands)).Parse(os.Args[1:])
	if err != nil {
		return err
	}
	command.BindTo(ctx, (*context.Context)(nil))
	return command.Run()
}
