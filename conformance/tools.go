package conformance

import (
	"context"
	"encoding/json/jsontext"
	"fmt"
	"strings"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

func weatherTool() plugin.ToolSpec {
	return plugin.ToolSpec{
		Name: "get_weather", Description: "Returns a city's weather.",
		Schema: jsontext.Value(`{"type":"object","properties":{"city":{"type":"string"}},"required":["city"]}`),
	}
}

func callWeather(city string) modeltest.Reply {
	return modeltest.Call(weatherTool().Name, fmt.Sprintf(`{"city":%q}`, city))
}

func cityOf(args jsontext.Value) (string, error) {
	var parsed struct {
		City string `json:"city"`
	}
	err := plugin.DecodeJSON(args, &parsed)
	return parsed.City, err
}

func (t *trial) wantWeatherOffered() {
	t.Helper()
	if _, offered := t.server.Last().FindTool(weatherTool().Name); !offered {
		t.Errorf("the model was not offered %s, only %q", weatherTool().Name, t.server.Last().ToolNames())
	}
}

// Two turns, since a live process has to keep its tools.
func checkBridgeTool(t *trial) {
	t.tools = []plugin.Tool{{
		ToolSpec: weatherTool(),
		Run: func(_ context.Context, grant plugin.Grant, args jsontext.Value) ([]plugin.Part, error) {
			city, err := cityOf(args)
			return []plugin.Part{{Text: fmt.Sprintf("Rain in %s, for session %s.", city, grant.SessionKey)}}, err
		},
	}}
	for _, city := range []string{"Oslo", "Lima"} {
		t.server.Enqueue(modeltest.Text("Let me look.").Then(callWeather(city)), modeltest.Text("Take a coat."))
		result := t.run(pinch.Turn{Message: "How is the weather?", SessionKey: "trip"})
		t.wantWeatherOffered()
		t.wantSeenOnce("Rain in " + city + ", for session trip.")
		if got := strings.Join(strings.Fields(result.Text), " "); got != "Let me look. Take a coat." {
			t.Errorf("the answer is %q, want the text from before and after the tool", result.Text)
		}
	}
}

func checkClientTool(t *trial) {
	const question = "How is the weather?"
	turn := pinch.Turn{Plain: true, Tools: []plugin.ToolSpec{weatherTool()}, Messages: []plugin.Message{plugin.TextMessage(plugin.User, question)}}
	t.server.Enqueue(callWeather("Oslo"))
	result := t.run(turn)
	t.wantWeatherOffered()
	if result.Stop != plugin.StopToolUse || len(result.ToolCalls) != 1 {
		t.Fatalf("the turn stopped for %q with the calls %+v, want one call", result.Stop, result.ToolCalls)
	}
	call := result.ToolCalls[0]
	if city, err := cityOf(call.Args); err != nil || city != "Oslo" || call.Name != weatherTool().Name || call.ID == "" {
		t.Errorf("the call is %s %s with the id %q", call.Name, call.Args, call.ID)
	}

	turn.Messages = append(turn.Messages,
		plugin.Message{Role: plugin.Assistant, Parts: []plugin.Part{{Call: &call}}},
		plugin.Message{Role: plugin.User, Parts: []plugin.Part{{Result: &plugin.ToolResult{CallID: call.ID, Parts: []plugin.Part{{Text: "Sleet all day."}}}}}},
	)
	t.server.Enqueue(modeltest.Text("Stay inside."))
	t.wantText(t.run(turn), "Stay inside.")
	t.wantSeenOnce(question, "Sleet all day.")
	if results := t.server.Last().ToolResults(); (t.live || t.takesHistory.Load()) && (len(results) != 1 || !strings.Contains(results[0].Text, "Sleet all day.")) {
		t.Errorf("the waiting call was answered with %+v", results)
	}
}
