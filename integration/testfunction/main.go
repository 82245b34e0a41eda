// The test function stands in for of-watchdog with a handler behind it.
// settings.go lists its environment variables and routes.go its routes.
package main

import (
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == "-run-healthcheck" {
		if !locked() {
			os.Exit(1)
		}
		return
	}
	if len(os.Args) > 2 && os.Args[1] == "-allocate" {
		allocateAsChild(os.Args[2])
		return
	}
	config, err := readSettings()
	if err != nil {
		log.Fatal(err)
	}
	if config.exitAfter > 0 {
		time.AfterFunc(config.exitAfter, func() { os.Exit(4) })
	}
	if config.exitCode != 0 {
		log.Printf("exiting with code %d as asked", config.exitCode)
		os.Exit(config.exitCode)
	}
	if err := serve(config); err != nil {
		log.Fatal(err)
	}
}

func serve(config settings) error {
	terminated := make(chan os.Signal, 1)
	if !config.exitOnSigterm {
		signal.Notify(terminated, syscall.SIGTERM)
	}
	fn := &function{version: config.version, failPercent: config.failPercent, breakReplies: config.breakReplies}
	fn.allocate(config.allocateMB)
	time.Sleep(config.listenDelay)

	listener, err := net.Listen("tcp", ":"+config.port)
	if err != nil {
		return err
	}
	var handler http.Handler = fn
	if config.upstream == nil {
		fn.markListening()
	} else {
		handler = proxyToChild(config)
		go func() { log.Fatal(serveChild(config, fn)) }()
	}
	if !config.neverReady {
		if err := lock(); err != nil {
			return err
		}
	}
	server := &http.Server{Handler: &watchdog{next: handler, maxInflight: int64(config.maxInflight)}, ReadHeaderTimeout: time.Minute}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Fatal(err)
		}
	}()
	log.Printf("listening on port %s", config.port)

	<-terminated
	log.Printf("SIGTERM: accepting calls for another %s", config.linger)
	unlock()
	time.Sleep(config.linger)
	ctx, cancel := context.WithTimeout(context.Background(), config.writeTimeout)
	defer cancel()
	return server.Shutdown(ctx)
}
