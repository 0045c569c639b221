//go:build e2e

package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/json/v2"
	"fmt"
	"image"
	"image/png"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/pinch/modeltest"
)

// A vendorClient is a vendor's own library, driven by clients/drive.js.
type vendorClient struct {
	*process
	api    string
	stdin  io.Writer
	steps  int
	stream bool
}

type clientOutcome struct {
	Text   string   `json:"text"`
	Deltas []string `json:"deltas"`
	Calls  []struct {
		ID   string            `json:"id"`
		Name string            `json:"name"`
		Args map[string]string `json:"args"`
	} `json:"calls"`
	Stop         string `json:"stop"`
	OutputTokens int    `json:"outputTokens"`
	// Error is the class of what the library threw.
	Error      string `json:"error"`
	Message    string `json:"message"`
	RetryAfter string `json:"retryAfter"`
}

func (g *runningGateway) vendorClient(api string) *vendorClient {
	cmd := g.w.command("node", repoPath("e2e", "clients", "drive.js"), api, g.url, g.token)
	stdin, err := cmd.StdinPipe()
	g.w.must(err)
	return &vendorClient{process: g.w.start(cmd), api: api, stdin: stdin}
}

// take runs one Step of drive.js. The model defaults to auto.
func (c *vendorClient) take(step object) (outcome clientOutcome) {
	c.w.t.Helper()
	if step["stream"] = c.stream; step["model"] == nil {
		step["model"] = "auto"
	}
	_, err := fmt.Fprintln(c.stdin, toJSON(step))
	c.w.must(err)
	c.steps++
	c.await("the client", func() bool { return strings.Count(c.stdout.String(), "\n") == c.steps })
	c.w.must(json.Unmarshal([]byte(strings.Split(c.stdout.String(), "\n")[c.steps-1]), &outcome))
	return outcome
}

// A clientTrial is a vendor's library, a gateway, Claude Code and its model, in a row.
type clientTrial struct {
	*testing.T
	*vendorClient
	gateway *runningGateway
	model   *modeltest.Server
}

func TestGatewayServesTheVendorsLibraries(t *testing.T) {
	t.Parallel()
	for _, api := range []string{"chat", "responses", "messages"} {
		t.Run(api, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			model := modeltest.Start(t)
			w.subscribeClaude(model.URL, "ada")
			w.chain(claudeCLI.ref())
			g := w.startGateway()
			client := g.vendorClient(api)
			for _, client.stream = range []bool{false, true} {
				for _, step := range []struct {
					name string
					run  func(clientTrial)
				}{
					{"text and image", clientTrial.textAndImage}, {"parallel tools", clientTrial.parallelTools},
					{"schema", clientTrial.schema}, {"errors", clientTrial.errors},
				} {
					model.Reset()
					t.Run(fmt.Sprintf("%s stream=%t", step.name, client.stream), func(t *testing.T) { step.run(clientTrial{t, client, g, model}) })
				}
			}
			model.Reset()
			t.Run("ends in mid-stream", func(t *testing.T) { clientTrial{t, client, g, model}.endsInMidStream() })
		})
	}
}

func (c clientTrial) textAndImage() {
	var picture bytes.Buffer
	c.w.must(png.Encode(&picture, image.NewGray(image.Rect(0, 0, 24, 16))))
	c.model.Enqueue(modeltest.Text("A grey ", "squäre ", "🦀."))
	got := c.take(object{"system": "Answer like a sailor.", "text": "What is this?", "png": base64.StdEncoding.EncodeToString(picture.Bytes())})
	stop := map[string]string{"chat": "stop", "responses": "completed", "messages": "end_turn"}[c.api]
	if got.Text != "A grey squäre 🦀." || got.Stop != stop || got.OutputTokens != 5 || c.stream && strings.Join(got.Deltas, "") != got.Text {
		c.Fatalf("got %+v", got)
	}
	if got = c.take(object{"follow": true, "text": "How large?"}); got.Text != modeltest.DefaultText {
		c.Fatalf("the follow-up got %+v", got)
	}
	last := c.model.Last()
	assertSeen(c, last, 1, "Answer like a sailor.", "What is this?", "A grey squäre 🦀.", "How large?")
	assertSeen(c, last, 0, "<conversation_history>")
	if images := last.Images(); len(images) != 1 || !bytes.Equal(images[0].Data, picture.Bytes()) || len(last.Tools) > 0 {
		c.Errorf("the model got %d images and the tools %q", len(images), last.ToolNames())
	}
}

