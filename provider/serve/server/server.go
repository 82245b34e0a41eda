// Package server is the provider's listener and HTTP server.
package server

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/provider/internal/socket"
)

const (
	maxHeaderSize  = 64 << 10
	maxConnections = 10_000
	// headerTimeout runs from a request's first byte.
	headerTimeout = 10 * time.Second
	// idleTimeout is above the gateway's 90 s, so that the gateway closes first.
	idleTimeout = 120 * time.Second
	// smallBody is the largest body that is read before its handler starts.
	smallBody = 8 << 10
)

// Config says where and how to serve. A timeout of zero means five minutes.
type Config struct {
	Port int
	// ReusePort lets a successor listen on the port at the same time.
	ReusePort               bool
	TLSCertFile, TLSKeyFile string
	// ReadTimeout and WriteTimeout limit reading a request's body and writing its
	// reply, unless the handler sets deadlines of its own, as calls do.
	ReadTimeout, WriteTimeout time.Duration
	// Network is by default the machine's.
	Network socket.Network
	Logger  hclog.Logger
}

// Server sends /function/ to one handler and every other path to another.
type Server struct {
	config            Config
	calls, management fasthttp.RequestHandler
	http              *fasthttp.Server
	tls               *tls.Config
	listener          atomic.Pointer[listener]
	draining          atomic.Bool
}

// New checks the settings and loads the certificate.
func New(config Config, calls, management fasthttp.RequestHandler) (*Server, error) {
	config.ReadTimeout = cmp.Or(config.ReadTimeout, 5*time.Minute)
	config.WriteTimeout = cmp.Or(config.WriteTimeout, 5*time.Minute)
	config.Network = cmp.Or[socket.Network](config.Network, socket.TCP{})
	if config.Logger == nil {
		config.Logger = hclog.NewNullLogger()
	}
	s := &Server{config: config, calls: calls, management: management}
	if (config.TLSCertFile == "") != (config.TLSKeyFile == "") {
		return nil, errors.New("set both tls_cert_file and tls_key_file, or neither")
	}
	if config.TLSCertFile != "" {
		certificate, err := tls.LoadX509KeyPair(config.TLSCertFile, config.TLSKeyFile)
		if err != nil {
			return nil, fmt.Errorf("tls_cert_file and tls_key_file must name a PEM certificate and its key: %w", err)
		}
		s.tls = &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"http/1.1"}}
	}
	s.http = &fasthttp.Server{
		Handler:        s.handle,
		ErrorHandler:   refuse,
		HeaderReceived: s.limitBody,
		ConnState:      s.noteState,
		Logger:         config.Logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
		Concurrency:    maxConnections,
		ReadBufferSize: maxHeaderSize,

		StreamRequestBody:            true,
		DisablePreParseMultipartForm: true,
		NoDefaultServerHeader:        true,
		NoDefaultContentType:         true,
		SecureErrorLogMessage:        true,
	}
	return s, nil
}

// Listen opens the port on all interfaces.
func (s *Server) Listen() error {
	l, err := listen(s.config)
	if err != nil {
		return fmt.Errorf("cannot listen on port %d: %w", s.config.Port, err)
	}
	s.listener.Store(l)
	return nil
}

// Port returns the port that Listen opened, which the system chooses if Config.Port is 0.
func (s *Server) Port() int { return s.listener.Load().Addr().(*net.TCPAddr).Port }

// Serve follows Listen. It returns nil once Shutdown has closed the port, while calls may still run.
func (s *Server) Serve() error {
	l := s.listener.Load()
	l.accepting.Lock()
	defer l.accepting.Unlock()
	if s.tls != nil {
		return s.http.Serve(tls.NewListener(l, s.tls))
	}
	return s.http.Serve(l)
}

func (s *Server) handle(ctx *fasthttp.RequestCtx) {
	defer func() {
		if cause := recover(); cause != nil {
			s.config.Logger.Error("a handler panicked", "cause", cause, "stack", string(debug.Stack()))
			ctx.Error("internal error: see the provider's log\n", http.StatusInternalServerError)
			ctx.SetConnectionClose()
		}
		if s.draining.Load() {
			ctx.SetConnectionClose()
		}
	}()
	if bytes.HasPrefix(ctx.URI().PathOriginal(), []byte("/function/")) {
		s.calls(ctx)
		return
	}
	_ = ctx.SetWriteDeadline(time.Now().Add(s.config.WriteTimeout))
	s.management(ctx)
	if ctx.Response.IsBodyStream() {
		accepted(ctx.Conn()).dispensable.Store(true)
	}
}

func (s *Server) limitBody(header *fasthttp.RequestHeader) fasthttp.RequestConfig {
	config := fasthttp.RequestConfig{ReadTimeout: s.config.ReadTimeout, WriteTimeout: s.config.WriteTimeout}
	if header.ContentLength() > smallBody {
		// With streamed bodies this is no limit, only how much is awaited before the handler starts.
		config.MaxRequestBodySize = 1
	}
	return config
}

// noteState sets the read deadlines. fasthttp would give a new connection only
// the time for a header, but the gateway keeps spare ones that it has not used yet.
func (s *Server) noteState(conn net.Conn, state fasthttp.ConnState) {
	switch state {
	case fasthttp.StateNew, fasthttp.StateIdle:
		c := accepted(conn)
		_ = c.SetReadDeadline(time.Now().Add(idleTimeout))
		c.dispensable.Store(false)
		c.idle.Store(true)
	case fasthttp.StateActive:
		c := accepted(conn)
		c.idle.Store(false)
		c.used.Store(true)
		_ = c.SetReadDeadline(time.Now().Add(min(headerTimeout, s.config.ReadTimeout)))
	}
}

// refuse answers a request that could not be read.
func refuse(ctx *fasthttp.RequestCtx, err error) {
	var tooLarge *fasthttp.ErrSmallBuffer
	switch {
	case errors.As(err, &tooLarge):
		ctx.Error(fmt.Sprintf("the request's URL and headers are larger than %d KiB\n", maxHeaderSize>>10), http.StatusRequestHeaderFieldsTooLarge)
	case errors.Is(err, os.ErrDeadlineExceeded):
		ctx.Error("the request did not arrive in time\n", http.StatusRequestTimeout)
	default:
		ctx.Error("the request is not valid HTTP/1.1\n", http.StatusBadRequest)
	}
	_ = ctx.SetWriteDeadline(time.Now().Add(headerTimeout))
}
