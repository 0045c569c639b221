package pinch_test

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

const (
	wrongJSON = `{"n":"private-words"}`
	rightJSON = `{"n":1}`
)

func wantsNumber() plugin.Params {
	return plugin.Params{Format: &plugin.OutputFormat{Schema: jsontext.Value(`{"type":"object","properties":{"n":{"type":"integer"}}}`)}}
}

func outcomesOf(result *pinch.Result) string {
	var outcomes []string
	for _, attempt := range result.Attempts {
		outcomes = append(outcomes, strings.TrimSpace(fmt.Sprint(attempt.Provider, " ", attempt.Outcome, " ", attempt.Reason)))
	}
	return strings.Join(outcomes, ", ")
}

func TestAnAnswerThatMissesTheSchemaIsRepairedUnseen(t *testing.T) {
	t.Parallel()
	for _, model := range []string{api, claude} {
		for _, keepAlive := range []bool{false, true} {
			t.Run(fmt.Sprint(model, " ", keepAlive), func(t *testing.T) {
				w := newWorld(t)
				var log bytes.Buffer
				w.options.KeepAlive, w.options.Logger = keepAlive, slog.New(slog.NewTextHandler(&log, nil))
				runs := w.countingTool()
				server := map[string]*modeltest.Server{api: w.api, claude: w.claude}[model]
				w.ask("turn-one", model)

				server.Enqueue(modeltest.Call("act", "{}"), modeltest.Text(wrongJSON), modeltest.Text(rightJSON))
				result := w.answer(pinch.Turn{Message: "turn-two", Model: model, Params: wantsNumber(), NoReset: true})
				equal(t, "the answer", result.Text, rightJSON)
				equal(t, "the attempts", outcomesOf(result), fmt.Sprintf("%[1]s failed format, %[1]s success", result.Attempts[0].Provider))
				equal(t, "a cooldown", result.Attempts[0].CoolsUntil.IsZero(), true)
				equal(t, "runs", runs.Load(), 1)
				equal(t, "both answers are counted", result.Usage.Input >= 20, true)
				seen(t, server, 1, "turn-one", "turn-two")
				contains(t, server.Last().Text(), "acted-1")
				contains(t, server.Last().Prompt(), wrongJSON, `want "integer"`, "JSON Schema")

				w.ask("turn-three", model)
				seen(t, server, 1, "turn-one", "turn-two", "acted-1", rightJSON)
				seen(t, server, 0, "private-words", "rejected")
				w.stop()
				if records := fmt.Sprint(log.String(), result.Attempts, result.Notices); strings.Contains(records, "private-words") {
					t.Errorf("the answer is quoted in %s", records)
				}
			})
		}
	}
}

func TestAnAPIsJSONIsStreamedAsItComes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.api.Enqueue(modeltest.Text(`{"n"`, `:1}`))
	var pieces []string
	w.answer(pinch.Turn{Plain: true, Message: "count", Model: api, Params: wantsNumber(), NoReset: true, OnEvent: func(event pinch.Event) {
		if event.Kind == pinch.Text {
			pieces = append(pieces, event.Text)
		}
	}})
	equal(t, "the pieces", strings.Join(pieces, " "), `{"n" :1}`)
}

func TestASecondMissAdvancesTheChain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ask("turn-one", claude)
	w.claude.Enqueue(modeltest.Text(wrongJSON), modeltest.Text("Sorry, private-words."))
	w.api.Enqueue(modeltest.Text(rightJSON))
	result := w.answer(pinch.Turn{Message: "turn-two", Model: claude, Fallbacks: []string{api}, Params: wantsNumber(), NoReset: true})
	equal(t, "the attempts", outcomesOf(result), "claude-cli failed format, claude-cli failed format, api success")
	seen(t, w.api, 0, "private-words")

	w.ask("turn-three", claude)
	seen(t, w.claude, 1, "turn-one", "turn-two", rightJSON)
	seen(t, w.claude, 0, "private-words")
}

func TestARepairKeepsASessionThatCouldNotBeReseeded(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("agents.defaults.cliBackends.claude-cli.reseedFromRawTranscriptWhenUncompacted", false)
	w.ask("turn-one", claude)
	w.claude.Enqueue(modeltest.Text(wrongJSON), modeltest.Text(rightJSON))
	w.answer(pinch.Turn{Message: "turn-two", Model: claude, Params: wantsNumber()})
	w.ask("turn-three", claude)
	seen(t, w.claude, 1, "turn-one", "turn-two", rightJSON)
}

func TestAMissedToolChoiceIsRepaired(t *testing.T) {
	t.Parallel()
	for _, model := range []string{api, claude} {
		for name, miss := range map[string]modeltest.Reply{"words": modeltest.Text("No."), "another tool": modeltest.Call("leap", "{}")} {
			t.Run(model+" "+name, func(t *testing.T) {
				w := newWorld(t)
				server := map[string]*modeltest.Server{api: w.api, claude: w.claude}[model]
				c := w.claudeClient()
				c.turn.Model, c.turn.NoReset = model, true
				c.turn.Tools = append(c.turn.Tools, plugin.ToolSpec{Name: "leap"})
				c.say("turn-one")

				c.turn.Params.ToolChoice.Name = "look"
				server.Enqueue(miss, modeltest.Call("look", "{}"))
				result := c.say("turn-two")
				if result.Text != "" || len(result.ToolCalls) != 1 || result.ToolCalls[0].Name != "look" {
					t.Fatalf("got %+v", result)
				}
				seen(t, server, 1, "turn-one", "turn-two", "was rejected")

				c.turn.Params = plugin.Params{}
				c.send(resultPart(result.ToolCalls[0], "a-view"))
				seen(t, server, 1, "turn-one", "turn-two", "a-view")
				seen(t, server, 0, "rejected", "No.")
			})
		}
	}
}