func (c clientTrial) parallelTools() {
	tool := object{"name": "weather", "schema": object{"type": "object", "properties": object{"city": object{"type": "string"}}}}
	c.model.Enqueue(
		modeltest.Text("Looking.").Then(modeltest.Call("weather", `{"city":"Oslo"}`)).Then(modeltest.Call("weather", `{"city":"São \"Paulo\""}`)),
		modeltest.Text("One is colder."),
	)
	got := c.take(object{"text": "Compare them.", "tool": tool})
	stop := map[string]string{"chat": "tool_calls", "responses": "completed", "messages": "tool_use"}[c.api]
	if got.Text != "Looking." || got.Stop != stop || len(got.Calls) != 2 || got.Calls[0].ID == got.Calls[1].ID ||
		got.Calls[0].Name != "weather" || got.Calls[0].Args["city"] != "Oslo" || got.Calls[1].Args["city"] != `São "Paulo"` {
		c.Fatalf("got %+v", got)
	}
	// A client may answer in any order.
	results := []object{{"id": got.Calls[1].ID, "text": "31 degrees"}, {"id": got.Calls[0].ID, "text": "4 degrees"}}
	want := map[string]string{got.Calls[0].ID: "4 degrees", got.Calls[1].ID: "31 degrees"}
	if got = c.take(object{"follow": true, "tool": tool, "results": results}); got.Text != "One is colder." || c.model.Count() != 2 {
		c.Fatalf("after %d model calls got %+v", c.model.Count(), got)
	}
	seen := c.model.Last().ToolResults()
	if len(seen) != 2 || slices.ContainsFunc(seen, func(r modeltest.ToolResult) bool {
		return !strings.HasPrefix(r.Text, want[r.CallID]) || want[r.CallID] == ""
	}) {
		c.Errorf("the model got the results %+v, want %v", seen, want)
	}
}

func (c clientTrial) schema() {
	schema := object{"type": "object", "properties": object{"knots": object{"type": "integer"}}, "required": []string{"knots"}, "additionalProperties": false}
	c.model.Enqueue(modeltest.Text("Let me see.").Then(modeltest.Call("StructuredOutput", `{"knots": 12}`)))
	if got := c.take(object{"text": "How fast?", "schema": schema}); got.Text != `{"knots":12}` {
		c.Errorf("got %+v", got)
	}
	if body := string(c.model.Last().Body); strings.Count(body, `"required":["knots"]`) != 1 {
		c.Errorf("the schema is not once in %s", body)
	}
	c.model.Always(modeltest.Text(`{"knots": "plenty"}`))
	if got := c.take(object{"text": "How fast?", "schema": schema}); got.Error != "InternalServerError" || len(got.Deltas) > 0 {
		c.Errorf("an answer that breaks the schema gave %+v", got)
	}
}

func (c clientTrial) errors() {
	for class, step := range map[string]object{
		"AuthenticationError": {"text": "hi", "token": "wrong"},
		"NotFoundError":       {"text": "hi", "model": "no-such-model"},
		"BadRequestError":     {"text": "hi", "png": base64.StdEncoding.EncodeToString([]byte("no picture"))},
	} {
		if got := c.take(step); got.Error != class || c.model.Count() > 0 {
			c.Errorf("want %s and no model call, got %+v", class, got)
		}
	}
	c.model.Always(modeltest.SubscriptionLimit(time.Now().Add(time.Hour)))
	// In seconds, most of an hour has four digits.
	if got := c.take(object{"text": "hi"}); got.Error != "RateLimitError" || len(got.RetryAfter) != 4 || len(got.Deltas) > 0 {
		c.Errorf("a spent quota gave %+v", got)
	}
}

func (c clientTrial) endsInMidStream() {
	c.model.Enqueue(modeltest.Text("It was a dark ", "and stormy\n").Then(modeltest.Hang()))
	if got := c.take(object{"text": "Tell a story.", "abort": true}); got.Error != "APIUserAbortError" {
		c.Errorf("an abort gave %+v", got)
	}
	c.gateway.await("the turn to end", func() bool { return c.gateway.status().Requests == 0 })

	c.model.Always(modeltest.Text("It was a dark ", "and stormy\n").Then(modeltest.StreamError(http.StatusBadRequest)))
	if got := c.take(object{"text": "Tell a story."}); got.Error != "APIError" || strings.Join(got.Deltas, "") != "It was a dark and stormy\n" {
		c.Errorf("a failure after some text gave %+v", got)
	}
}

