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

	"github.com/faas-caravan/faas-caravan/provider/internal/budget"
	"github.com/faas-caravan/faas-caravan/provider/internal/socket"
)

const (
	maxHeaderSize = 64 << 10
	// headerTimeout runs from a request's first byte.
	headerTimeout = 10 * time.Second
	// idleTimeout is above the gateway's 90 s, so that the gateway closes first.
	idleTimeout = 120 * time.Second
	// smallBody is the largest body that is read before its handler starts.
	smallBody = 8 << 10
	// chunked is fasthttp's length of a body that comes in chunks.
	chunked = -1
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
	// Memory is the process's limit in bytes, by default 1 GiB. Requests that would exceed it get 503.
	Memory int64
	// Network is by default the machine's.
	Network socket.Network
	Logger  hclog.Logger
}

// Server sends calls to one handler and every other request to another.
type Server struct {
	config            Config
	calls, management fasthttp.RequestHandler
	small, large      *fasthttp.Server // by their read buffers: see session
	tls               *tls.Config
	budget            *budget.Budget
	listener          atomic.Pointer[listener]
	draining          atomic.Bool
}

// New checks the settings and loads the certificate.
func New(config Config, calls, management fasthttp.RequestHandler) (*Server, error) {
	config.ReadTimeout = cmp.Or(config.ReadTimeout, 5*time.Minute)
	config.WriteTimeout = cmp.Or(config.WriteTimeout, 5*time.Minute)
	config.Memory = cmp.Or(config.Memory, defaultMemory)
	config.Network = cmp.Or[socket.Network](config.Network, socket.TCP{})
	if config.Logger == nil {
		config.Logger = hclog.NewNullLogger()
	}
	s := &Server{config: config, calls: calls, management: management, budget: budget.New(budgetSize(config.Memory))}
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
	s.small, s.large = s.newHTTP(smallBuffer), s.newHTTP(maxHeaderSize)
	return s, nil
}

func (s *Server) newHTTP(readBuffer int) *fasthttp.Server {
	return &fasthttp.Server{
		Handler:        s.handle,
		ErrorHandler:   refuse,
		HeaderReceived: s.limitBody,
		ConnState:      s.noteState,
		Logger:         s.config.Logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
		ReadBufferSize: readBuffer,

		// Or each connection would keep the largest body that it has carried.
		ReduceMemoryUsage:            true,
		StreamRequestBody:            true,
		DisablePreParseMultipartForm: true,
		NoDefaultServerHeader:        true,
		NoDefaultContentType:         true,
		SecureErrorLogMessage:        true,
	}
}

// Listen opens the port on all interfaces.
func (s *Server) Listen() error {
	l, err := listen(s.config, s.budget)
	if err != nil {
		return fmt.Errorf("cannot listen on port %d: %w", s.config.Port, err)
	}
	s.listener.Store(l)
	return nil
}

// Port returns the port that Listen opened, which the system chooses if Config.Port is 0.
func (s *Server) Port() int { return s.listener.Load().Addr().(*net.TCPAddr).Port }

// Budget is the memory that connections share with other work.
func (s *Server) Budget() *budget.Budget { return s.budget }

// Serve follows Listen. It returns nil once Shutdown has closed the port, while calls may still run.
func (s *Server) Serve() error {
	l := s.listener.Load()
	l.accepting.Lock()
	defer l.accepting.Unlock()
	cost := connCost
	if s.tls != nil {
		cost += tlsCost
	}
	for c := l.accept(cost); c != nil; c = l.accept(cost) {
		next := &session{Conn: c, conn: c}
		if s.tls != nil {
			next.Conn = tls.Server(c, s.tls)
		}
		go s.serve(next)
	}
	return nil
}

func (s *Server) handle(ctx *fasthttp.RequestCtx) {
	c := ctx.Conn().(*session)
	l, header := c.conn.listener, &ctx.Request.Header
	chunkedBody := header.ContentLength() == chunked
	defer func() {
		if cause := recover(); cause != nil {
			s.config.Logger.Error("a handler panicked", "cause", cause, "stack", string(debug.Stack()))
			ctx.Error("internal error: see the provider's log\n", http.StatusInternalServerError)
			ctx.SetConnectionClose()
		}
		if s.draining.Load() || !ctx.Hijacked() && !l.budget.Fits(&l.waiting) {
			ctx.SetConnectionClose()
		}
		// An upload that outlives its handler adds its trailers to the header.
		if c.hasCostlyHeader() && (!ctx.Response.IsBodyStream() || !chunkedBody) {
			forgetHeader(ctx)
		}
	}()
	c.endHeader(header)
	switch {
	case c.overloaded:
		refuseOverload(ctx)
	case isCall(ctx):
		s.calls(ctx)
	default:
		s.manage(ctx, c.conn)
	}
}

// isCall leaves the cancelling of an async call, which needs the login, to management.
func isCall(ctx *fasthttp.RequestCtx) bool {
	path := ctx.URI().PathOriginal()
	return bytes.HasPrefix(path, []byte("/function/")) || bytes.HasPrefix(path, []byte("/async-function/")) && !ctx.IsDelete()
}

func (s *Server) manage(ctx *fasthttp.RequestCtx, c *conn) {
	_ = ctx.SetWriteDeadline(time.Now().Add(s.config.WriteTimeout))
	waited := c.claim.In(&c.listener.waiting)
	if !c.claim.Move(&c.listener.management, managementRequestCost(&ctx.Request.Header)) {
		refuseOverload(ctx)
		return
	}
	s.management(ctx)
	if ctx.Response.IsBodyStream() {
		c.endless.Store(true)
		return
	}
	// A client that is slow to take its answer must not use up the share of others.
	c.wait(waited - c.cost + len(ctx.Response.Body()))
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
	switch c := conn.(*session); state {
	case fasthttp.StateIdle:
		c.awaitRequest()
	case fasthttp.StateActive:
		now := time.Now()
		c.conn.since.Store(now.UnixNano())
		c.conn.idle.Store(false)
		c.conn.used.Store(true)
		_ = c.SetReadDeadline(now.Add(min(headerTimeout, s.config.ReadTimeout)))
	}
}

// refuse answers a request that could not be read.
func refuse(ctx *fasthttp.RequestCtx, err error) {
	var tooLarge *fasthttp.ErrSmallBuffer
	c := ctx.Conn().(*session)
	if errors.As(err, &tooLarge) && !c.large && !c.overloaded {
		c.outgrow()
	}
	if c.hasCostlyHeader() {
		forgetHeader(ctx)
	}
	switch {
	case c.overloaded:
		refuseOverload(ctx)
	case tooLarge != nil:
		ctx.Error(fmt.Sprintf("the request's URL and headers are larger than %d KiB\n", maxHeaderSize>>10), http.StatusRequestHeaderFieldsTooLarge)
	case errors.Is(err, os.ErrDeadlineExceeded):
		ctx.Error("the request did not arrive in time\n", http.StatusRequestTimeout)
	default:
		ctx.Error("the request is not valid HTTP/1.1\n", http.StatusBadRequest)
	}
	_ = ctx.SetWriteDeadline(time.Now().Add(headerTimeout))
}
