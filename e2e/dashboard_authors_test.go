//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"example.com/pinch/modeltest"
)

func TestDashboardShowsBothAuthorsAndARefusal(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first, second := w.provider("first", modeltest.Anthropic), w.provider("second", modeltest.OpenAIChat)
	w.chain("first/model", "second/model")
	g := w.startGateway()
	b := w.openDashboard()

	first.Enqueue(modeltest.Refusal())
	b.visit("Chat")
	b.say("Do harm.")
	b.see(".reply .note", "first/model refused the request", "content filtering policy")

	first.Always(modeltest.Text("It was a dark ").Then(modeltest.Cut()))
	second.Always(modeltest.Text("It was a dark and stormy night."))
	const request = `{"model":"pinch","stream":true,"messages":[{"role":"user","content":"Tell a story."}]}`
	if reply := g.send("/v1/chat/completions", request, "X-Pinch-Session", "story"); !strings.Contains(reply.body, "[DONE]") {
		t.Fatalf("got %+v", reply)
	}
	b.visit("Sessions")
	b.see("tbody tr:first-child", "story")
	b.click("tbody a")
	b.see(".message.assistant", "It was a dark and stormy night.", "Begun by first/model, finished by second/model")
	b.see(".timeline", "Wrote 14 characters of the answer")
}
