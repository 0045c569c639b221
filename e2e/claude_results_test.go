//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

func claudeHook(event, command string) object {
	return object{"hooks": object{event: []object{{"hooks": []object{{"type": "command", "command": command}}}}}}
}

func TestATurnThatClaudesHookEndsIsAFailure(t *testing.T) {
	t.Parallel()
	// The hooks' words would be a rate limit if an API had said them.
	const stop = `echo '{"continue":false,"stopReason":"over the quota"}'`
	for name, test := range map[string]struct{ event, command, want string }{
		"exit 2":        {"UserPromptSubmit", "echo over the quota >&2; exit 2", "over the quota"},
		"block":         {"UserPromptSubmit", `echo '{"decision":"block","reason":"over the quota"}'`, "over the quota"},
		"stop":          {"UserPromptSubmit", stop, "over the quota"},
		"before a tool": {"PreToolUse", stop, "hook_stopped"},
		"after a tool":  {"PostToolUse", stop, "hook_stopped"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			model := w.connect(claudeCLI)
			other := w.provider("other", modeltest.OpenAIChat)
			w.chain(claudeCLI.ref(), "other/model")
			w.set("tools.exec.security", "full")
			// A hook that stops Claude once it has answered does no harm.
			w.addCLISettings(claudeCLI, claudeHook("Stop", stop))
			w.ask("first question")

			w.addCLISettings(claudeCLI, claudeHook(test.event, test.command))
			if test.event != "UserPromptSubmit" {
				model.Enqueue(modeltest.Text("Let me look.").Then(claudeCLI.shell("true")))
			}
			failed := w.pinch("agent", "--json", "--message", "second question").expect(1).report()
			attempt := failed.lastAttempt()
			if failed.text() != "" || !strings.Contains(attempt.Error, test.want) || strings.Contains(attempt.Error, "second question") ||
				!strings.Contains(attempt.Hint, "hook") || !attempt.CoolsUntil.IsZero() {
				t.Errorf("want a failure that names the hook and earns no cooldown, but %s", failed.outcome)
			}
			if other.Count() > 0 {
				t.Error("what the hook blocked went to the fallback")
			}

			w.addCLISettings(claudeCLI, object{"hooks": object{}})
			if again := w.ask("second question"); again.text() != modeltest.DefaultText {
				t.Error(again.outcome)
			}
			assertSeen(t, model.Last(), 1, "first question")
			// A turn in which a tool ran is a part of the conversation, though it failed.
			if test.event == "UserPromptSubmit" {
				assertSeen(t, model.Last(), 1, "second question")
			}
		})
	}
}

// claudesInConfig returns backends that are defined only in config, around the real Claude Code.
func claudesInConfig(more ...string) map[string]object {
	backend := func(config object, args ...string) object {
		args = slices.Concat([]string{"-p", "--output-format", "stream-json", "--verbose", "--permission-mode", "bypassPermissions"}, args, more)
		config["command"], config["input"], config["modelArg"], config["sessionArg"] = "claude", "stdin", "--model", "--session-id"
		config["args"], config["resumeArgs"] = args, append(slices.Clone(args), "--resume", "{sessionId}")
		config["bundleMcp"], config["bundleMcpMode"] = true, "claude-config-file"
		return config
	}
	return map[string]object{
		"streamed":   backend(object{"jsonlDialect": "claude-stream-json"}, "--include-partial-messages"),
		"unstreamed": backend(object{"jsonlDialect": "claude-stream-json"}),
		"live":       backend(object{"liveSession": "claude-stdio"}, "--include-partial-messages", "--input-format", "stream-json"),
	}
}

func TestWhatACLISaysByItselfIsNoAnswer(t *testing.T) {
	t.Parallel()
	qwen := object{
		"command": "qwen", "args": []string{"--auth-type", "openai", "--output-format", "stream-json"},
		"input": "stdin", "modelArg": "--model", "jsonlDialect": "claude-stream-json",
		"env": object{"OPENAI_API_KEY": "qwen-key", "OPENAI_BASE_URL": "${QWEN_BASE_URL}"},
	}
	for name, test := range map[string]struct {
		backend       object
		message, want string
	}{
		"Claude's command":    {claudesInConfig()["streamed"], "/context", "without its model"},
		"Claude's turn limit": {claudesInConfig("--max-turns", "1")["streamed"], "go", "raise the limit"},
		"Qwen Code's command": {qwen, "/about", "without its model"},
		"Qwen Code's hook":    {qwen, "go", "hook"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			model := w.connect(claudeCLI)
			model.Enqueue(modeltest.Text("Let me look.").Then(claudeCLI.shell("true")))
			w.env["QWEN_BASE_URL"] = model.BaseURL(modeltest.OpenAIChat)
			w.write(".qwen/settings.json", toJSON(claudeHook("UserPromptSubmit", "echo no >&2; exit 2")))
			w.set("agents.defaults.cliBackends.own", test.backend)
			failed := w.pinch("agent", "--json", "--model", "own/"+claudeCLI.model, "--message", test.message).expect(1).report()
			if attempt := failed.lastAttempt(); failed.text() != "" || !strings.Contains(attempt.Error+attempt.Hint, test.want) {
				t.Errorf("want a failure with %q, but %s", test.want, failed.outcome)
			}
		})
	}
}

