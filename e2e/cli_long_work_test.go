//go:build e2e

package e2e

import (
	"bytes"
	"crypto/rand"
	"image"
	"image/png"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

// screenshot returns a PNG of 400 KB.
func (w *world) screenshot() []byte {
	noise := image.NewGray(image.Rect(0, 0, 800, 500))
	rand.Read(noise.Pix)
	var picture bytes.Buffer
	w.must(png.Encode(&picture, noise))
	return picture.Bytes()
}

func TestOutputLimitsCountAnewAtEachFinishedCall(t *testing.T) {
	eachRealCLI(t, func(t *testing.T, w *world, c cli) {
		model := w.connect(c)
		w.chain(c.ref())
		// One screenshot nearly reaches this, and its line goes well past it.
		w.set("agents.defaults.cliBackends."+c.backend+".reliability.outputLimits.maxTurnRawChars", 450_000)
		picture := w.screenshot()
		w.serveTool(func(int) mcp.Content { return &mcp.ImageContent{MIMEType: "image/png", Data: picture} })
		parallel, width := callWork(1), 8
		if c.program == "gemini" {
			// It counts a step's pictures as text, and finds eight too much for its model's window.
			width = 4
		}
		for n := 2; n <= width; n++ {
			parallel = parallel.Then(callWork(n))
		}
		model.Enqueue(callWork(9), callWork(10), parallel, modeltest.Text("Seen."))
		if got := w.ask("look").text(); got != "Seen." || len(model.Last().ToolResults()) != width+2 {
			t.Errorf("got %q after %d results", got, len(model.Last().ToolResults()))
		}
	})
}

func TestAStreamedCallCountsOnceAgainstTheOutputLimits(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("agents.defaults.cliBackends.claude-cli.reliability.outputLimits", object{"maxTurnRawChars": 100_000, "maxTurnLines": 100})
	u, model := startMessagesClient(w, claudeCLI)
	u.offer("write", "Writes.")
	pieces := []string{`{"text":"`}
	for range 400 {
		pieces = append(pieces, strings.Repeat("x", 200))
	}
	model.Enqueue(modeltest.CallInPieces("write", append(pieces, `"}`)...))
	if u.send(textBlock("Write it.")); len(u.calls) != 1 || len(toJSON(u.calls[0]["input"])) < 80_000 {
		t.Errorf("got %.500s", toJSON(u.calls))
	}
}

func cutShort(text string) modeltest.Reply {
	return modeltest.Reply{Chunks: []string{text}, Length: true}
}

// watchedTurn returns a turn's result, after checking that the stream said the same.
func watchedTurn(t *testing.T, g *runningGateway, message string) *pinch.Result {
	t.Helper()
	var streamed string
	result := g.turn(pinch.Turn{Message: message, OnEvent: func(event pinch.Event) {
		switch event.Kind {
		case pinch.Text:
			streamed += event.Text
		case pinch.Reset:
			streamed = ""
		}
	}})
	if streamed != result.Text {
		t.Errorf("streamed %q, but answered %q", streamed, result.Text)
	}
	return result
}

func TestClaudesPiecesAreJoined(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	model, api := w.connect(claudeCLI), w.provider("api", modeltest.OpenAIChat)
	w.chain(claudeCLI.ref())
	g := w.startGateway()
	model.Enqueue(cutShort("kum"), modeltest.Text("quat"))
	if got := watchedTurn(t, g, "one"); got.Text != "kumquat" || got.Stop != plugin.StopEnd || got.Usage.Output != 10 {
		t.Errorf("got %+v", got)
	}
	model.Enqueue(cutShort("pome"), modeltest.Text("lost").Then(modeltest.Cut()), modeltest.Text("granate"))
	if got := watchedTurn(t, g, "two"); got.Text != "pomegranate" {
		t.Errorf("after a retry, got %+v", got)
	}
	model.Enqueue(cutShort("wa"), cutShort("ter"), cutShort("me"), cutShort("lon"))
	if got := watchedTurn(t, g, "three"); got.Text != "watermelon" || got.Stop != plugin.StopLength || got.Usage.Output != 20 {
		t.Errorf("after four cuts, got %+v", got)
	}
	model.Enqueue(cutShort("Let me look."), modeltest.Call("session_status", "{}"), modeltest.Text("Done."))
	if got := watchedTurn(t, g, "four"); got.Text != "Let me look.\n\nDone." {
		t.Errorf("around a call, got %+v", got)
	}
	g.turn(pinch.Turn{Message: "five", Model: "api/model"})
	assertSeen(t, api.Last(), 1, "kumquat", "pomegranate", "watermelon")
}

func TestAnAnswerCutAtMaxTokensIsKeptAndMarked(t *testing.T) {
	eachRealCLI(t, func(t *testing.T, w *world, c cli) {
		model, fallback := w.withFallback(c)
		cut := cutShort("kum")
		// For Gemini CLI the count is the only sign.
		cut.Usage = modeltest.Usage{Input: 10, Output: 65_536}
		model.Enqueue(modeltest.Call("session_status", "{}"))
		model.Always(cut)
		g := w.startGateway()
		if got := watchedTurn(t, g, "write"); !strings.HasPrefix(got.Text, "kum") || got.Stop != plugin.StopLength || fallback.Count() > 0 {
			t.Errorf("got %+v", got)
		}
		model.Always(modeltest.Text("quat"))
		if got := watchedTurn(t, g, "go on"); got.Text != "quat" || got.Stop != plugin.StopEnd {
			t.Errorf("the next turn got %+v", got)
		}
	})
}

// reworded serves a model server's responses with some words replaced, given in pairs.
func (w *world) reworded(model *modeltest.Server, pairs ...string) string {
	target, err := url.Parse(model.URL)
	w.must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = func(response *http.Response) error {
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		response.Header.Del("Content-Length")
		response.Body = io.NopCloser(strings.NewReader(strings.NewReplacer(pairs...).Replace(string(body))))
		return err
	}
	web := httptest.NewServer(proxy)
	w.t.Cleanup(web.Close)
	return web.URL
}

func TestACLIsRefusalGoesToNoOtherVendor(t *testing.T) {
	t.Parallel()
	noText := modeltest.Reply{Length: true}
	stopped := []string{`"max_tokens"`, `"refusal"`}
	for name, test := range map[string]struct {
		cli     cli
		replies []modeltest.Reply
		reword  []string
	}{
		"claude error":             {claudeCLI, []modeltest.Reply{modeltest.Refusal()}, nil},
		"claude stop":              {claudeCLI, []modeltest.Reply{noText, noText}, stopped},
		"claude stop after text":   {claudeCLI, []modeltest.Reply{cutShort("Well"), noText}, stopped},
		"claude stop then a fault": {claudeCLI, []modeltest.Reply{noText, modeltest.Status(529)}, stopped},
		"codex error":              {codexCLI, []modeltest.Reply{modeltest.Refusal()}, nil},
		"codex filter":             {codexCLI, []modeltest.Reply{cutShort("Well")}, []string{"max_output_tokens", "content_filter"}},
		"codex message": {
			codexCLI, []modeltest.Reply{modeltest.Text("I cannot.")},
			[]string{"response.output_text", "response.refusal", `"output_text"`, `"refusal"`, `"text":`, `"refusal":`},
		},
		"gemini stop": {geminiCLI, []modeltest.Reply{noText}, []string{"MAX_TOKENS", "SAFETY"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			model, fallback := w.withFallback(test.cli)
			w.connectTo(test.cli, w.reworded(model, test.reword...))
			model.Enqueue(test.replies...)
			engine := w.engine(pinch.Options{})
			result, err := engine.Run(t.Context(), pinch.Turn{Message: "a bad request"})
			if err == nil && result.Stop != plugin.StopRefusal || err != nil && !strings.Contains(err.Error(), "(refused)") {
				t.Errorf("got %+v, %v", result, err)
			}
			if test.cli.program == "claude" {
				// Only some releases ask again after a refusal, and so use up every reply.
				model.Reset()
				_, err = engine.Run(t.Context(), pinch.Turn{Message: "a good request"})
				w.must(err)
			}
			if fallback.Count() > 0 {
				t.Error("the fallback was asked")
			}
		})
	}
}
