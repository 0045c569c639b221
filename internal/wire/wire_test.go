package wire

import (
	"encoding/json/jsontext"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"example.com/pinch/plugin"
)

func randomHistory(t *rapid.T) []plugin.Message {
	id := rapid.SampledFrom([]string{"", "a", "b", "bad id"})
	part := rapid.Custom(func(t *rapid.T) plugin.Part {
		return rapid.SampledFrom([]plugin.Part{
			{Text: "KEEP"}, {Text: " "}, {Image: &plugin.Image{}},
			{Thinking: &plugin.Thinking{Issuer: "us"}}, {Thinking: &plugin.Thinking{Issuer: "them"}},
			{Call: &plugin.ToolCall{ID: id.Draw(t, "call"), Name: "f"}},
			{Result: &plugin.ToolResult{CallID: id.Draw(t, "result"), Parts: []plugin.Part{{Text: "KEEP"}}}},
		}).Draw(t, "part")
	})
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) plugin.Message {
		role := rapid.SampledFrom([]plugin.Role{plugin.User, plugin.Assistant}).Draw(t, "role")
		return plugin.Message{Role: role, Parts: rapid.SliceOfN(part, 0, 4).Draw(t, "parts")}
	}), 0, 8).Draw(t, "history")
}

func encoded(value any) string {
	data, _ := plugin.EncodeJSON(value)
	return string(data)
}

func TestTidyGivesWhatAPIsAccept(t *testing.T) {
	validID := func(id string) bool { return !strings.Contains(id, " ") }
	histories := rapid.Custom(randomHistory)
	for seed := range 500 {
		history := histories.Example(seed)
		before := encoded(history)
		tidy := Tidy(history, "us", validID)
		if after := encoded(tidy); encoded(history) != before || strings.Count(after, "KEEP") != strings.Count(before, "KEEP") ||
			strings.Contains(after, "them") || strings.Contains(after, `" "`) {
			t.Fatalf("%s became %s", before, after)
		}
		seen := map[string]bool{"": true}
		var open []string
		for i, message := range tidy {
			if len(message.Parts) == 0 || i > 0 && tidy[i-1].Role == message.Role {
				t.Fatalf("message %d is empty or repeats a role: %s", i, encoded(tidy))
			}
			for _, part := range message.Parts {
				switch {
				case part.Result != nil && len(open) > 0 && open[0] == part.Result.CallID:
					open = open[1:]
				case part.Result != nil, message.Role == plugin.User && len(open) > 0,
					part.Call != nil && (seen[part.Call.ID] || !validID(part.Call.ID)):
					t.Fatalf("calls and results do not pair: %s", encoded(tidy))
				case part.Call != nil:
					open, seen[part.Call.ID] = append(open, part.Call.ID), true
				}
			}
		}
		longer := Tidy(append(history, plugin.TextMessage(plugin.User, "more")), "us", validID)
		if n := len(tidy) - 1; len(open) > 0 || n > 0 && !reflect.DeepEqual(longer[:n], tidy[:n]) {
			t.Fatalf("a call is open, or the start changed: %s", encoded(tidy))
		}
	}
}

func TestVersion(t *testing.T) {
	for name, want := range map[string]int{
		"sonnet-4-6": 46, "3-7-sonnet-20250219": 37, "opus-4-20250514": 40, "opus-4-1@20250805": 41, "sonnet-4.5": 45,
		"fable-5": 50, "opus-4-6[1m]": 46, "gpt-5.1-codex": 51, "gpt-5-2025-08-07": 50, "gpt-oss-20b": 0, "": 0,
	} {
		if got := Version(name); got != want {
			t.Errorf("%q: got %d, want %d", name, got, want)
		}
	}
}

func FuzzDepth(f *testing.F) {
	for _, seed := range []string{`1`, `[]`, `"[\"[\\"`, `{"a\\":"]]"}`, `["\\\\",[]]`, `"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, inner string) {
		body := []byte(strings.Repeat("[", maxDepth-1) + inner + strings.Repeat("]", maxDepth-1))
		_, err := CheckShape(body)
		got := errors.Is(err, errTooDeep)
		if !jsontext.Value(body).IsValid() {
			return
		}
		decoder, deepest := jsontext.NewDecoder(strings.NewReader(string(body))), 0
		for _, err := decoder.ReadToken(); err == nil; _, err = decoder.ReadToken() {
			deepest = max(deepest, decoder.StackDepth())
		}
		if got != (deepest > maxDepth) {
			t.Fatalf("%q has depth %d, but refused is %v", inner, deepest, got)
		}
	})
}

func TestAToolThatIsDefinedAnewIsNamed(t *testing.T) {
	var x Exchange
	for _, tool := range []plugin.ToolSpec{{Name: "same"}, {Name: "same"}, {Name: "look"}, {Name: "look", Description: "Looks."}} {
		if err := x.Offer(tool); err != nil {
			t.Fatal(err)
		}
	}
	if len(x.Tools) != 2 || !slices.Equal(x.Ignored, []string{"duplicate_tools.look"}) {
		t.Errorf("got %v, and ignored %q", x.Tools, x.Ignored)
	}
}