// delegate plays a model that hands its work to a subagent, and answers once it
// has the report. A subagent in the background reports while the model says that it has started.
func delegate(inBackground bool) func(*modeltest.Request) modeltest.Reply {
	subagentAsked, modelAskedAgain := make(chan struct{}), make(chan struct{})
	askSubagent, askModelAgain := sync.OnceFunc(func() { close(subagentAsked) }), sync.OnceFunc(func() { close(modelAskedAgain) })
	if !inBackground {
		askModelAgain()
	}
	return func(request *modeltest.Request) modeltest.Reply {
		switch {
		case request.Count("the question") == 0:
			askSubagent()
			return modeltest.Reply{Chunks: []string{"the subagent's ", "report"}, Gate: modelAskedAgain}
		case request.Count("the subagent's report") > 0:
			return modeltest.Text("the answer")
		case len(request.ToolResults()) > 0:
			askModelAgain()
			return modeltest.Reply{Chunks: []string{"It has ", "started."}, Gate: subagentAsked}
		}
		return modeltest.Call("Agent", `{"description":"help","prompt":"find out","subagent_type":"general-purpose"}`)
	}
}

// describeTurn runs a turn, and returns all that its caller can see of it.
func describeTurn(t *testing.T, engine *pinch.Engine, model string) string {
	var tools []string
	var last pinch.Attempt
	result, err := engine.Run(t.Context(), pinch.Turn{Model: model, Message: "the question", OnEvent: func(event pinch.Event) {
		if event.Kind == pinch.ToolStarted {
			tools = append(tools, event.Text)
		} else if event.Attempt != nil {
			last = *event.Attempt
		}
	}})
	if err != nil {
		return fmt.Sprint("fails with ", last.Reason)
	}
	return fmt.Sprintf("%q %v %s, %d in and %d out", result.Text, tools, result.Stop, result.Usage.Input, result.Usage.Output)
}

func TestClaudeInConfigBehavesLikeTheBundledOne(t *testing.T) {
	t.Parallel()
	text := modeltest.Text
	backends := claudesInConfig()
	backends[claudeCLI.backend] = object{}
	for id, config := range backends {
		t.Run(id, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			model := w.connect(claudeCLI)
			w.set("agents.defaults.cliBackends."+id, config)
			w.set("tools.exec.security", "full")
			engine, ref := w.toolEngine(), id+"/"+claudeCLI.model

			// A subagent in the background costs one more request, and the model says so.
			model.Handle(delegate(id != claudeCLI.backend))
			if got := describeTurn(t, engine, ref); !strings.Contains(got, fmt.Sprintf(`the answer" [Agent] end, %d in`, 10*(model.Count()-1))) {
				t.Errorf("a subagent: got %s after %d requests", got, model.Count())
			}
			model.Always(text("unscripted"))

			for _, step := range []struct {
				name    string
				replies []modeltest.Reply
				want    string
			}{
				{"a bridge tool", []modeltest.Reply{text("One.").Then(modeltest.Call("session_status", "{}")), text("Two.")},
					`"One.\n\nTwo." [session_status] end, 20 in and 10 out`},
				{"a retry", []modeltest.Reply{modeltest.Status(500), text("whole")}, `"whole" [] end, 10 in and 5 out`},
				// Whether the cut request is counted depends on how much of it Claude had read.
				{"a cut stream", []modeltest.Reply{text("half").Then(modeltest.Cut()), text("whole")}, `"whole" [] end, `},
				{"an error in the stream", []modeltest.Reply{text("half").Then(modeltest.StreamError(500)), text("whole")}, `"whole" [] end, 20 in and 6 out`},
				{"a step that is not streamed", []modeltest.Reply{text("One.").Then(modeltest.Call("session_status", "{}")), modeltest.Status(404), text("Two.")},
					`"One.\n\nTwo." [session_status] end, 20 in and 10 out`},
				{"an empty balance", []modeltest.Reply{modeltest.NoCredit()}, "fails with " + string(plugin.Billing)},
			} {
				model.Enqueue(step.replies...)
				if got := describeTurn(t, engine, ref); !strings.HasPrefix(got, step.want) {
					t.Errorf("%s: got %s, want %s", step.name, got, step.want)
				}
			}
		})
	}
}
