package provider

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/logs"
	"github.com/faas-caravan/faas-caravan/provider/control"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

const (
	connectTimeout = 5 * time.Second
	loadTimeout    = time.Minute
)

// start returns nothing if ctx ends before the cluster has been read.
func (p *Provider) start(ctx context.Context, run func(*control.Control)) (*parts, error) {
	config := p.config
	var cluster orchestrators.Cluster
	err := p.keepTrying(ctx, connectTimeout, func(ctx context.Context) (err error) {
		cluster, err = config.Driver.Connect(ctx)
		return err
	})
	if err != nil || ctx.Err() != nil {
		return nil, err
	}
	for _, notice := range cluster.Notices {
		config.Logger.Warn(notice)
	}
	address, err := advertised(config.AdvertiseAddress, cluster.Neighbour)
	if err != nil {
		return nil, err
	}

	c := control.New(control.Config{
		Driver: config.Driver, Cluster: cluster, Images: config.Images,
		CallLimit: config.Server.WriteTimeout, HoldTimeout: config.HoldTimeout, HoldLimit: config.HoldLimit,
		Network: config.Network, Dial: p.dial, PeerAddr: netip.AddrPortFrom(address, uint16(config.MetricsPort)),
		PeerTransport: &http.Transport{
			IdleConnTimeout: sideIdleTimeout / 2,
			DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) {
				return p.dial(ctx, netip.MustParseAddrPort(addr))
			},
		},
		RolloutEnded: config.Metrics.RolloutEnded, Logger: config.Logger,
	})
	run(c)
	if err := p.keepTrying(ctx, loadTimeout, c.Load); err != nil || ctx.Err() != nil {
		return nil, err
	}
	config.Metrics.Follow(c.Proxy, c.All)
	s := &parts{control: c, logs: logs.New(config.Driver, c, config.Logger)}
	s.api = api.New(api.Config{
		Control: c, Logs: s.logs, Credentials: config.Credentials, Standalone: config.Standalone,
		Orchestrator: cluster.Orchestrator, Release: config.Release, Commit: config.Commit, Ready: p.ready, Logger: config.Logger,
	})
	return s, nil
}

func (p *Provider) dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	return p.config.Network.Dial(ctx, addr)
}

// keepTrying returns an error only if trying again cannot help.
func (p *Provider) keepTrying(ctx context.Context, limit time.Duration, attempt func(context.Context) error) error {
	for retry := pace.NewRetry(); ctx.Err() == nil; pace.Sleep(ctx, retry.NextBackOff()) {
		attemptCtx, cancel := context.WithTimeout(ctx, limit)
		err := attempt(attemptCtx)
		cancel()
		if err == nil || errors.Is(err, orchestrators.ErrInvalid) {
			return err
		}
		if previous := p.unready.Swap(&err); (*previous).Error() != err.Error() && ctx.Err() == nil {
			p.config.Logger.Warn("not ready; will keep trying", "error", err)
		}
	}
	return nil
}

// advertised returns the address that other providers can reach. Connecting a UDP socket sends nothing.
func advertised(setting, neighbour netip.Addr) (netip.Addr, error) {
	if setting.IsValid() {
		return setting, nil
	}
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(neighbour, 1)))
	if err != nil {
		return netip.Addr{}, fmt.Errorf("there is no route to the replicas' network (%w): run the provider on that network", err)
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), nil
}
