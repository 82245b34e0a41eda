package main

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/openfaas/faas-provider/auth"

	"github.com/faas-caravan/faas-caravan/provider/async"
	"github.com/faas-caravan/faas-caravan/provider/async/storage"
	"github.com/faas-caravan/faas-caravan/provider/decide/callback"
	"github.com/faas-caravan/faas-caravan/provider/model/credential"
)

const (
	mostQueueReplicas = 5
	mostAsyncBody     = 30 << 20
	leastQueueBytes   = 1 << 20
)

type asyncSettings struct {
	QueueURL      string        `env:"queue_url" group:"Async calls" placeholder:"URL" help:"The queue, like nats://queue:4222, or several servers apart by commas. Without it there are no async calls."`
	QueueReplicas count         `env:"queue_replicas" group:"Async calls" default:"1" help:"How many of the queue's servers hold each call."`
	AsyncMaxBody  memory        `env:"async_max_body" group:"Async calls" default:"8Mi" help:"The largest body of an async call, and of a reply that goes to a callback."`
	AsyncMaxCalls count         `env:"async_max_calls" group:"Async calls" default:"1000000" help:"How many unfinished async calls one function may have."`
	AsyncMaxBytes memory        `env:"async_max_bytes" group:"Async calls" default:"1Gi" help:"The size of all unfinished async calls. Failed ones get as much again, and results a quarter."`
	KeepResults   duration      `env:"async_keep_results" name:"async-keep-results" group:"Async calls" default:"1h" help:"How long the result of an async call is kept."`
	KeepFailures  duration      `env:"async_keep_failures" name:"async-keep-failures" group:"Async calls" default:"168h" help:"How long a failed async call is kept."`
	CallbackAllow callback.Rule `env:"callback_allow" group:"Async calls" placeholder:"LIST" help:"Private ranges, addresses and hosts that callbacks may go to."`
}

func (s *asyncSettings) async(installation string, login *auth.BasicAuthCredentials) (async.Settings, error) {
	servers := strings.Fields(strings.ReplaceAll(s.QueueURL, ",", " "))
	for _, server := range servers {
		if !strings.Contains(server, "://") {
			server = "nats://" + server
		}
		// The value is not quoted, since it may hold a password.
		if parsed, err := url.Parse(server); err != nil || parsed.Hostname() == "" || strings.HasPrefix(parsed.Scheme, "http") {
			return async.Settings{}, errors.New("queue_url is not a NATS URL: write it like nats://queue:4222 or tls://USER:PASSWORD@HOST:4222, with the password percent-encoded")
		}
	}
	switch {
	case s.QueueReplicas > mostQueueReplicas:
		return async.Settings{}, fmt.Errorf("queue_replicas: use 1, 3 or %d", mostQueueReplicas)
	case s.AsyncMaxBody > mostAsyncBody:
		return async.Settings{}, fmt.Errorf("async_max_body: use at most %dMi", mostAsyncBody>>20)
	case s.AsyncMaxBytes < max(leastQueueBytes, s.AsyncMaxBody):
		return async.Settings{}, errors.New("async_max_bytes: use at least 1Mi, and no less than async_max_body")
	case min(s.KeepResults, s.KeepFailures) < duration(time.Second):
		return async.Settings{}, errors.New("async_keep_results and async_keep_failures: use at least 1s")
	}
	settings := async.Settings{
		MaxBody: int(s.AsyncMaxBody), MaxCalls: int(s.AsyncMaxCalls), CallbackAllow: s.CallbackAllow,
		Storage: storage.Config{
			URL: strings.Join(servers, ","), Installation: installation, Replicas: int(s.QueueReplicas), MaxBytes: int64(s.AsyncMaxBytes),
			KeepResults: time.Duration(s.KeepResults), KeepFailures: time.Duration(s.KeepFailures),
		},
	}
	if login != nil && len(servers) > 0 {
		settings.Storage.Token = credential.ForQueue(login.User, login.Password)
	}
	return settings, nil
}
