package harness

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"strconv"
)

// guestPorts is how many ports each guest run may take.
const guestPorts = 200

// guestSlot is above zero in a run that shares the cluster with others. Such a run installs
// and removes nothing, so only tests that start providers of their own can be part of it.
func guestSlot() int {
	slot, _ := strconv.Atoi(os.Getenv("GUEST"))
	return slot
}

func (c *Cluster) pushProvider(ctx context.Context) (err error) {
	c.Password = rand.Text()
	c.providerImage, err = run(ctx, filepath.Join(c.Root, "scripts", "push-provider"), c.Orchestrator)
	return err
}
