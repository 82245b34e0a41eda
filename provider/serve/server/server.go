// Package server is the provider's listeners and HTTP server.
package server

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"runtime/debug"
	"sync"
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
	// ReusePort lets a successor listen on the ports at the same time.
	ReusePort               bool
	TLSCertFile, TLSKeyFile string
	// InnerPort, if set, is Port in plain HTTP, for functions. Where Port has TLS it serves only calls and /healthz.
	InnerPort int
	// Others are served beside Port, from the same memory and until the same shutdown.
	Others []Port
	// ReadTimeout and WriteTimeout limit reading a request's body and writing its
	// reply, unless the handler sets deadlines of its own, as calls do.
	ReadTimeout, WriteTimeout time.Duration
	// Memory is the process's limit in bytes, by default 1 GiB. Requests that would exceed it get 503.
	Memory int64
	// Network is by default the machine's.
	Network socket.Network
	Logger  hclog.Logger
}

// Port is one port that a server listens on.
type Port struct {
	// Setting names it in errors.
	Setting string
	Number  int
	TLS     *tls.Config
	// Handler, if set, gets every request, in place of the server's two.
	Handler fasthttp.RequestHandler
	// Management gives the port the certificate of Config.Port, and has its Handler's requests treated as the API's.
	Management bool
	// Limited, if set, says which callers' addresses get only a share of the connections.
	Limited func(netip.Addr) bool

	onlyCalls bool
}

// Server sends calls to one handler and every other request to another.
type Server struct {
	config            Config
	calls, management fasthttp.RequestHandler
	small, large      *fasthttp.Server // by their read buffers: see session
	ports             []Port
	conns             *connections
	listeners         atomic.Pointer[[]*listener]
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
	s := &Server{config: config, calls: calls, management: management, conns: newConnections(budgetSize(config.Memory), config.Logger)}
	main := Port{Setting: "port", Number: config.Port}
	if (config.TLSCertFile == "") != (config.TLSKeyFile == "") {
		return nil, errors.New("set both tls_cert_file and tls_key_file, or neither")
	}
	if config.TLSCertFile != "" {
		certificate, err := loadKeyPair(config.TLSCertFile, config.TLSKeyFile, config.Logger)
		if err != nil {
			return nil, fmt.Errorf("tls_cert_file and tls_key_file must name a PEM certificate and its key: %w", err)
		}
		main.TLS = &tls.Config{GetCertificate: certificate.current, NextProtos: []string{"http/1.1"}}
	}
	s.ports = append([]Port{main}, config.Others...)
	if config.InnerPort != 0 {
		s.ports = append(s.ports, Port{Setting: "inner_port", Number: config.InnerPort, onlyCalls: main.TLS != nil})
	}
	for i, port := range s.ports {
		if port.Management {
			s.ports[i].TLS = main.TLS
		}
		for _, earlier := range s.ports[:i] {
			if port.Number != 0 && port.Number == earlier.Number {
				return nil, fmt.Errorf("%s and %s are both %d: change one", earlier.Setting, port.Setting, port.Number)
			}
		}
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

// Listen opens every port, or none, on all interfaces.
func (s *Server) Listen() error {
	var listeners []*listener
	for _, port := range s.ports {
		l, err := s.config.Network.Listen(port.Number, s.config.ReusePort)
		if err != nil {
			for _, opened := range listeners {
				_ = opened.Close()
			}
			return fmt.Errorf("cannot listen on %s %d: %w", port.Setting, port.Number, err)
		}
		listeners = append(listeners, &listener{Listener: l, port: port, connections: s.conns})
	}
	s.listeners.Store(&listeners)
	return nil
}

// Port returns the port that Listen opened, which the system chooses if Config.Port is 0.
func (s *Server) Port() int { return s.Ports()[0] }

// Ports is Port, and then the same for each of Config.Others.
func (s *Server) Ports() (numbers []int) {
	for _, l := range *s.listeners.Load() {
		numbers = append(numbers, l.Addr().(*net.TCPAddr).Port)
	}
	return numbers
}

// Budget is the memory that connections share with other work.
func (s *Server) Budget() *budget.Budget { return s.conns.budget }

// Serve follows Listen. It returns nil once Shutdown has closed the ports, while calls may still run.
func (s *Server) Serve() error {
	var accepting sync.WaitGroup
	for _, l := range *s.listeners.Load() {
		accepting.Go(func() { s.acceptAll(l) })
	}
	accepting.Wait()
	return nil
}

func (s *Server) acceptAll(l *listener) {
	l.accepting.Lock()
	defer l.accepting.Unlock()
	for c := l.accept(); c != nil; c = l.accept() {
		next := &session{Conn: c, conn: c}
		if l.port.TLS != nil {
			next.Conn = tls.Server(c, l.port.TLS)
		}
		go s.serve(next)
	}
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
	case l.port.Management:
		s.manage(ctx, c.conn, l.port.Handler)
	case l.port.Handler != nil:
		l.port.Handler(ctx)
	case isCall(ctx):
		s.calls(ctx)
	case l.port.onlyCalls && string(ctx.URI().PathOriginal()) != "/healthz":
		ctx.Error("this port is not encrypted, so it serves only calls: use the API over TLS\n", http.StatusForbidden)
		ctx.SetConnectionClose()
	default:
		s.manage(ctx, c.conn, s.management)
	}
}

// isCall leaves the cancelling of an async call, which needs the login, to management.
func isCall(ctx *fasthttp.RequestCtx) bool {
	path := ctx.URI().PathOriginal()
	return bytes.HasPrefix(path, []byte("/function/")) || bytes.HasPrefix(path, []byte("/async-function/")) && !ctx.IsDelete()
}

func (s *Server) manage(ctx *fasthttp.RequestCtx, c *conn, handle fasthttp.RequestHandler) {
	_ = ctx.SetWriteDeadline(time.Now().Add(s.config.WriteTimeout))
	waited := c.claim.In(&c.listener.waiting)
	if !c.claim.Move(&c.listener.management, managementRequestCost(&ctx.Request.Header)) {
		refuseOverload(ctx)
		return
	}
	handle(ctx)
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
