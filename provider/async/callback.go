package async

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/async/storage"
	"github.com/faas-caravan/faas-caravan/provider/calls/proxy"
	"github.com/faas-caravan/faas-caravan/provider/decide/callback"
	"github.com/faas-caravan/faas-caravan/provider/decide/retry"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
)

const (
	callbackTimeout = 30 * time.Second
	// callbackCost is a connection with TLS, and the largest header that is read from it, in bytes.
	callbackCost, maxCallbackHeader = 160 << 10, 64 << 10
)

// callBack makes one attempt at the callback, and moves the call to its next stage.
func (j *job) callBack() error {
	call := j.call
	outcome, err := j.sendCallback()
	switch notRun := errors.Is(err, proxy.ErrNotRun); {
	case j.ctx.Err() != nil, notRun && j.taking.Err() != nil:
		return proxy.ErrNotRun
	case notRun:
		return nil // it joins the end of its lane, so that callbacks to other places get their turn
	case err != nil:
		outcome = proxy.Outcome{Sent: time.Now(), Failure: err.Error()}
	}
	record(&call.Callbacks, outcome)

	answer := answerOf(outcome)
	switch {
	case err != nil:
		call.CallbackFailure = "the callback cannot be sent: " + shorten(err.Error())
	case outcome.Status/100 == 2:
	case outcome.Status/100 == 3:
		call.CallbackFailure = fmt.Sprintf("the callback got status %d, a redirect, which is not followed: give the final URL", outcome.Status)
	case retry.Wanted(retry.Callbacks, answer) && later(call, &call.Callbacks, retry.Callbacks, answer, storage.CallBack, storage.CallBackLater):
		// The caller chooses who sends Retry-After, and must not keep a reply in the queue for weeks.
		call.Due = earlier(call.Due, time.Now().UTC().Add(retry.Callbacks.MaxWait))
		return nil
	default:
		call.CallbackFailure = "the callback got " + describe(outcome)
	}
	if call.Stage = storage.Failed; reason(call) == "" {
		call.Stage = storage.Done
		if len(call.Reply.Body) > shortReply {
			call.Reply.Body, call.Truncated = call.Reply.Body[:shortReply], true
		}
	}
	return nil
}

// reason says why a call has failed.
func reason(call *storage.Call) string {
	if call.Failure != "" && call.CallbackFailure != "" {
		return call.Failure + "; " + call.CallbackFailure
	}
	return call.Failure + call.CallbackFailure
}

// sendCallback returns an error if another attempt cannot help.
func (j *job) sendCallback() (proxy.Outcome, error) {
	target, err := j.config.CallbackAllow.Parse(j.call.CallbackURL)
	if err != nil {
		return proxy.Outcome{}, err
	}
	header, body := callbackHeader(j.call), j.call.Reply.Body
	if target.Route == "" {
		return j.post(target.URL, header, body)
	}

	function, name, path, ok := proxy.ParseTarget([]byte(target.URL.RequestURI()), target.Route)
	if !ok {
		return proxy.Outcome{}, errors.New("its URL names no function")
	}
	header += headerLine("Host", target.URL.Host)
	var caller token.Caller
	if j.call.CallbackCaller != "" {
		caller = trusted(j.call.CallbackCaller, function)
	}
	if target.Route == callback.AsyncRoute {
		return j.submitCallback(Submission{ID: j.id, Function: function, Caller: caller, Name: string(name), Path: string(path), Header: header}, body)
	}
	waiting, cancel := context.WithTimeout(j.taking, callbackTimeout)
	defer cancel()
	return j.callFunction(waiting, func() error {
		_, err := j.callerAt(j.ctx, function, caller)
		return asCallbackError(err)
	}, proxy.Local{Function: function, Caller: caller.Name, Path: string(path), Header: header, Body: body, Reply: func(int) io.Writer { return io.Discard }})
}

