package gateway

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"example.com/pinch"
	"example.com/pinch/config"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
	"example.com/pinch/plugins"
)

const primaryRef, backupRef = "primary/model", "backup/model"

// story returns the first words of the answer that every healthy model gives, one to a chunk.
func story(words int) modeltest.Reply {
	var chunks []string
	for i := range words {
		chunks = append(chunks, fmt.Sprintf("word%d ", i+1))
	}
	return modeltest.Text(chunks...)
}

const storyWords = 60

func wholeStory() modeltest.Reply { return story(storyWords) }

// A faultRig is a client of one API, a gateway, and a primary and a backup that are
// healthy until told otherwise.
type faultRig struct {
	*testing.T
	api             servedAPI
	url             string
	primary, backup *modeltest.Server
}

func backupUsage() modeltest.Usage { return modeltest.Usage{Input: 21, Output: storyWords} }

func startFaultRig(t *testing.T, api servedAPI, timeoutSeconds int) *faultRig {
	r := &faultRig{T: t, api: api, primary: modeltest.Start(t), backup: modeltest.Start(t)}
	r.primary.Always(wholeStory())
	r.backup.Always(modeltest.Reply{Chunks: wholeStory().Chunks, Usage: backupUsage()})
	cfg, err := config.Parse(fmt.Appendf(nil, `{
		models: {providers: {
			primary: {api: "openai-completions", baseUrl: %q, timeoutSeconds: %d},
			backup: {api: "openai-completions", baseUrl: %q},
		}},
		agents: {defaults: {model: {primary: %q, fallbacks: [%q]}}},
	}`, r.primary.BaseURL(modeltest.OpenAIChat), timeoutSeconds, r.backup.BaseURL(modeltest.OpenAIChat), primaryRef, backupRef),
		config.Source{Environ: []string{"HOME=" + t.TempDir()}})
	if err != nil {
		t.Fatal(err)
	}
	engine, err := pinch.New(cfg, pinch.Options{Plugins: plugins.Standard()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = engine.Close() })
	mux := http.NewServeMux()
	mountModelAPIs(mux, engine, modelAPIOptions{})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

// A streamed answer is what a client made of one, and the body that it was made from.
type streamed struct {
	plugin.Reply
	text string
	err  error
	body bytes.Buffer
}

// RoundTrip keeps a copy of the response's body.
func (s *streamed) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	_, err = s.body.ReadFrom(response.Body)
	response.Body = io.NopCloser(bytes.NewReader(s.body.Bytes()))
	return response, err
}

func (s *streamed) isWhole() bool {
	return s.err == nil && s.Stop == plugin.StopEnd && s.text == strings.Join(wholeStory().Chunks, "")
}

func (r *faultRig) ask() *streamed {
	got := new(streamed)
	request := &plugin.Request{Model: "auto", Messages: []plugin.Message{plugin.TextMessage(plugin.User, "Count to sixty.")}}
	got.Reply, got.err = r.api.client(r.Context(), plugin.Endpoint{BaseURL: r.url, Client: &http.Client{Transport: got}}, request, func(e plugin.Event) {
		if e.Kind == plugin.TextDelta {
			got.text += e.Text
		}
	})
	return got
}

// expectStory asks, and wants the exact text under a model's name.
func (r *faultRig) expectStory(model string) *streamed {
	r.Helper()
	got := r.ask()
	if named := lastModel(got.body.String()); !got.isWhole() || named != model {
		r.Fatalf("got %q and %v from %s, want the whole text from %s", got.text, got.err, named, model)
	}
	return got
}

// expectContinued wants a story that the primary began and the backup finished.
func (r *faultRig) expectContinued() {
	r.Helper()
	// The Messages API names the model only at the start.
	if r.api.protocol == modeltest.Anthropic {
		r.expectStory(primaryRef)
	} else {
		r.expectStory(backupRef)
	}
	r.expectCalls(1, 1)
}

func (r *faultRig) expectCalls(primary, backup int) {
	r.Helper()
	if r.primary.Count() != primary || r.backup.Count() != backup {
		r.Errorf("the primary got %d calls and the backup %d, want %d and %d", r.primary.Count(), r.backup.Count(), primary, backup)
	}
}
