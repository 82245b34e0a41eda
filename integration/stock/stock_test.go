//go:build stock

// Package stock tests deploy/swarm/standalone.yml in the VM of scripts/stock, for what the test clusters' kernel may lack.
package stock

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/integration/testimage"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

// patience allows for emulation.
const patience = 5 * time.Minute

func TestMain(m *testing.M) {
	if os.Getenv("STOCK_URL") == "" {
		log.Fatal("no VM: use make stock")
	}
	m.Run()
}

func docker(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "docker", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("docker %s: %v\n%s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

func connect() *harness.Client {
	return harness.Connect(os.Getenv("STOCK_URL"), os.Getenv("STOCK_PASSWORD"))
}

func TestStandaloneOnAStockKernel(t *testing.T) {
	t.Log(docker(t, "info", "--format", "Linux {{.KernelVersion}}, Docker {{.ServerVersion}}, cgroup v{{.CgroupVersion}}, {{.SecurityOptions}}"))
	_, err := testimage.Open().Push(t.Context(), "function:plain", testimage.Variant{Arch: "amd64"})
	must.OK(t, err)
	// One replica, so that the memory that is allocated adds up in one place.
	fn := connect().DeployReady(t, harness.Image(os.Getenv("INSECURE_REGISTRIES")+"/function:plain"),
		harness.Limits("96Mi", "500m"), harness.Replicas(1), harness.Label("com.openfaas.scale.max", "1"), harness.Abrupt)

	t.Run("only providers, agents and the queue, behind the mesh", func(t *testing.T) {
		services := docker(t, "stack", "services", "--format", "{{.Name}} {{.Ports}}", "openfaas")
		if want := regexp.MustCompile(`^openfaas_agent ?\nopenfaas_provider \*:8080->\d+/tcp, \*:8090->8090/tcp\nopenfaas_queue$`); !want.MatchString(services) {
			t.Errorf("the services are %q", services)
		}
	})

	t.Run("functions reach the providers' virtual IP", func(t *testing.T) {
		for _, host := range []string{"gateway", "gateway.openfaas"} {
			fn.Call(t, harness.Fetching("http://"+host+":8080"+fn.Path("/"))).Want(t, http.StatusOK)
		}
		receiver := harness.Receiver{Function: fn}
		harness.Eventually(t, patience, "the queue", func() error {
			if reply := fn.SubmitFrom(t, "http://gateway:8080/async-function/"+fn.Name+"/callback"); reply.Status != http.StatusAccepted {
				return errors.New(reply.String())
			}
			return nil
		})
		receiver.Wait(t, 1)
	})

	t.Run("upgrades fail no call", func(t *testing.T) {
		replica := fn.Info(t, "/")
		unkept := connect()
		unkept.HTTP.Transport.(*http.Transport).DisableKeepAlives = true
		loads := map[string]*harness.Load{
			"on kept connections": fn.StartLoad(t, harness.LoadOptions{Route: "/sleep?for=200ms"}),
			"on new connections":  fn.Via(unkept).StartLoad(t, harness.LoadOptions{Callers: 2}),
			"from a function":     fn.StartLoad(t, harness.LoadOptions{Route: harness.Fetching("http://gateway:8080" + fn.Path("/")), Callers: 2}),
		}
		for release := range 3 {
			upgrade(t, fmt.Sprint("localhost/faas-caravan:", release))
		}
		for name, load := range loads {
			t.Log(name)
			load.Stop().WantNoFailure(t)
		}
		if now := fn.Info(t, "/"); !now.ListeningAt.Equal(replica.ListeningAt) {
			t.Errorf("the replica was %+v and is now %+v", replica, now)
		}
	})

	t.Run("cgroup v2 holds the limits", func(t *testing.T) {
		for file, want := range map[string]string{"memory.max": strconv.Itoa(96 << 20), "cpu.max": "50000 100000"} {
			fn.Call(t, "/file?path=/sys/fs/cgroup/"+file).Want(t, http.StatusOK, want+"\n")
		}
		// The provider gives Go 70% of the stack's 512 MiB.
		fn.Call(t, harness.Fetching("http://tasks.provider:9102/metrics")).Want(t, http.StatusOK, "go_gc_gomemlimit_bytes 3.758096")
		fn.Call(t, "/allocate?mb=40").Want(t, http.StatusOK)
		fn.Call(t, "/allocate?mb=200").Want(t, http.StatusBadGateway)
	})
}

// upgrade deploys the stack with an image of a new name, and waits until the old provider has gone.
func upgrade(t *testing.T, image string) {
	docker(t, "tag", "localhost/faas-caravan:local", image)
	t.Setenv("PROVIDER_IMAGE", image)
	docker(t, "stack", "deploy", "--resolve-image", "never", "--compose-file", "../../deploy/swarm/standalone.yml", "openfaas")
	harness.Eventually(t, patience, "the upgrade to "+image, func() error {
		time.Sleep(time.Second) // the engine is emulated too
		if running := docker(t, "ps", "--filter", "name=openfaas_provider", "--format", "{{.Image}}"); running != image {
			return fmt.Errorf("these run: %q", running)
		}
		return nil
	})
}
