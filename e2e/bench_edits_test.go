//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/pinch/internal/fakecli"
	"example.com/pinch/modeltest"
)

// A habit is what a kind of client does to its history at every step.
type habit struct {
	name string
	// usesTools has the model call a tool at each step, so that each message but the first is a result.
	usesTools bool
	// hasClock changes the system prompt.
	hasClock bool
	// startsAnew makes each step another conversation.
	startsAnew bool
	// edit changes the history, which ends with the newest message. It is nil if the client changes nothing.
	edit func(c *habitualClient)
	// remind adds to one request what no later one has.
	remind func(request []modeltest.Message, reminder string) []modeltest.Message
}

func remindAfter(request []modeltest.Message, reminder string) []modeltest.Message {
	return append(request, userSays(reminder))
}

func remindWithin(request []modeltest.Message, reminder string) []modeltest.Message {
	request[len(request)-1].Text += "\n" + reminder
	return request
}

func replaceLastMessage(c *habitualClient) {
	if n := len(c.history); n > 3 {
		c.history = slices.Delete(c.history, n-3, n-1)
	}
}

// keepTenMessages keeps ten before the newest.
func keepTenMessages(c *habitualClient) { c.history = c.history[max(0, len(c.history)-11):] }

func maskAllButThreeResults(c *habitualClient) {
	if at := len(c.history) - 7; at > 0 {
		c.history[at].ToolResults = []modeltest.ToolResult{{CallID: c.history[at].ToolResults[0].CallID, Text: "[cleared]"}}
	}
}

// A habitualClient goes on with one conversation, in which no text comes twice.
type habitualClient struct {
	resender
	habit
	server  *modeltest.Server
	history []modeltest.Message
	// messageBytes is the size of a question or a result. An answer is a tenth of it.
	messageBytes int
	// written counts the bytes of text that the client and the model have made up.
	written int
}

func newHabitualClient(g *runningGateway, server *modeltest.Server, h habit, messageBytes int) *habitualClient {
	server.SetRecording(false)
	return &habitualClient{
		resender: resender{gateway: g, path: apiPaths()[0], model: "auto", system: bareSystemPrompt},
		habit:    h, server: server, messageBytes: messageBytes,
	}
}

// write returns words that neither repeat nor compress as one line of prose would.
func (c *habitualClient) write(size int) string {
	var text strings.Builder
	for text.Len() < size {
		fmt.Fprintf(&text, "%x ", rand.Uint32())
	}
	c.written += text.Len()
	return text.String() + "."
}

// step sends the next message, and returns how long that request took.
func (c *habitualClient) step() time.Duration {
	next, reply := userSays(c.write(c.messageBytes)), modeltest.Text(c.write(c.messageBytes/10))
	if c.usesTools {
		reply = callLookup(reply.Chunks[0])
		if n := len(c.history); n > 0 {
			next = modeltest.Message{Role: "user", ToolResults: []modeltest.ToolResult{{CallID: c.history[n-1].ToolCalls[0].ID, Text: next.Text}}}
		}
	}
	c.history = append(c.history, next)
	if c.hasClock {
		c.system = bareSystemPrompt + " The time is " + time.Now().Format(time.RFC3339Nano) + "."
	}
	if c.edit != nil {
		c.edit(c)
	}
	request := slices.Clone(c.history)
	if c.remind != nil {
		request = c.remind(request, c.write(c.messageBytes/10))
	}
	c.server.Always(reply)
	answer, took, err := c.ask(request)
	c.gateway.w.must(err)
	if answer.Text != strings.Join(reply.Chunks, "") || len(answer.ToolCalls) != len(reply.ToolCalls) {
		c.gateway.w.t.Fatalf("the model gave %+v, and the client got %+v", reply, answer)
	}
	c.history = append(c.history, answer)
	return took
}

// makeUpPast starts another conversation, of n messages that pinch has never seen.
func (c *habitualClient) makeUpPast(n int) {
	c.history = nil
	for i := range n {
		c.history = append(c.history, modeltest.Message{Role: []string{"user", "assistant"}[i%2], Text: c.write(c.messageBytes)})
	}
}

// editTargets are ratios to a bare CLI's turn.
type editTargets struct{ changedPrompt, changedTail, seeded, takenOver float64 }

