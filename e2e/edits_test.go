//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.com/pinch/internal/seeds"
	"example.com/pinch/modeltest"
)

func TestTheModelSeesTheClientsHistoryWhateverItsEdits(t *testing.T) {
	t.Parallel()
	for _, row := range []struct {
		cli    cli
		fixed  uint64
		rounds int
	}{{claudeCLI, 3, 2}, {codexCLI, 2, 1}, {geminiCLI, 2, 1}} {
		t.Run(row.cli.program, func(t *testing.T) {
			t.Parallel()
			seeds.RunFixed(t, row.fixed, func(t *testing.T, random *rand.Rand, seed uint64) {
				e := newEditingClient(t, row.cli, random, apiPaths()[seed%3])
				for _, edit := range drawEdits(random, row.rounds) {
					if err := e.step(edit); err != "" {
						t.Fatalf("with seed %d on %s, %s\nthe edits were:\n\t%s", seed, e.client.path, err, strings.Join(e.log, "\n\t"))
					}
				}
			})
		})
	}
}

// An edit is what a client does between an answer and its next request.
type edit struct {
	name  string
	apply func(*editingClient)
}

func edits() []edit {
	return []edit{
		{"go on", (*editingClient).goOn},
		{"go on with an image", (*editingClient).goOnWithImage},
		{"go on with more words", func(e *editingClient) { e.goOn(); e.reword(len(e.history) - 1) }},
		{"change the system prompt", func(e *editingClient) { e.client.system = e.fresh("Rule"); e.goOn() }},
		{"regenerate", func(e *editingClient) { e.drop(1) }},
		{"drop the last exchange and regenerate", func(e *editingClient) { e.drop(1); e.drop(2) }},
		{"edit the last message", func(e *editingClient) { e.drop(2); e.goOn() }},
		{"edit the last answer", func(e *editingClient) { e.reword(len(e.history) - 1); e.goOn() }},
		{"edit in the middle", func(e *editingClient) { e.reword(e.random.IntN(len(e.history))); e.goOn() }},
		{"mask old results", func(e *editingClient) { e.maskResults(); e.goOn() }},
		{"slide the window", func(e *editingClient) { e.goOn(); e.slide() }},
		{"add a message that is never kept", func(e *editingClient) { e.goOn(); e.unkept = e.fresh("Reminder") }},
		{"bring parallel calls from elsewhere", (*editingClient).bringCalls},
		{"fork, or return", (*editingClient).switchBranch},
		{"ask another backend", func(e *editingClient) { e.goOn(); e.client.model = "api/model" }},
		{"kill the CLI", func(e *editingClient) { e.killCLIs(); e.goOn() }},
	}
}

// drawEdits gives every edit in each round, so that even a short run has them all.
// Some come twice, as a client's habits do, and some are followed by a plain step.
func drawEdits(random *rand.Rand, rounds int) []edit {
	plain := edits()[0]
	drawn := []edit{plain, plain}
	for range rounds {
		for _, i := range random.Perm(len(edits())) {
			next := edits()[i]
			drawn = append(drawn, [][]edit{{next}, {next}, {next, next}, {next, plain}}[random.IntN(4)]...)
		}
	}
	return drawn
}

// An editingClient edits its history at random. That history alternates
// between the user and the assistant, and between requests it ends with an answer.
type editingClient struct {
	*world
	cli                cli
	cliModel, apiModel *modeltest.Server
	client             resender
	random             *rand.Rand

	history, otherBranch []modeltest.Message
	// unkept is a message that ends the next request and no later one.
	unkept string
	// rewritesIDs has the client drop the underscores from the ids of calls, as OpenClaw does.
	rewritesIDs bool
	texts       int
	log         []string
}

func newEditingClient(t *testing.T, c cli, random *rand.Rand, path string) *editingClient {
	w := newWorld(t)
	e := &editingClient{world: w, cli: c, random: random, cliModel: w.connect(c), apiModel: w.provider("api", modeltest.Anthropic)}
	w.chain(c.ref())
	w.set("gateway.live.spares", 1)
	e.client = resender{gateway: w.startGateway(), path: path, system: e.fresh("Rule")}
	e.rewritesIDs = random.IntN(4) == 0
	return e
}

// fresh returns a text like no other, so that none can stand in for another.
func (e *editingClient) fresh(kind string) string {
	e.texts++
	return fmt.Sprintf("%s %d: \"naïve\" <b> & 日本.", kind, e.texts)
}

// goOn answers the last calls, or else asks a question.
func (e *editingClient) goOn() {
	next := modeltest.Message{Role: "user"}
	if len(e.history) > 0 {
		for _, call := range e.history[len(e.history)-1].ToolCalls {
			next.ToolResults = append(next.ToolResults, modeltest.ToolResult{CallID: call.ID, Text: e.fresh("Result")})
		}
	}
	if len(next.ToolResults) == 0 {
		next.Text = e.fresh("Question")
	}
	e.history = append(e.history, next)
}

