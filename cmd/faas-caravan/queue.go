package main

import (
	"context"

	"github.com/faas-caravan/faas-caravan/provider/model/credential"
	"github.com/faas-caravan/faas-caravan/queue"
)

type queueCommand struct {
	QueueDir     string   `env:"queue_dir" group:"Queue" default:"/var/lib/faas-caravan" help:"The directory of the store."`
	QueueMaxDisk memory   `env:"queue_max_disk" group:"Queue" placeholder:"SIZE" help:"The most that the store may hold. By default three quarters of the free space."`
	QueueBind    address  `env:"queue_bind" group:"Queue" placeholder:"IP" help:"The address to listen on. By default every one."`
	QueuePort    port     `env:"queue_port" group:"Queue" default:"4222" help:"The port for providers."`
	QueuePeers   []string `env:"queue_peers" group:"Queue" placeholder:"HOST:PORT" help:"For three replicas: where each listens for the other two, in the same order on all."`
	QueueMember  count    `env:"queue_member" group:"Queue" default:"1" help:"This one's place in queue_peers."`

	metricsSetting
	loginSettings
	logSettings
}

func (*queueCommand) Help() string {
	return "It is a NATS JetStream server that syncs every write. Providers reach it at their queue_url, and need the same login.\n\n" +
		"Example:\n\n\tfaas-caravan queue --queue-dir /srv/queue --secret-mount-path /etc/openfaas"
}

func (q *queueCommand) Run(ctx context.Context) error {
	config := queue.Config{
		Port: int(q.QueuePort), Dir: q.QueueDir, MaxDisk: int64(q.QueueMaxDisk),
		Peers: q.QueuePeers, Replica: int(q.QueueMember), Logger: q.logger(),
	}
	if q.QueueBind.IsValid() {
		config.Host = q.QueueBind.String()
	}
	login, err := q.credentials()
	if err != nil {
		return err
	}
	if login != nil {
		config.Token = credential.ForQueue(login.User, login.Password)
	}
	if _, err := limitMemory(); err != nil {
		return err
	}
	return queue.Run(ctx, config, int(q.MetricsPort))
}
