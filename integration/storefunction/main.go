// Command storefunction is a function that counts each call in Redis, at REDIS_ADDR, and in a file on its volume.
package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

const (
	callsFile = "/data/calls"
	// clashFile is made by a replica that finds another one writing.
	clashFile = "/data/second-writer"
	// linger is how long it keeps the volume after SIGTERM, which is longer than a replica takes to start.
	linger = 1500 * time.Millisecond
	// patience is how long Redis may be away, as a client library would allow.
	patience = 3 * time.Second
)

func main() {
	calls, err := os.OpenFile(callsFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		log.Fatal(err)
	}
	if syscall.Flock(int(calls.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		log.Print("a second writer: ", os.WriteFile(clashFile, nil, 0o644))
	}
	go func() {
		stop := make(chan os.Signal, 1)
		signal.Notify(stop, syscall.SIGTERM)
		<-stop
		time.Sleep(linger)
		os.Exit(0)
	}()

	var mu sync.Mutex
	http.HandleFunc("/_/", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		inRedis, redisErr := increment()
		mu.Lock()
		defer mu.Unlock()
		_, writeErr := calls.WriteString(".")
		inFile, readErr := os.ReadFile(callsFile)
		if err := errors.Join(redisErr, writeErr, readErr); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_, noClash := os.Stat(clashFile)
		_ = json.NewEncoder(w).Encode(struct {
			InRedis, InFile int
			Redis           string
			SecondWriter    bool
		}{inRedis, len(inFile), os.Getenv("REDIS_ADDR"), noClash == nil})
	})
	log.Fatal(http.ListenAndServe(":"+cmp.Or(os.Getenv("port"), "8080"), nil))
}

func increment() (count int, err error) {
	for start := time.Now(); time.Since(start) < patience; time.Sleep(100 * time.Millisecond) {
		if count, err = tryIncrement(); err == nil {
			break
		}
	}
	return count, err
}

func tryIncrement() (count int, err error) {
	conn, err := net.DialTimeout("tcp", os.Getenv("REDIS_ADDR"), time.Second)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	_, sendErr := fmt.Fprint(conn, "INCR calls\r\n")
	deadlineErr := conn.SetReadDeadline(time.Now().Add(time.Second))
	_, readErr := fmt.Fscanf(bufio.NewReader(conn), ":%d\r\n", &count)
	return count, errors.Join(sendErr, deadlineErr, readErr)
}
