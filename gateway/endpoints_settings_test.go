package gateway

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"example.com/pinch/modeltest"
)

func TestWhatAnAPICannotTakeIsEnforcedOrNamed(t *testing.T) {
	t.Parallel()
	rig := startAPIs(t, modeltest.OpenAIResponses, modelAPIOptions{})
	rig.first.Always(modeltest.Text("one EN", "D two").Then(modeltest.Call("look", `{}`)))
	for _, stream := range []bool{false, true} {
		got := rig.call(chatPath, fmt.Sprintf(`{"model":"auto","stream":%t,"temperature":0.2,"seed":1,"stop":"END",
			"tools":[{"type":"function","function":{"name":"look"}}],"messages":[{"role":"user","content":"hi"}]}`, stream))
		rig.expect(got, http.StatusOK, `"content":"one `, `"finish_reason":"stop"`)
		if strings.Contains(got.body, "two") || strings.Contains(got.body, "tool_calls") {
			t.Errorf("the answer goes past the stop sequence: %s", got.body)
		}
		if ignored := got.header.Get("x-pinch-ignored"); ignored != "seed, temperature" {
			t.Errorf("stream %t: ignored %q", stream, ignored)
		}
	}
}
