package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/openfaas/faas-provider/auth"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/credential"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

// oldCall is the age from which doctor warns of a call that has not ended.
const oldCall = 15 * time.Minute

// queueDoctor has the provider's settings that the queue's checks need.
type queueDoctor struct {
	QueueURL    string `env:"queue_url" group:"Queue" placeholder:"URL" help:"The queue to check."`
	Port        port   `env:"port" group:"Queue" default:"8080" help:"The port of the provider on this machine, which counts the queue's calls."`
	TLSCertFile string `env:"tls_cert_file" group:"Queue" placeholder:"FILE" help:"Set if that port speaks TLS."`
	loginSettings
}

func (d *queueDoctor) examine(ctx context.Context) []orchestrators.Finding {
	if strings.TrimSpace(d.QueueURL) == "" {
		return []orchestrators.Finding{orchestrators.Passed("queue", "not checked, since queue_url is not set: for that, run doctor in the provider's container")}
	}
	login, err := d.credentials()
	if err != nil {
		return []orchestrators.Finding{orchestrators.Failure("queue", "its credential comes from the login", err.Error())}
	}
	reached := d.reach(ctx, login)
	if reached.Severity == orchestrators.SeverityError {
		return []orchestrators.Finding{reached}
	}
	state, err := d.askProvider(ctx, login)
	if err != nil {
		return []orchestrators.Finding{reached, orchestrators.Warning("async calls", "not counted: "+err.Error(), "run doctor in the provider's container")}
	}
	return append([]orchestrators.Finding{reached}, judgeQueue(state, time.Now())...)
}

// reach does not repeat queue_url, which may hold a password.
func (d *queueDoctor) reach(ctx context.Context, login *auth.BasicAuthCredentials) orchestrators.Finding {
	var token string
	if login != nil {
		token = credential.ForQueue(login.User, login.Password)
	}
	conn, err := nats.Connect(d.QueueURL, nats.Token(token), nats.NoReconnect())
	if errors.Is(err, nats.ErrAuthorization) {
		return orchestrators.Failure("queue", "it refuses the credential", "give it the provider's basic-auth files and restart it, or put its login in queue_url")
	} else if err != nil {
		return orchestrators.Failure("queue", "nothing answers at queue_url", "start it, or read its log; on Nomad, see whether it has its host volume")
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err == nil {
		_, err = js.AccountInfo(ctx)
	}
	if err != nil {
		return orchestrators.Failure("queue", "JetStream does not answer: "+err.Error(), "see that it is on, and that two of three replicas run")
	}
	if !conn.AuthRequired() {
		return orchestrators.Warning("queue", "it answers, and asks for no credential", "turn basic_auth on, or give your own NATS a login")
	}
	return orchestrators.Passed("queue", "it answers, and takes the credential")
}

func (d *queueDoctor) askProvider(ctx context.Context, login *auth.BasicAuthCredentials) (report.Queue, error) {
	scheme := "http"
	if d.TLSCertFile != "" {
		scheme = "https"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("%s://127.0.0.1:%d/system/function/%s?limit=0", scheme, d.Port, api.AsyncCalls), nil)
	if err != nil {
		return report.Queue{}, err
	}
	if login != nil {
		request.SetBasicAuth(login.User, login.Password)
	}
	// The certificate does not name the loopback.
	reply, err := (&http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return report.Queue{}, fmt.Errorf("no provider answers on port %d", d.Port)
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return report.Queue{}, fmt.Errorf("the provider answers %s", reply.Status)
	}
	var list api.AsyncList
	err = json.NewDecoder(reply.Body).Decode(&list)
	return list.Queue, err
}

func judgeQueue(q report.Queue, now time.Time) []orchestrators.Finding {
	if q.Problem != "" {
		return []orchestrators.Finding{orchestrators.Failure("async calls", q.Problem, "read the provider's log")}
	}
	depth := fmt.Sprintf("%d waiting, %d running, %d calling back; %s of %s; replicas: %d",
		q.Waiting, q.Running, q.Callbacks, units.BytesSize(float64(q.Bytes)), units.BytesSize(float64(q.MaxBytes)), q.Replicas)
	findings := []orchestrators.Finding{
		warnIf(q.Bytes > q.MaxBytes/10*8, "async calls", depth, "the queue is nearly full: let the functions scale further, or raise its limit"),
	}
	if !q.Oldest.IsZero() {
		age := now.Sub(q.Oldest).Round(time.Second)
		findings = append(findings, warnIf(age > oldCall, "oldest call", fmt.Sprintf("submitted %s ago", age), "see what it waits for with faas-caravan async list"))
	}
	return append(findings, warnIf(q.Failed > 0, "failed calls", fmt.Sprintf("%d kept", q.Failed), "see faas-caravan async list, then retry or cancel them"))
}

func warnIf(bad bool, check, detail, fix string) orchestrators.Finding {
	if bad {
		return orchestrators.Warning(check, detail, fix)
	}
	return orchestrators.Passed(check, detail)
}
