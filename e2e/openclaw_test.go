//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/pinch"
	"example.com/pinch/modeltest"
)

// openClawIn returns the program that scripts/install-openclaw has put in a folder of e2e.
func openClawIn(folder string) string {
	return repoPath("e2e", folder, "node_modules", ".bin", "openclaw")
}

// tap returns a URL that leads to the gateway, and a server that reads a copy of each request.
func (g *runningGateway) tap() (string, *modeltest.Server) {
	t := g.w.t
	target, err := url.Parse(g.url)
	g.w.must(err)
	copies := modeltest.Start(t)
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			t.Error(err)
		}
		(&runningGateway{url: copies.URL}).send(r.URL.Path, string(body))
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	return front.URL, copies
}

// OpenClaw ends each request with a message that it never keeps, and rewrites the ids of calls.
func TestOpenClawRunsAToolLoopInRealTurnsStoredOnce(t *testing.T) {
	t.Parallel()
	const steps, question, conclusion = 30, "Read the book.", "I have read the book."
	w, user := newWorld(t), newWorld(t)
	model := w.connect(claudeCLI)
	w.chain(claudeCLI.ref())
	g := w.startGateway()
	address, copies := g.tap()
	user.write(".openclaw/openclaw.json", toJSON(object{
		"agents": object{"defaults": object{"model": object{"primary": "pinch/auto"}}},
		"models": object{"providers": object{"pinch": object{
			"api": modeltest.Anthropic, "baseUrl": address, "apiKey": g.token,
			"models": []object{{"id": "auto", "name": "auto", "contextWindow": 200_000, "maxTokens": 8000}},
		}}},
		// The loop needs none of them.
		"plugins": object{"enabled": false},
	}))
	texts := []string{question, conclusion}
	var script []modeltest.Reply
	for page := range steps {
		remark, content := fmt.Sprintf("Turning to page %d.", page), fmt.Sprintf("The text of page %d.", page)
		path := user.write(fmt.Sprintf(".openclaw/workspace/page%d.txt", page), content)
		script = append(script, modeltest.Text(remark).Then(modeltest.Call("read", toJSON(object{"path": path}))))
		texts = append(texts, remark, path, content)
	}
	script = append(script, modeltest.Text(conclusion))
	model.Handle(func(request *modeltest.Request) modeltest.Reply {
		return script[min(len(request.ToolResults()), steps)]
	})

	openClaw := user.start(user.command(openClawIn("openclaw"), "agent", "--local", "--agent", "main", "--message", question))
	// Its start alone takes a processor ten seconds, which on a busy machine is more than one wait allows.
	select {
	case <-openClaw.exited:
	case <-time.After(4 * patience):
	}
	if out := openClaw.wait().expect(0); !strings.Contains(out.stdout, conclusion) {
		t.Errorf("want the model's last words, but %s", out)
	}

	sent, seen := copies.Requests(), slices.DeleteFunc(model.Requests(), isModelCheck)
	if len(sent) != len(script) || len(seen) != len(script) {
		t.Fatalf("OpenClaw made %d requests and the model got %d, want %d of each", len(sent), len(seen), len(script))
	}
	for i, request := range sent {
		if difference := claudeCLI.additions().difference(seen[i], request.System, request.Messages); difference != "" {
			t.Fatalf("in request %d, %s", i+1, difference)
		}
	}
	assertStoredOnce(w, texts)
}

// assertStoredOnce checks that the store holds one conversation, which has each text once.
func assertStoredOnce(w *world, texts []string) {
	w.t.Helper()
	engine := w.engine(pinch.Options{})
	sessions, err := engine.Sessions(pinch.SessionFilter{Ended: true})
	w.must(err)
	if len(sessions) != 1 {
		w.t.Fatalf("the store holds %d conversations, want one", len(sessions))
	}
	transcript, err := engine.Transcript(sessions[0].Agent, sessions[0].ID, 0)
	w.must(err)
	stored := toJSON(transcript.Entries)
	for _, text := range texts {
		if n := strings.Count(stored, text); n != 1 {
			w.t.Fatalf("%q is stored %d times, want once, in %d messages:\n%.4000s", text, n, len(transcript.Entries), stored)
		}
	}
}
