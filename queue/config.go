// Package queue runs the NATS JetStream server that holds async calls. It knows
// nothing of calls: the providers make the streams.
package queue

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats-server/v2/server"
)

const (
	// MaxPayload bounds a message with its headers. JetStream stores none larger.
	MaxPayload = 32 << 20
	// AnyPort asks for a free port.
	AnyPort = server.RANDOM_PORT

	replicas = 3
)

// Config is what a queue needs.
type Config struct {
	// Host is the address to listen on. Empty means all.
	Host string
	Port int
	// Dir holds the store.
	Dir string
	// Token is required of clients and of other replicas, unless it is empty.
	Token string
	// MaxDisk bounds the store, in bytes. Zero means three quarters of the free space.
	MaxDisk int64
	// Peers is empty, or where each of three replicas listens for the others, as HOST:PORT.
	Peers []string
	// Replica is this one's place in Peers, from 1.
	Replica int
	Logger  hclog.Logger
}

func (c Config) replicated() bool { return len(c.Peers) > 0 }

// The two kinds of store are kept apart, since a cluster deletes the streams that it did not make.
func (c Config) singleStore() string  { return filepath.Join(c.Dir, server.JetStreamStoreDir) }
func (c Config) replicaStore() string { return filepath.Join(c.Dir, "replica") }

func (c Config) options() (*server.Options, error) {
	options := &server.Options{
		Host: c.Host, Port: c.Port, Authorization: c.Token, NoSigs: true,
		MaxPayload: MaxPayload, MaxPending: 4 * MaxPayload,
		JetStream: true, StoreDir: c.Dir, DisableJetStreamBanner: true,
		JetStreamMaxStore: cmp.Or(c.MaxDisk, -1), JetStreamMaxMemory: 2 * MaxPayload,
		SyncAlways: true, // or a call could be lost for two minutes after its 202
	}
	if !c.replicated() {
		return options, nil
	}
	if len(c.Peers) != replicas || c.Replica < 1 || c.Replica > replicas {
		return nil, fmt.Errorf("queue_peers has %d entries and queue_member is %d: name three, and this one as 1, 2 or 3", len(c.Peers), c.Replica)
	}
	// A replica that has lost its disk comes back under its old name, and is filled again.
	options.ServerName = "queue-" + strconv.Itoa(c.Replica)
	options.StoreDir = c.replicaStore()
	options.Cluster = server.ClusterOpts{Name: "faas-caravan", Host: c.Host, NoAdvertise: true, PingInterval: 2 * time.Second, PoolSize: 1}
	options.ReconnectErrorReports = 60 // a line a minute about a replica that is down
	var login *url.Userinfo
	if c.Token != "" {
		options.Cluster.Username, options.Cluster.Password = "queue", c.Token
		login = url.UserPassword("queue", c.Token)
	}
	for i, peer := range c.Peers {
		peer = strings.TrimSpace(peer)
		_, portText, _ := net.SplitHostPort(peer)
		port, err := strconv.ParseUint(portText, 10, 16)
		if err != nil || port == 0 {
			return nil, fmt.Errorf("%q in queue_peers is not HOST:PORT: write it like 10.0.0.5:6222", peer)
		}
		if i+1 == c.Replica {
			options.Cluster.Port = int(port)
		}
		// Its own is listed too: NATS takes the size of a quorum from the number of routes.
		options.Routes = append(options.Routes, &url.URL{Scheme: "nats", User: login, Host: peer})
	}
	return options, nil
}