// goOnWithImage makes each image of another width.
func (e *editingClient) goOnWithImage() {
	e.goOn()
	var data bytes.Buffer
	e.must(png.Encode(&data, image.NewGray(image.Rect(0, 0, 16+e.texts, 16))))
	e.history[len(e.history)-1].Images = []modeltest.Image{{MediaType: "image/png", Data: data.Bytes()}}
}

// bringCalls adds a step that never passed through pinch.
func (e *editingClient) bringCalls() {
	e.goOn()
	step := modeltest.Message{Role: "assistant"}
	for range 2 {
		call := callLookup(e.fresh("Key")).ToolCalls[0]
		call.ID = fmt.Sprint("call_", e.texts)
		step.ToolCalls = append(step.ToolCalls, call)
	}
	e.history = append(e.history, step)
	e.goOn()
}

func (e *editingClient) reword(i int) { e.history[i].Text = e.fresh("Edit") }

// drop removes the last n messages, unless that is more than there are.
func (e *editingClient) drop(n int) {
	if n <= len(e.history) {
		e.history = e.history[:len(e.history)-n]
	}
}

func (e *editingClient) maskResults() {
	for i := range e.history {
		masked := slices.Clone(e.history[i].ToolResults)
		for j := range masked {
			masked[j].Text = "[cleared]"
		}
		e.history[i].ToolResults = masked
	}
}

// slide drops the oldest exchange. Within a tool loop it keeps the question that began it.
func (e *editingClient) slide() {
	if len(e.history) < 3 {
		return
	}
	if len(e.history[2].ToolResults) > 0 && len(e.history) > 3 {
		e.history = slices.Delete(e.history, 1, 3)
	} else if len(e.history[2].ToolResults) == 0 {
		e.history = e.history[2:]
	}
}

// switchBranch returns to the branch that was left, or forks from an earlier answer.
func (e *editingClient) switchBranch() {
	next := e.otherBranch
	if next == nil || e.random.IntN(3) == 0 {
		next = slices.Clone(e.history[:2+2*e.random.IntN(len(e.history)/2)])
	}
	e.history, e.otherBranch = next, e.history
	e.goOn()
}

func (e *editingClient) killCLIs() {
	for _, pid := range e.client.gateway.livePIDs("idle", "parked", "spare") {
		_ = syscall.Kill(-pid, syscall.SIGKILL) // It may have just gone.
		e.await("a killed CLI to go", func() bool { return syscall.Kill(pid, 0) != nil })
	}
}

// drawReply is text, or up to three calls at once, or both.
func (e *editingClient) drawReply() (reply modeltest.Reply) {
	calls := []int{0, 0, 0, 1, 1, 2, 3}[e.random.IntN(7)]
	// Gemini CLI gives a client parallel calls one request at a time, and Codex in any
	// order. So that client's history would not be the model's.
	if e.client.model == geminiCLI.ref() || e.client.model == codexCLI.ref() {
		calls = min(calls, 1)
	}
	if calls == 0 || e.random.IntN(2) == 0 {
		reply = modeltest.Text(e.fresh("Answer"))
	}
	for range calls {
		reply = reply.Then(callLookup(e.fresh("Key")))
	}
	return reply
}

// step makes an edit and a request, and says what went wrong.
func (e *editingClient) step(edit edit) (problem string) {
	e.client.model, e.unkept = e.cli.ref(), ""
	edit.apply(e)
	sent := slices.Clone(e.history)
	if e.unkept != "" {
		sent = append(sent, userSays(e.unkept))
	}
	server, allowed := e.cliModel, e.cli.additions()
	if e.client.model != e.cli.ref() {
		server, allowed = e.apiModel, additions{}
	}
	reply := e.drawReply()
	e.log = append(e.log, fmt.Sprintf("%s: %d messages, answered with %d calls", edit.name, len(sent), len(reply.ToolCalls)))
	server.Always(reply)

	earlier := len(server.Requests())
	answer, _, err := e.client.ask(sent)
	if err != nil {
		return err.Error()
	}
	seen := slices.DeleteFunc(server.Requests()[earlier:], isModelCheck)
	for _, request := range seen {
		if difference := allowed.difference(request, e.client.system, sent); difference != "" {
			return difference
		}
	}
	if len(seen) != 1 {
		return fmt.Sprintf("the model was called %d times for one request", len(seen))
	}
	given := modeltest.Message{Role: "assistant", Text: strings.Join(reply.Chunks, ""), ToolCalls: reply.ToolCalls}
	if !slices.Equal(linesOf(answer), linesOf(given)) {
		return fmt.Sprintf("the model answered %q, and the client got %q", linesOf(given), linesOf(answer))
	}
	for i, call := range answer.ToolCalls {
		if e.rewritesIDs {
			answer.ToolCalls[i].ID = strings.ReplaceAll(call.ID, "_", "")
		}
	}
	e.history = append(e.history, answer)
	return ""
}
