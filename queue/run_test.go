package queue_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/faas-caravan/faas-caravan/queue"
)

// freePorts are below those that the kernel gives to connections, which could take one before its server does.
var freePorts = struct {
	sync.Mutex
	next int
}{next: 20000 + os.Getpid()%100*100}

func freePort() int {
	freePorts.Lock()
	defer freePorts.Unlock()
	for {
		freePorts.next++
		if listener, err := net.Listen("tcp", ":"+strconv.Itoa(freePorts.next)); err == nil {
			listener.Close()
			return freePorts.next
		}
	}
}

func newConfig(t *testing.T) queue.Config {
	logger := hclog.New(&hclog.LoggerOptions{Output: t.Output()})
	return queue.Config{Host: "127.0.0.1", Port: freePort(), Dir: t.TempDir(), Token: token, Logger: logger}
}

func threeConfigs(t *testing.T) []queue.Config {
	configs := []queue.Config{newConfig(t), newConfig(t), newConfig(t)}
	peers := []string{loopback(freePort()), loopback(freePort()), loopback(freePort())}
	for i := range configs {
		configs[i].Peers, configs[i].Replica = peers, i+1
	}
	return configs
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// run waits until the queue is healthy.
func run(t *testing.T, config queue.Config) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	healthPort, ended := freePort(), make(chan error, 1)
	go func() { ended <- queue.Run(ctx, config, healthPort) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	eventually(t, func(context.Context) error {
		reply, err := http.Get("http://" + loopback(healthPort) + "/healthz")
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		if reply.StatusCode != http.StatusOK {
			return fmt.Errorf("/healthz answers %s", reply.Status)
		}
		return nil
	})
	return stop
}

func eventually(t *testing.T, try func(context.Context) error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		err := try(ctx)
		cancel()
		if err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func dial(config queue.Config) error {
	conn, err := nats.Connect(loopback(config.Port), nats.Token(token))
	if err == nil {
		conn.Close()
	}
	return err
}

func waitOpen(t *testing.T, configs ...queue.Config) {
	t.Helper()
	for _, config := range configs {
		eventually(t, func(context.Context) error { return dial(config) })
	}
}

func wantRefused(t *testing.T, config queue.Config, text string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := queue.Run(ctx, config, freePort()); err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q in it", err, text)
	}
}

func TestOneBecomesThreeAndLosesOneWithItsMessages(t *testing.T) {
	t.Parallel()
	configs := threeConfigs(t)
	single := configs[0]
	single.Peers = nil
	stop := run(t, single)
	js := connect(t, loopback(single.Port))
	stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "calls", Retention: jetstream.WorkQueuePolicy})
	check(t, err)
	_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "empty"})
	check(t, err)
	const sent = 40
	for range sent {
		body := make([]byte, 400<<10) // in all, more than a backup's window
		_, _ = rand.Read(body)
		_, err = js.Publish(t.Context(), "calls", body)
		check(t, err)
	}
	consumer, err := stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "worker"})
	check(t, err)
	done, err := consumer.Next()
	check(t, err)
	check(t, done.DoubleAck(t.Context()))
	wantRefused(t, single, "another queue is using")
	stop()

	misplaced := configs[0]
	misplaced.Replica = 2
	wantRefused(t, misplaced, "set queue_member=1")

	// Two have a quorum, but let no provider make streams of its own.
	run(t, configs[1])
	run(t, configs[2])
	time.Sleep(2 * time.Second)
	if dial(configs[1]) == nil {
		t.Fatal("replica 2 opened before replica 1 had come")
	}
	stop = run(t, configs[0])
	waitOpen(t, configs...)
	stop()
	wantRefused(t, single, "set queue_peers again")

	js = connect(t, loopback(configs[1].Port))
	eventually(t, func(ctx context.Context) (err error) {
		consumer, err = js.Consumer(ctx, "calls", "worker")
		return err
	})
	eventually(t, func(ctx context.Context) error {
		info, err := consumer.Info(ctx)
		if err == nil && (info.NumPending != sent-1 || info.AckFloor.Stream != 1) {
			return fmt.Errorf("the consumer is %+v", info)
		}
		return err
	})
	eventually(t, func(ctx context.Context) error {
		_, err := js.Publish(ctx, "empty", nil)
		return err
	})

	// With a new disk it is filled again.
	configs[0].Dir = t.TempDir()
	run(t, configs[0])
	waitOpen(t, configs[0])
	eventually(t, func(ctx context.Context) error {
		info, err := js.Stream(ctx, "calls")
		if err != nil {
			return err
		}
		for _, peer := range info.CachedInfo().Cluster.Replicas {
			if !peer.Current {
				return fmt.Errorf("%+v is behind", peer)
			}
		}
		return nil
	})
}

func TestReplicaWithAnotherTokenCannotJoin(t *testing.T) {
	t.Parallel()
	configs := threeConfigs(t)
	configs[2].Token = "wrong"
	stop := run(t, configs[2])
	run(t, configs[0])
	run(t, configs[1])
	time.Sleep(3 * time.Second)
	if dial(configs[0]) == nil {
		t.Fatal("the queue opened with a replica that lacks its token")
	}
	stop()
	configs[2].Token = token
	run(t, configs[2])
	waitOpen(t, configs...)
}

func TestTheStoreIsBounded(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	config.MaxDisk = 4 << 20
	run(t, config)
	js := connect(t, loopback(config.Port))
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "calls"})
	check(t, err)
	for range 5 {
		_, err = js.Publish(t.Context(), "calls", make([]byte, 1<<20))
	}
	if err == nil {
		t.Error("5 MiB fitted into 4")
	}
}

func TestWrongSettingsAreNamed(t *testing.T) {
	t.Parallel()
	for text, peers := range map[string][]string{"name three": {"a:1", "b:2"}, `"b" in queue_peers`: {"a:1", "b", "c:3"}} {
		config := newConfig(t)
		config.Peers, config.Replica = peers, 1
		wantRefused(t, config, text)
	}
	config := newConfig(t)
	run(t, config)
	config.Dir = t.TempDir()
	wantRefused(t, config, "address already in use")
}
