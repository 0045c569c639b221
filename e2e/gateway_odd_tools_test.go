//go:build e2e

package e2e

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"example.com/pinch/modeltest"
)

// oddTools are of the kinds that some CLI drops, renames or confuses.
func oddTools() (tools []object) {
	add := func(name, schema string) {
		tools = append(tools, object{"name": name, "description": fmt.Sprintf("Odd tool %d.", len(tools)), "input_schema": jsontext.Value(schema)})
	}
	long := strings.Repeat("long_", 8)
	for _, name := range []string{
		"Bash", "mcp__notes__search-all", long + "a" + long, long + "b" + long, "a.b", "a b", "a-b", "a_b", "A_B", "天気", "時間",
	} {
		add(name, `{"type":"object"}`)
	}
	const branches = `[{"properties":{"n":{"type":"integer"}},"required":["n"]},{"$ref":"#/$defs/more"}],"$defs":{"more":{"properties":{"m":{}}}}`
	for _, keyword := range []string{"anyOf", "oneOf", "allOf"} {
		add(keyword, `{"`+keyword+`":`+branches+`}`)
	}
	add("old_draft", `{"properties":{"n":{"type":"INTEGER","required":true},"pair":{"items":[{},{}],"minItems":-1},"never":false}}`)
	add("odd_arguments", `{"properties":{"$filter":{"type":"integer"}},"required":["$filter"]}`)
	return tools
}

// offeredTool finds a tool in a request's JSON by the end of its description.
func offeredTool(value any, description string) object {
	var children []any
	switch value := value.(type) {
	case []any:
		children = value
	case object:
		if text, _ := value["description"].(string); strings.HasSuffix(text, description) {
			return value
		}
		for _, child := range value {
			children = append(children, child)
		}
	}
	for _, child := range children {
		if tool := offeredTool(child, description); tool != nil {
			return tool
		}
	}
	return nil
}

func TestGatewayLetsAModelCallEveryOddTool(t *testing.T) {
	eachRealCLI(t, func(t *testing.T, w *world, c cli) {
		u, model := startMessagesClient(w, c)
		odd := oddTools()
		u.tools = slices.Clone(odd)
		for i := range 150 {
			u.offer(fmt.Sprint("tool", i), "One of many.")
		}
		u.send(textBlock("Which tools are there?"))
		var request any
		w.must(json.Unmarshal(model.Last().Body, &request))
		if count := strings.Count(toJSON(request), "One of many."); count != 150 {
			t.Errorf("%d of 150 tools reached the model", count)
		}

		var aliases []string
		for _, tool := range odd {
			offered := offeredTool(request, tool["description"].(string))
			if offered == nil || len(offered["name"].(string)) > 64 {
				t.Fatalf("%s was offered as %v", tool["name"], offered)
			}
			argument := "n"
			if _, rest, isAliased := strings.Cut(toJSON(offered), `"_filter_`); isAliased {
				digest, _, _ := strings.Cut(rest, `"`)
				argument = "_filter_" + digest
			}
			aliases = append(aliases, offered["name"].(string))
			model.Enqueue(modeltest.Call(offered["name"].(string), toJSON(object{argument: 1})))
		}
		u.send(textBlock("Use each."))
		for _, tool := range odd {
			want := object{"n": 1.0}
			if tool["name"] == "odd_arguments" {
				want = object{"$filter": 1.0}
			}
			if len(u.calls) != 1 || u.calls[0]["name"] != tool["name"] || !reflect.DeepEqual(u.calls[0]["input"], want) {
				t.Fatalf("a call to %s gave %v", tool["name"], u.messages[len(u.messages)-1])
			}
			u.send(resultBlock(u.calls[0], textBlock("done")))
		}

		// An edit of the first message has the calls written into a session.
		u.messages[0] = object{"role": "user", "content": "List the tools."}
		u.send(textBlock("Thanks."))
		var seeded []string
		for _, message := range model.Last().Messages {
			for _, call := range message.ToolCalls {
				seeded = append(seeded, call.Name)
			}
		}
		if !slices.Equal(seeded, aliases) || model.Last().Count("$filter") > 0 {
			t.Errorf("the history names %q, but the tools are %q", seeded, aliases)
		}
	})
}

func TestGatewayTellsAClientsToolFromTheCLIsOwn(t *testing.T) {
	eachRealCLI(t, func(t *testing.T, w *world, c cli) {
		w.set("tools.exec.security", "full")
		u, model := startMessagesClient(w, c)
		u.model = "pinch"
		marker := filepath.Join(w.home, "ran")
		native := c.shell("touch " + marker)
		name := native.ToolCalls[0].Name
		u.offer(name, "The client's shell.")
		u.offer("session_status", "The client's status.")
		model.Enqueue(modeltest.Call("client_"+name, `{"n":1}`).Then(native), modeltest.Call("client_session_status", `{"n":1}`))
		u.send(textBlock("Use both shells."))
		for _, want := range []string{name, "session_status"} {
			if len(u.calls) != 1 || u.calls[0]["name"] != want || toJSON(u.calls[0]["input"]) != `{"n":1}` {
				t.Fatalf("a call to %s gave %v", want, u.calls)
			}
			u.send(resultBlock(u.calls[0], textBlock("done")))
		}
		if _, err := os.Stat(marker); err != nil {
			t.Errorf("the CLI's own shell did not run: %v", err)
		}
	})
}
