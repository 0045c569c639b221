//go:build e2e

package e2e

import (
	"context"
	"encoding/json/v2"
	"io"
	"net/http"
	"slices"
	"strings"
	"syscall"

	"example.com/pinch"
	"example.com/pinch/internal/gatewayapi"
)

// A runningGateway is `pinch gateway run` on a free port.
type runningGateway struct {
	*process
	url, token string
}

// startGateway returns once the gateway listens. It is stopped when the test ends.
func (w *world) startGateway() *runningGateway {
	w.t.Helper()
	p := w.start(w.pinchCommand("gateway", "run", "--port", "0"))
	p.await("the gateway's URL", func() bool { return strings.HasSuffix(p.stdout.String(), "\n") })
	token := w.pinch("gateway", "token").expect(0).stdout
	return &runningGateway{process: p, url: strings.TrimSpace(p.stdout.String()), token: strings.TrimSpace(token)}
}

func (g *runningGateway) signal(signal syscall.Signal) {
	g.w.t.Helper()
	g.w.must(g.cmd.Process.Signal(signal))
}

// awaitLog waits until the log holds a text n times.
func (g *runningGateway) awaitLog(text string, n int) {
	g.w.t.Helper()
	g.await(text+" in the log", func() bool { return strings.Count(g.stderr.String(), text) >= n })
}

// open sends a request with the token: a GET if it has no body. Headers come in
// pairs. Unlike the other methods, it may be called from any goroutine.
func (g *runningGateway) open(ctx context.Context, path, body string, headers ...string) (*http.Response, error) {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(ctx, method, g.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+g.token)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	return http.DefaultClient.Do(request)
}

type httpReply struct {
	status int
	header http.Header
	body   string
}

// send is open for a whole response. A failure to get one has status zero, and
// the error for a body.
func (g *runningGateway) send(path, body string, headers ...string) httpReply {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	response, err := g.open(ctx, path, body, headers...)
	if err != nil {
		return httpReply{body: err.Error()}
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return httpReply{body: err.Error()}
	}
	return httpReply{response.StatusCode, response.Header, string(data)}
}

// fetch is send for a JSON response that must be a 200.
func (g *runningGateway) fetch(into any, path, body string, headers ...string) {
	g.w.t.Helper()
	reply := g.send(path, body, headers...)
	if reply.status != http.StatusOK {
		g.w.t.Fatalf("%s answered %d: %s\nthe log:\n%s", path, reply.status, reply.body, g.stderr.String())
	}
	g.w.must(json.Unmarshal([]byte(reply.body), into))
}

func (g *runningGateway) status() (status gatewayapi.Status) {
	g.w.t.Helper()
	g.fetch(&status, "/pinch/v1/status", "")
	return status
}

// livePIDs lists the CLI processes that wait in any of some states.
func (g *runningGateway) livePIDs(states ...string) (pids []int) {
	g.w.t.Helper()
	for _, process := range g.status().Processes {
		if slices.Contains(states, process.State) {
			pids = append(pids, process.PID)
		}
	}
	slices.Sort(pids)
	return pids
}

// turn runs a turn over the gateway's own API, and fails the test unless it is answered.
func (g *runningGateway) turn(turn pinch.Turn) *pinch.Result {
	g.w.t.Helper()
	client, err := gatewayapi.Find(g.w.state)
	g.w.must(err)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	result, err := client.Run(ctx, turn)
	g.w.must(err)
	return result
}
