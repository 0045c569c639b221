package pinch_test

import (
	"testing"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
	"example.com/pinch/plugins"
)

func TestAHookSaysNothingOfWhatAPluginCanDo(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.options.Plugins = append(w.options.Plugins, func(registry plugin.Registry) {
		registry.RegisterCLIBackend(plugin.CLIBackend{
			ID: "parrot", Prepare: func(*plugin.Launch) error { return nil },
			Defaults: plugin.CLIConfig{Command: "/bin/cat", Input: "stdin", Output: "text"},
		})
	})
	result := w.answer(pinch.Turn{Plain: true, Model: "parrot", Message: "hi", System: []plugin.Part{{Text: "be-brief"}}, Thinking: plugin.ThinkHigh})
	equal(t, "what the CLI was sent", result.Text, "be-brief\n\nhi")
	equal(t, "ignored", result.Ignored[0], "thinking")
}

func TestWordsBeforeAToolDoNotSpoilAJSONAnswer(t *testing.T) {
	t.Parallel()
	for _, model := range []string{api, claude} {
		w := newWorld(t)
		runs := w.countingTool()
		for _, server := range []*modeltest.Server{w.api, w.claude} {
			server.Enqueue(modeltest.Text("Let me look.").Then(modeltest.Call("act", "{}")), modeltest.Text(`{"found":true}`))
		}
		result := w.answer(pinch.Turn{Message: "look", Model: model, Params: plugin.Params{Format: &plugin.OutputFormat{}}})
		equal(t, model+"'s answer", result.Text, `{"found":true}`)
		equal(t, "runs", runs.Load(), 1)
	}
}

func TestEachBundledPluginWorksAlone(t *testing.T) {
	t.Parallel()
	for i, alone := range plugins.Standard() {
		w := newWorld(t)
		w.set("agents.defaults.cliBackends", object{})
		engine, err := pinch.New(w.config(), pinch.Options{Plugins: []plugin.Plugin{alone}})
		if err != nil {
			t.Fatalf("plugin %d: %v", i, err)
		}
		_, err = engine.Run(t.Context(), turnOf("hi", api))
		equal(t, "the turn's error", err, nil)
		w.must(engine.Close())
	}
}

func TestAPatternAloneDefinesAProviderThatACLIServes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("agents.defaults.models", object{api: object{}, "elsewhere/*": object{"agentRuntime": object{"id": "claude-cli"}}})
	w.chain(api, "elsewhere/model")
	w.api.Enqueue(modeltest.Status(404))
	equal(t, "who answered", w.ask("hi").Ref(), "claude-cli/model")
	equal(t, "faults in the config", len(w.engine().Check()), 0)
}

func TestToolsThatACLICannotTakeAreNamed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.script("bare", "echo hello", object{"output": "text"})
	result := w.answer(pinch.Turn{Plain: true, Model: "bare", Message: "hi", Tools: []plugin.ToolSpec{{Name: "look"}, {Name: "leap"}}})
	contains(t, notices(result), "bundleMcp", "look, leap")
}
