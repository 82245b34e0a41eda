package provider

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
)

const (
	connectTimeout = 5 * time.Second
	loadTimeout    = time.Minute
)

// connect returns a core that has read the cluster, or nothing if ctx ends first.
func (p *Provider) connect(ctx context.Context) (*core, orchestrators.Cluster, error) {
	var cluster orchestrators.Cluster
	var address netip.Addr
	err := p.keepTrying(ctx, connectTimeout, func(ctx context.Context) (err error) {
		if cluster, err = p.config.Driver.Connect(ctx); err == nil {
			address, err = ownAddress(p.config.AdvertiseAddress, cluster)
		}
		return err
	})
	if err != nil || ctx.Err() != nil {
		return nil, cluster, err
	}
	for _, notice := range cluster.Notices {
		p.config.Logger.Warn(notice)
	}

	dial := func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
		return p.config.Network.Dial(ctx, addr)
	}
	c := newCore(p.config, cluster, links{
		dial: dial, peerAddr: netip.AddrPortFrom(address, uint16(p.config.MetricsPort)),
		peers: &http.Transport{
			IdleConnTimeout: sideIdleTimeout / 2,
			DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) {
				return dial(ctx, netip.MustParseAddrPort(addr))
			},
		},
	}, p.server.Budget())
	if err := p.keepTrying(ctx, loadTimeout, c.load); err != nil || ctx.Err() != nil {
		return nil, cluster, err
	}
	return c, cluster, nil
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

// ownAddress returns where other providers reach this one. It fails if this one is not on the replicas' network.
func ownAddress(setting netip.Addr, cluster orchestrators.Cluster) (netip.Addr, error) {
	subnets := cluster.Network.Subnets
	if setting.IsValid() && len(subnets) == 0 {
		return setting, nil
	}
	// Connecting a UDP socket sends nothing.
	var own netip.Addr
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(cluster.Neighbour, 1)))
	if err == nil {
		defer conn.Close()
		own = conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
	}
	switch {
	case len(subnets) > 0 && !slices.ContainsFunc(subnets, func(subnet netip.Prefix) bool { return subnet.Contains(own) }):
		return own, fmt.Errorf("the provider is not on the functions' network %s: attach it, or correct the setting network", cluster.Network.Name)
	case err != nil:
		return own, fmt.Errorf("there is no route to the replicas' network (%w): run the provider on that network", err)
	case setting.IsValid():
		return setting, nil
	}
	return own, nil
}
