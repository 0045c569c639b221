//go:build e2e

package e2e

import (
	"path/filepath"
	"testing"

	"example.com/pinch"
	"example.com/pinch/modeltest"
)

func TestCodexTurnWithoutAnAnswerFails(t *testing.T) {
	t.Parallel()
	for name, reply := range map[string]modeltest.Reply{
		"nothing":           {},
		"only reasoning":    {Thinking: "hmm"},
		"an error in a 200": {Chunks: []string{"half"}, Fault: &modeltest.Fault{Status: 400, Code: "invalid_prompt", InStream: true}},
	} {
		t.Run(name, func(t *testing.T) {
			w, server := newCodexWorld(t)
			server.Always(reply)
			if got := w.pinch("agent", "--message", "hello").expect(1); got.stdout != "" {
				t.Errorf("the answer was %q", got.stdout)
			}
		})
	}
}

// Only the machine's requirements can turn hooks on, so each Codex gets an /etc of its own.
func TestCodexHookIsNoAnswerAsRoot(t *testing.T) {
	t.Parallel()
	const stop = `echo '{"continue":false,"stopReason":"hook-words"}'`
	for _, c := range []struct {
		event, script string
		answered      bool
	}{
		{"UserPromptSubmit", "echo hook-words >&2; exit 2", false},
		{"SessionStart", stop, false},
		{"PreToolUse", "echo hook-words >&2; exit 2", true},
		{"Stop", stop, true},
	} {
		t.Run(c.event, func(t *testing.T) {
			w, server := newCodexWorld(t)
			hook := w.write("hook", "#!/bin/sh\n"+c.script+"\n")
			w.write("etc/codex/requirements.toml", "[features]\nhooks = true\n[[hooks."+c.event+"]]\n[[hooks."+c.event+".hooks]]\ntype = 'command'\ncommand = '"+hook+"'\n")
			w.set("agents.defaults.cliBackends.codex-cli.command", w.write("bin/managed",
				"#!/bin/sh\nexec unshare --mount sh -c 'mount --bind \"$0\" /etc && exec codex \"$@\"' "+filepath.Join(w.home, "etc")+" \"$@\"\n"))
			server.Enqueue(modeltest.Text("Let me look.").Then(modeltest.Call("session_status", "{}")), modeltest.Text("the answer"))
			got := w.pinch("agent", "--message", "hello")
			if c.answered {
				got.expect(0).shows("the answer")
			} else {
				got.expect(1, "hook ended the turn", "hook-words")
			}
		})
	}
}

func TestCodexKeepsTheNameOfANewSkillText(t *testing.T) {
	w, server := newCodexWorld(t)
	w.set("tools.exec", object{"security": "allowlist", "ask": "off"})
	codex := startLiveCodex(w)
	codex.Warm()
	w.await("the spare to unpack Codex's own skills", func() bool {
		skills, _ := filepath.Glob(filepath.Join(w.home, ".codex/skills/.system/*/SKILL.md"))
		return len(skills) > 0
	})
	// The first is installed beside a spare, and the second between two turns.
	var messages []string
	for _, name := range []string{"first", "second"} {
		skill := w.write(".codex/skills/"+name+"/SKILL.md", "---\nname: "+name+"\ndescription: A skill\n---\nsecret-marker")
		messages = append(messages, "use $"+name+" and [$other]("+skill+")")
		server.Enqueue(modeltest.Call("session_status", "{}"), codexCLI.shell("touch ran"))
		result := codex.run(pinch.Turn{Message: messages[len(messages)-1]})
		assertSeen(t, server.Last(), 1, messages...)
		assertSeen(t, server.Last(), 0, "secret-marker")
		assertWorkspaceHas(w, "ran", false)
		if result.Usage.Total() != 45 {
			t.Errorf("three requests counted as %+v", result.Usage)
		}
	}
}

func TestCodexProtocolServesABackendDefinedInConfig(t *testing.T) {
	w, server := newCodexWorld(t)
	w.chain("own/" + codexCLI.model)
	w.set("agents.defaults.cliBackends.own", object{"command": "codex", "args": []string{"app-server"}, "liveSession": "codex-app-server"})
	w.set("tools.exec", object{"security": "allowlist", "ask": "off"})
	w.write(".codex/rules/default.rules", `prefix_rule(pattern=["touch"], decision="allow")`)

	server.Enqueue(codexCLI.shell("touch by-rule"), modeltest.Call("session_status", "{}"))
	w.ask("private-question", "--thinking", "high")
	assertWorkspaceHas(w, "by-rule", false)
	assertSeen(t, server.Last(), 1, "own/"+codexCLI.model)
	if effort := server.Last().Effort; effort != "high" {
		t.Errorf("the effort was %q", effort)
	}
	assertSameAccount(w, server)
	w.env["LOOPBACK_KEY"] = "other-key"
	assertNewAccount(w, server, "other-key")
	w.pinch("sessions", "delete", "--yes", "main").expect(0)
	if held := codexFilesHolding(w, "private-question"); len(held) > 0 {
		t.Errorf("the text is still in %q", held)
	}
}
