package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider"
	"github.com/faas-caravan/faas-caravan/provider/cluster/images"
	"github.com/faas-caravan/faas-caravan/provider/serve/metrics"
	"github.com/faas-caravan/faas-caravan/provider/serve/server"
)

type metricsSetting struct {
	MetricsPort port `env:"metrics_port" group:"Serving" default:"9102" help:"The port for /metrics, /healthz and other providers."`
}

type serve struct {
	clusterSettings

	Port        port         `env:"port" group:"Serving" default:"8080" help:"The port for the API and calls."`
	InnerPort   optionalPort `env:"inner_port" group:"Serving" placeholder:"PORT" help:"A second port, for functions. It is always plain HTTP. With tls_cert_file it serves only calls and /healthz."`
	ConsolePort optionalPort `env:"console_port" group:"Serving" placeholder:"PORT" help:"Serve the web console on this port, with TLS if the API has it."`
	metricsSetting
	ReusePort        toggle  `env:"reuse_port" group:"Serving" help:"Share the port with a successor, and open it only once ready."`
	AdvertiseAddress address `env:"advertise_address" group:"Serving" placeholder:"IP" help:"Where other providers reach this one. By default its address toward the replicas."`
	TLSCertFile      string  `env:"tls_cert_file" group:"Serving" placeholder:"FILE" help:"Serve the port with TLS, with this certificate."`
	TLSKeyFile       string  `env:"tls_key_file" group:"Serving" placeholder:"FILE" help:"The certificate's key."`
	loginSettings
	Standalone toggle `env:"standalone" group:"Serving" help:"Answer faas-cli as the gateway would, for use without one."`
	Schedules  toggle `env:"schedules" group:"Serving" default:"true" help:"Run functions on their schedules. Turn it off if the cron connector does."`

	ReadTimeout     duration `env:"read_timeout" group:"Limits" default:"5m" help:"The time to read a request's body."`
	WriteTimeout    duration `env:"write_timeout" group:"Limits" default:"5m" help:"The time for a call, and for a drain, unless the function sets its own."`
	HoldTimeout     duration `env:"hold_timeout" group:"Limits" default:"60s" help:"The time that a call waits for a replica."`
	HoldLimit       count    `env:"hold_limit" group:"Limits" default:"1000" help:"How many calls may wait for one function."`
	ShutdownTimeout duration `env:"shutdown_timeout" group:"Limits" placeholder:"TIME" help:"The time to finish calls after SIGTERM. By default hold_timeout plus write_timeout."`

	publicSettings
	asyncSettings
	logSettings
}

func (*serve) Help() string {
	return "Each flag can also be set by the environment variable after it.\n\nExample:\n\n\torchestrator=nomad NOMAD_ADDR=http://127.0.0.1:4646 faas-caravan --secret-mount-path /etc/openfaas"
}

func (s *serve) Run(ctx context.Context) error {
	logger := s.logger()
	registry := metrics.New()
	driver, err := s.driver(registry.OrchestratorAnswered)
	if err != nil {
		return err
	}
	credentials, err := s.credentials()
	if err != nil {
		return err
	}
	for setting, number := range map[string]optionalPort{
		"port": optionalPort(s.Port), "inner_port": s.InnerPort, "console_port": s.ConsolePort, "public_port": s.PublicPort, "public_tls_port": s.PublicTLSPort,
	} {
		if port(number) == s.MetricsPort {
			return fmt.Errorf("%s and metrics_port are both %d: change one", setting, number)
		}
	}
	public, err := s.public(credentials, logger)
	if err != nil {
		return err
	}
	memory, err := limitMemory()
	if err != nil {
		return err
	}
	queue, err := s.async(s.installation(), credentials)
	if err != nil {
		return err
	}
	console, err := s.console()
	if err != nil {
		return err
	}
	built := buildVersion()
	p, err := provider.New(provider.Config{
		Driver: driver, Metrics: registry, Logger: logger,
		Server: server.Config{
			Port: int(s.Port), InnerPort: int(s.InnerPort), ReusePort: bool(s.ReusePort), TLSCertFile: s.TLSCertFile, TLSKeyFile: s.TLSKeyFile,
			ReadTimeout: time.Duration(s.ReadTimeout), WriteTimeout: time.Duration(s.WriteTimeout), Memory: memory, Logger: logger,
		},
		Public: public, Console: console, MetricsPort: int(s.MetricsPort), AdvertiseAddress: s.AdvertiseAddress.Addr,
		Credentials: credentials, Standalone: bool(s.Standalone), Release: built.release, Commit: built.commit,
		Async: queue, SchedulesOff: !bool(s.Schedules),
		Images: images.New(s.images()), NodesOwnLogins: !bool(s.SendRegistryCredentials), ProfilesFile: s.ProfilesFile,
		HoldTimeout: time.Duration(s.HoldTimeout), HoldLimit: int(s.HoldLimit),
		ShutdownTimeout: time.Duration(cmp.Or(s.ShutdownTimeout, s.HoldTimeout+s.WriteTimeout)),
	})
	if err != nil {
		return err
	}
	return p.Run(ctx)
}

// console gives the doctor the provider's settings, and a driver of its own, as the command has.
func (s *serve) console() (provider.Console, error) {
	if s.ConsolePort == 0 {
		return provider.Console{}, nil
	}
	d := &doctor{clusterSettings: s.clusterSettings, queueDoctor: queueDoctor{QueueURL: s.QueueURL, Port: s.Port, TLSCertFile: s.TLSCertFile, loginSettings: s.loginSettings}}
	driver, err := d.driver(nil)
	return provider.Console{Port: int(s.ConsolePort), Examine: func(ctx context.Context) []orchestrators.Finding { return d.findings(ctx, driver) }}, err
}
