//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

// domain is the host of every request.
const domain = "bench.test"

var absolutePath = regexp.MustCompile(`/\S+`)

// copyProgram puts one of this machine's programs in the process's container, with its libraries.
func copyProgram(b *testing.B, process *harness.Process, path string) {
	libraries, err := exec.Command("ldd", path).Output()
	must.OK(b, err)
	for _, file := range append(absolutePath.FindAllString(string(libraries), -1), path) {
		content, err := os.ReadFile(file)
		must.OK(b, err)
		process.WriteFile(b, file, string(content))
	}
}

// wrk sends load from a container beside the provider's.
type wrk struct {
	*harness.Process
	seconds int // of each run
}

func startWrk(b *testing.B) wrk {
	process := cluster.NewProgram(b, "/bin/sleep", "2h")
	copyProgram(b, process, "/bin/sleep")
	copyProgram(b, process, "/usr/bin/wrk")
	process.Launch(b)
	return wrk{process, 2}
}

// brief suits close sides: in short turns they see the same state of a shared machine.
func (w wrk) brief() wrk { return wrk{w.Process, 1} }

// side is one contender: where it listens, and the requests that each connection sends it in turn.
type side struct {
	url      string
	requests []string
}

type score struct {
	calls float64
	rate  float64
	p99   time.Duration
}

func (s score) String() string { return fmt.Sprintf("%.0f (%s)", s.rate, ms(s.p99)) }

// race runs the sides in turn for some rounds, and returns each one's medians.
func (w wrk) race(b *testing.B, connections, rounds int, sides ...side) []score {
	rates, p99s := make([][]float64, len(sides)), make([][]time.Duration, len(sides))
	for range rounds {
		for i, s := range sides {
			result := w.run(b, connections, s)
			rates[i], p99s[i] = append(rates[i], result.rate), append(p99s[i], result.p99)
		}
	}
	scores := make([]score, len(sides))
	for i := range scores {
		scores[i] = score{rate: median(rates[i]), p99: median(p99s[i])}
	}
	return scores
}

const script = `
local requests, turn = {%s}, 0
function request() turn = turn %% #requests + 1; return requests[turn] end
function done(summary, latency)
	local e = summary.errors
	print(string.format("result %%d %%f %%d %%d", summary.requests, summary.requests * 1e6 / summary.duration, latency:percentile(99) * 1000, e.connect + e.read + e.write + e.status))
end`

func (w wrk) run(b *testing.B, connections int, s side) (result score) {
	var quoted []string
	for _, request := range s.requests {
		quoted = append(quoted, fmt.Sprintf("%q", request))
	}
	w.WriteFile(b, "/load.lua", fmt.Sprintf(script, strings.Join(quoted, ",")))
	output := w.Exec(b, "/usr/bin/wrk", "-t1", fmt.Sprint("-c", connections), fmt.Sprint("-d", w.seconds), "--timeout=10s", "-s/load.lua", s.url)
	_, figures, _ := strings.Cut(output, "result ")
	var failed int
	if _, err := fmt.Sscan(figures, &result.calls, &result.rate, &result.p99, &failed); err != nil || failed > 0 {
		b.Fatalf("%s: %s", s.url, output)
	}
	return result
}

func get(path string, headers ...string) string {
	return strings.Join(append([]string{"GET " + path + " HTTP/1.1", "Host: " + domain}, headers...), "\r\n") + "\r\n\r\n"
}

func post(path string, size int, chunked bool) string {
	head, body := "POST "+path+" HTTP/1.1\r\nHost: "+domain+"\r\n", strings.Repeat("x", size)
	if chunked {
		return fmt.Sprintf("%sTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", head, size, body)
	}
	return fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", head, size, body)
}