// The client is itself an agent, with its own tools. An API takes its first step,
// and Claude Code the rest.
func TestGatewayKeepsARealAgentGoingThroughA429(t *testing.T) {
	t.Parallel()
	for _, c := range []cli{claudeCLI, codexCLI} {
		t.Run(c.program, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			fallback := w.connect(claudeCLI)
			primary := w.provider("api", map[string]modeltest.Protocol{"claude": modeltest.Anthropic, "codex": modeltest.OpenAIResponses}[c.program])
			w.chain("api/model", claudeCLI.ref())
			g := w.startGateway()

			step := func(name string) modeltest.Reply {
				return c.shell(fmt.Sprintf("echo %s >> steps.txt; echo did-$((20+1))-%[1]s", name))
			}
			primary.Enqueue(modeltest.Text("Starting.").Then(step("one")))
			primary.Always(modeltest.RateLimit(time.Hour))
			fallback.Enqueue(step("two"), modeltest.Text("One more.").Then(step("three")), modeltest.Text("All three are done."))

			user := newWorld(t)
			out := user.start(agentAsClient(user, c, g, "Do the three steps.")).wait().expect(0)
			steps, _ := os.ReadFile(filepath.Join(user.home, "steps.txt"))
			if strings.TrimSpace(out.stdout) != "All three are done." || string(steps) != "one\ntwo\nthree\n" {
				t.Fatalf("the steps were %q, and %s\nthe gateway's log:\n%s", steps, out, g.stderr.String())
			}
			last := fallback.Last()
			assertSeen(t, last, 1, "Do the three steps.", "did-21-one", "did-21-two", "did-21-three")
			// The API's step too is a real call and result.
			if results := last.ToolResults(); len(results) != 3 || primary.Count() != 2 || fallback.Count() != 3 {
				t.Errorf("after %d calls to the API and %d to the CLI's model, that had the results %+v\n%s", primary.Count(), fallback.Count(), results, g.stderr.String())
			}
		})
	}
}

// agentAsClient sets a CLI up as docs/gateway.md says.
func agentAsClient(w *world, c cli, g *runningGateway, task string) *exec.Cmd {
	if c.program == "claude" {
		w.env["ANTHROPIC_BASE_URL"], w.env["ANTHROPIC_AUTH_TOKEN"] = g.url, g.token
		w.env["ANTHROPIC_MODEL"], w.env["ANTHROPIC_DEFAULT_HAIKU_MODEL"] = "auto", "auto"
		return w.command("claude", "-p", task, "--permission-mode", "bypassPermissions")
	}
	w.env["PINCH_GATEWAY_TOKEN"] = g.token
	w.write(".codex/config.toml", fmt.Sprintf(`[model_providers.pinch]
name = "pinch"
base_url = "%s/v1"
env_key = "PINCH_GATEWAY_TOKEN"
wire_api = "responses"
`, g.url))
	return w.command("codex", "exec", "-m", "auto", "-c", "model_provider=pinch",
		"--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox", "-c", "analytics.enabled=false", task)
}

func TestGatewayServesOpencode(t *testing.T) {
	t.Parallel()
	w, model := claudeWorld(t)
	model.Handle(func(r *modeltest.Request) modeltest.Reply {
		// It also asks for a title, without tools.
		if _, offered := r.FindTool("bash"); offered && len(r.ToolResults()) == 0 {
			return modeltest.Call("bash", `{"command":"echo did-$((20+1))","description":"Add"}`)
		}
		return modeltest.Text(fmt.Sprintf("I saw the sum %d times.", r.Count("did-21")))
	})
	g := w.startGateway()
	user := newWorld(t)
	user.env["PINCH_GATEWAY_TOKEN"], user.env["OPENCODE_DISABLE_MODELS_FETCH"] = g.token, "1"
	user.write(".config/opencode/opencode.json", toJSON(object{"model": "pinch/auto", "provider": object{"pinch": object{
		"npm": "@ai-sdk/openai-compatible", "models": object{"auto": object{}},
		"options": object{"baseURL": g.url + "/v1", "apiKey": "{env:PINCH_GATEWAY_TOKEN}"},
	}}}))
	if out := user.start(user.command("opencode", "run", "Add them up.")).wait().expect(0); !strings.Contains(out.stdout, "I saw the sum 1 times.") {
		t.Error(out)
	}
}
