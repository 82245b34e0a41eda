package main

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/faas-caravan/faas-caravan/relay"
)

type relayCommand struct {
	RelayListen endpoint   `env:"relay_listen" group:"Relay" required:"" placeholder:"IP:PORT" help:"Where functions reach it."`
	RelayTo     []hostPort `env:"relay_to" group:"Relay" required:"" placeholder:"HOST:PORT" help:"The inner_port of each provider."`

	logSettings
}

type endpoint struct{ netip.AddrPort }

func (e *endpoint) UnmarshalText(text []byte) (err error) {
	if e.AddrPort, err = netip.ParseAddrPort(strings.TrimSpace(string(text))); err != nil {
		return fmt.Errorf("%q is not an IP address with a port: write it like 10.0.0.5:8081", text)
	}
	return nil
}

type hostPort string

func (h *hostPort) UnmarshalText(text []byte) error {
	*h = hostPort(strings.TrimSpace(string(text)))
	host, number, err := net.SplitHostPort(string(*h))
	if err != nil || host == "" || new(port).UnmarshalText([]byte(number)) != nil {
		return fmt.Errorf("%q is not a host with a port: write it like 10.0.0.5:8081", text)
	}
	return nil
}

func (*relayCommand) Help() string {
	return "On Nomad without the gateway, it is what the functions of one client reach as http://gateway:8080.\n\n" +
		"Example:\n\n\tfaas-caravan relay --relay-listen 172.17.0.1:8080 --relay-to 10.0.0.1:8081,10.0.0.2:8081"
}

func (r *relayCommand) Run(ctx context.Context) error {
	var providers []string
	for _, provider := range r.RelayTo {
		providers = append(providers, string(provider))
	}
	listener, err := relay.Listen(ctx, r.RelayListen.AddrPort)
	if err != nil {
		return fmt.Errorf("relay_listen: %w: stop the gateway, or whatever else has that port", err)
	}
	logger := r.logger()
	logger.Info("relaying", "from", r.RelayListen.String(), "to", providers)
	relay.New(providers, logger).Serve(ctx, listener)
	return nil
}
