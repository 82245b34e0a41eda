//go:build bench

// The baseline is faas-provider's own proxy with fixed addresses, and a status
// that asks no orchestrator: the best case for every provider built on it.
//
//	baseline PORT NAME=ADDRESS,ADDRESS...
package main

import (
	"encoding/json"
	"log"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gorilla/mux"
	"github.com/openfaas/faas-provider/proxy"
	"github.com/openfaas/faas-provider/types"
)

type resolver struct {
	addresses map[string][]string
	turn      atomic.Uint64
}

func (r *resolver) Resolve(name string) (url.URL, error) {
	addresses := r.addresses[name]
	return url.URL{Scheme: "http", Host: addresses[r.turn.Add(1)%uint64(len(addresses))]}, nil
}

func main() {
	fixed := &resolver{addresses: map[string][]string{}}
	for _, function := range os.Args[2:] {
		name, addresses, _ := strings.Cut(function, "=")
		fixed.addresses[name] = strings.Split(addresses, ",")
	}
	routes := mux.NewRouter()
	routes.Handle("/function/{name}/{params:.*}", proxy.NewHandlerFunc(types.FaaSConfig{ReadTimeout: time.Minute}, fixed, false))
	routes.HandleFunc("/system/function/{name}", func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(w).Encode(types.FunctionStatus{Name: mux.Vars(r)["name"], Replicas: 1, AvailableReplicas: 1})
	})
	routes.HandleFunc("/healthz", func(http.ResponseWriter, *http.Request) {})
	log.Fatal(http.ListenAndServe(":"+os.Args[1], routes))
}