// callbackHeader is the reply's header, in which ours replace any of the same name.
func callbackHeader(call *storage.Call) string {
	var seconds float64
	if attempts := call.Deliveries.Last; len(attempts) > 0 {
		seconds = attempts[len(attempts)-1].Seconds
	}
	ours := headerLine(headerCallID, call.ID) +
		headerLine("X-Function-Status", strconv.Itoa(call.Status)) +
		headerLine("X-Function-Name", call.Name) +
		headerLine("X-Duration-Seconds", strconv.FormatFloat(seconds, 'f', 6, 64)) +
		headerLine(headerChain, strconv.Itoa(call.Chain+1)) +
		headerLine("X-Retry", strconv.Itoa(call.Deliveries.Failed)) +
		headerLine("X-Retry-Max", strconv.Itoa(call.Deliveries.Allowed))
	var header strings.Builder
	header.WriteString(ours)
	for line := range strings.Lines(call.Reply.Header) {
		if name, _ := cutHeader(line); headerValue(ours, name) == "" && !strings.EqualFold(name, "Host") {
			header.WriteString(line)
		}
	}
	return header.String()
}

func (j *job) submitCallback(s Submission, body []byte) (proxy.Outcome, error) {
	outcome := proxy.Outcome{Sent: time.Now(), Status: http.StatusAccepted}
	s.callbackUntrusted = j.call.Function.Namespace != s.Function.Namespace
	err := asCallbackError(j.Submit(s, func(int) ([]byte, error) { return body, nil }))
	if errors.Is(err, errPrivateCallback) || errors.Is(err, orchestrators.ErrInvalid) || errors.Is(err, orchestrators.ErrNotFound) {
		return outcome, err
	}
	if err != nil {
		outcome.Status, outcome.Failure = 0, err.Error()
	}
	return outcome, nil
}

// post sends a callback to a host that is not ours.
func (j *job) post(to *url.URL, header string, body []byte) (proxy.Outcome, error) {
	if err := j.replyClaim.Await(j.ctx, callbackCost); err != nil {
		return proxy.Outcome{}, err
	}
	request, err := http.NewRequestWithContext(j.ctx, http.MethodPost, to.String(), bytes.NewReader(body))
	if err != nil {
		return proxy.Outcome{}, errors.New("its URL is not valid")
	}
	for line := range strings.Lines(header) {
		request.Header.Add(cutHeader(line))
	}
	outcome := proxy.Outcome{Sent: time.Now()}
	reply, err := j.client.Do(request)
	if err != nil {
		// Unwrapped, the error does not quote the URL, which may hold a secret.
		if err = errors.Unwrap(err); errors.Is(err, callback.ErrNotAllowed) {
			return outcome, err
		}
		outcome.Failure = err.Error()
		return outcome, nil
	}
	defer reply.Body.Close()
	_, _ = io.CopyN(io.Discard, reply.Body, shortReply)
	outcome.Status, outcome.Header = reply.StatusCode, headerLine("Retry-After", reply.Header.Get("Retry-After"))
	return outcome, nil
}

// newClient checks each address as it is dialled, whatever a name resolved to before. So it uses no HTTP proxy.
func newClient(rule callback.Rule) *http.Client {
	dial := func(ctx context.Context, network, hostPort string) (net.Conn, error) {
		host, _, _ := net.SplitHostPort(hostPort)
		dialer := net.Dialer{Timeout: callbackTimeout, Control: func(_, address string, _ syscall.RawConn) error {
			// One that cannot be parsed is the zero address, which is not allowed.
			parsed, _ := netip.ParseAddrPort(address)
			own, err := net.InterfaceAddrs()
			return cmp.Or(err, rule.On(own).Check(host, parsed.Addr()))
		}}
		return dialer.DialContext(ctx, network, hostPort)
	}
	return &http.Client{
		Timeout:       callbackTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialContext: dial, TLSHandshakeTimeout: callbackTimeout, DisableCompression: true, MaxResponseHeaderBytes: maxCallbackHeader,
			MaxIdleConns: callbackConcurrency, MaxIdleConnsPerHost: callbackConcurrency, IdleConnTimeout: workerLinger,
		},
	}
}
