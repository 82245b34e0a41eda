package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"
)

// proxyToChild is of-watchdog's HTTP mode. It times each request that it
// passes on, and answers a bare 500 while the child is not listening.
func proxyToChild(config settings) http.Handler {
	return onlyRoute(func(w http.ResponseWriter, r *http.Request) {
		target, err := url.Parse(config.upstream.String() + r.RequestURI)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		began := time.Now()
		stamp := func(header http.Header) {
			header.Set("X-Duration-Seconds", fmt.Sprintf("%f", time.Since(began).Seconds()))
		}
		proxy := httputil.ReverseProxy{
			Rewrite:        func(r *httputil.ProxyRequest) { r.Out.URL = target },
			FlushInterval:  -1,
			ModifyResponse: func(reply *http.Response) error { stamp(reply.Header); return nil },
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
				log.Printf("no answer from the child: %v", err)
				stamp(w.Header())
				w.Header().Set("X-OpenFaaS-Internal", "of-watchdog")
				w.WriteHeader(http.StatusInternalServerError)
			},
		}
		proxy.ServeHTTP(w, r)
	})
}

func serveChild(config settings, fn *function) error {
	time.Sleep(config.childDelay)
	host := ""
	if config.childLoopback {
		host = "127.0.0.1"
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, config.upstream.Port()))
	if err != nil {
		return err
	}
	fn.markListening()
	return (&http.Server{Handler: onlyRoute(fn.ServeHTTP), ReadHeaderTimeout: time.Minute}).Serve(listener)
}

// onlyRoute mounts a handler as the watchdog and the Go templates do: for every method and every clean path.
func onlyRoute(handler http.HandlerFunc) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", handler)
	return mux
}
