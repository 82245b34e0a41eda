package main

import (
	"io"
	"net/http"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/testfunction/reply"
)

func callback(c *call) error {
	body, err := io.ReadAll(c.r.Body)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.received = append(c.received, reply.Callback{Header: c.r.Header, Body: body, At: time.Now()})
	return nil
}

func callbacks(c *call) error {
	c.mu.Lock()
	received := c.received
	c.mu.Unlock()
	return c.json(http.StatusOK, received[min(c.query.number("skip", 0), len(received)):])
}