func (c cli) editTargets() editTargets {
	return map[string]editTargets{"claude": {2, 3, 0.35, 1.25}, "codex": {5, 5, 0.75, 1}, "gemini": {2.5, 8, 0.1, 0.25}}[c.program]
}

// editingSide gives a client a gateway to itself, so that no other's processes push out its own.
// Its conversation starts with so many messages.
func editingSide(b *testing.B, c cli, goal float64, past int, h habit) side {
	w := newWorld(b)
	server := w.connect(c)
	w.chain(c.ref())
	client := newHabitualClient(w.startGateway(), server, h, 100)
	client.makeUpPast(past)
	client.step()
	return side{h.name + " (" + c.program + ")", atMost(goal), func() time.Duration {
		if h.startsAnew {
			client.makeUpPast(past)
		}
		return client.step()
	}}
}

// BenchmarkEdits times clients that change their history or system prompt at every step, against a live or a cold bare CLI.
func BenchmarkEdits(b *testing.B) {
	for _, c := range []cli{claudeCLI, codexCLI, geminiCLI} {
		goals := c.editTargets()
		bare := func(b *testing.B) bareCLI {
			w := newWorld(b)
			w.connect(c).SetRecording(false)
			return w.bare(c)
		}
		b.Run(c.program+"/live", func(b *testing.B) {
			turn := bare(b).live()
			compare(b, func() time.Duration { return turn("hi") },
				editingSide(b, c, goals.changedPrompt, 0, habit{name: "Follow-up with a changed system prompt", hasClock: true}),
				editingSide(b, c, goals.changedPrompt, 0, habit{name: "Tool step with a changed system prompt", hasClock: true, usesTools: true}),
				editingSide(b, c, goals.changedTail, 0, habit{name: "Follow-up with the last message edited", edit: replaceLastMessage}),
				editingSide(b, c, goals.changedTail, 0, habit{name: "Follow-up with the last message dropped", remind: remindAfter}),
				editingSide(b, c, goals.changedTail, 0, habit{name: "Tool step with the last message dropped", remind: remindAfter, usesTools: true}))
		})
		b.Run(c.program+"/cold", func(b *testing.B) {
			compare(b, bare(b).cold("hi"),
				editingSide(b, c, goals.seeded, 0, habit{name: "New conversation with a prompt never seen", hasClock: true, startsAnew: true}),
				editingSide(b, c, goals.seeded, 10, habit{name: "A sliding window of 10 messages", edit: keepTenMessages}),
				editingSide(b, c, goals.takenOver, 200, habit{name: "Taking over a history of 200 messages", startsAnew: true}))
		})
	}
}

// BenchmarkStoreGrowth weighs the store after 1,000 steps of each kind of client, against the text that was new in them.
func BenchmarkStoreGrowth(b *testing.B) {
	for _, h := range []habit{
		{name: "steady"},
		{name: "a clock in the system prompt", hasClock: true},
		{name: "a reminder on the newest message", remind: remindWithin},
		{name: "a last message that is dropped", remind: remindAfter, usesTools: true},
		{name: "the last message edited", edit: replaceLastMessage},
		{name: "a sliding window", edit: keepTenMessages},
		{name: "old results masked", edit: maskAllButThreeResults, usesTools: true},
	} {
		b.Run(h.name, func(b *testing.B) {
			w := newWorld(b)
			server := modeltest.Start(b)
			self, err := os.Executable()
			w.must(err)
			w.set("agents.defaults.cliBackends."+claudeCLI.backend, object{"command": self, "env": object{fakecli.URLVariable: server.URL}})
			w.chain(claudeCLI.ref())
			g := w.startGateway()
			client := newHabitualClient(g, server, h, 1000)
			for range 1000 {
				client.step()
			}
			g.signal(syscall.SIGTERM)
			g.wait()
			files, err := filepath.Glob(filepath.Join(w.state, "pinch.db*"))
			w.must(err)
			var size int64
			for _, file := range files {
				info, err := os.Stat(file)
				w.must(err)
				size += info.Size()
			}
			reportRatio("Store after 1,000 steps, against the unique text: "+h.name, float64(client.written)/1e6, float64(size)/1e6, "MB", atMost(3))
		})
	}
}
