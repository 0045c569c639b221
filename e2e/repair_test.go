//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"example.com/pinch/modeltest"
)

func TestGatewayHasACLIRepairItsAnswer(t *testing.T) {
	eachRealCLI(t, func(t *testing.T, w *world, c cli) {
		u, model := startMessagesClient(w, c)
		u.offer("look", "Looks.")
		u.send(textBlock("turn-one"))

		// No CLI has an option for JSON without a schema, so the check is pinch's alone.
		model.Enqueue(modeltest.Text("Here is some prose."), modeltest.Text(`{"n":1}`))
		u.messages = append(u.messages, object{"role": "user", "content": "turn-two"})
		stream := u.g.send("/v1/chat/completions", toJSON(object{
			"model": "auto", "stream": true, "messages": u.messages, "response_format": object{"type": "json_object"},
		}))
		if !strings.Contains(stream.body, `{\"n\":1}`) || strings.Contains(stream.body, "some prose") {
			t.Fatalf("the client got %s", stream.body)
		}
		repair := model.Last()
		assertSeen(t, repair, 1, "turn-one", "turn-two", "not the JSON that was required")
		if own := repair.Messages[len(repair.Messages)-2]; own.Role != "assistant" || own.Text != "Here is some prose." {
			t.Errorf("the repair was not asked for in the session that gave the answer: %+v", repair.Messages)
		}

		u.messages = append(u.messages, object{"role": "assistant", "content": `{"n":1}`})
		u.toolChoice = object{"type": "tool", "name": "look"}
		model.Enqueue(modeltest.Text("I would rather not."), modeltest.Call("look", `{"n":2}`))
		if text := u.send(textBlock("turn-three")); text != "" || len(u.calls) != 1 {
			t.Fatalf("got %v", u.messages)
		}
		assertSeen(t, model.Last(), 0, "some prose")

		u.toolChoice = nil
		u.send(resultBlock(u.calls[0], textBlock("a-view")))
		assertSeen(t, model.Last(), 1, "turn-one", "turn-two", `{"n":1}`, "turn-three", "a-view")
		assertSeen(t, model.Last(), 0, "some prose", "rather not", "rejected")

		// A CLI may take the schema itself, and ask again before pinch does.
		model.Handle(func(request *modeltest.Request) modeltest.Reply {
			if request.Count(`want "integer"`) == 0 {
				return modeltest.Text(`{"n":"many"}`)
			}
			return modeltest.Text(`{"n":3}`)
		})
		schema := object{"type": "object", "properties": object{"n": object{"type": "integer"}}, "required": []string{"n"}, "additionalProperties": false}
		reply := u.g.send("/v1/chat/completions", toJSON(object{
			"model": "auto", "messages": []object{{"role": "user", "content": "How many?"}},
			"response_format": object{"type": "json_schema", "json_schema": object{"name": "count", "schema": schema}},
		}))
		if !strings.Contains(reply.body, `"content":"{\"n\":3}"`) {
			t.Errorf("the client got %s", reply.body)
		}
	})
}
