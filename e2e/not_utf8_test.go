//go:build e2e

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"example.com/pinch/modeltest"
)

const (
	windows1252 = "caf\xe9"
	latinSkill  = "---\nname: tea\ndescription: Brews at the " + windows1252 + "\n---\n"
)

func TestNotUTF8StopsTheCommand(t *testing.T) {
	const hi = `"$0" agent -m hi`
	for name, tc := range map[string]struct{ file, text, script, named string }{
		"message file":    {"m.txt", "one\n" + windows1252, `"$0" agent --message-file m.txt`, "m.txt is not UTF-8 text at line 2"},
		"behind a BOM":    {"m.txt", "\uFEFF" + windows1252, `"$0" agent --message-file m.txt`, "m.txt"},
		"unmarked UTF-16": {"m.txt", "h\x00i\x00", `"$0" agent --message-file m.txt`, "m.txt"},
		"PDF":             {"m.pdf", "%PDF-1.7\n%\xe2\xe3\xcf\xd3\n", `"$0" agent --message-file m.pdf`, "m.pdf"},
		"stdin":           {"m.txt", windows1252, `"$0" agent <m.txt`, "stdin"},
		"joined stdin":    {"m.txt", windows1252, `cat m.txt | ` + hi, "stdin"},
		"argument":        {"m.txt", windows1252, `"$0" agent -m "$(cat m.txt)"`, "the message"},
		"chat line":       {"m.txt", "/status\n" + windows1252, `"$0" chat <m.txt`, "line 2 of stdin"},
		"config value":    {"m.txt", windows1252, `"$0" config set env.PLACE "$(cat m.txt)"`, "env.PLACE"},
		"config":          {"c.json5", "{} // " + windows1252, hi + " --config c.json5", "c.json5"},
		"include":         {"part", "{} // " + windows1252, `echo '{$include: "part"}' >c; ` + hi + " --config c", "part"},
		"dotenv":          {".pinch/.env", "PLACE=" + windows1252, hi, ".env"},
		"approvals":       {".pinch/exec-approvals.json", `{"x":"` + windows1252 + `"}`, hi, "exec-approvals.json"},
		"instructions":    {".pinch/workspace/AGENTS.md", windows1252, hi, "AGENTS.md"},
		"skill":           {".pinch/workspace/skills/tea/SKILL.md", latinSkill, hi, "tea/SKILL.md"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, api := worldWithCalc(t)
			w.write(tc.file, tc.text)
			if got := w.shellScript(tc.script).expect(2, tc.named, "not UTF-8"); api.Count() != 0 {
				t.Errorf("the model was called: %s", got)
			}
		})
	}
}

func TestNotUTF8InTheWorkspaceOfAGateway(t *testing.T) {
	t.Parallel()
	w, api := worldWithCalc(t)
	w.startGateway()
	w.writeWorkspace("SOUL.md", windows1252)
	w.pinch("agent", "-m", "hi", "--verbose").expect(2, "the gateway took the turn", "SOUL.md is not UTF-8")
	if got := w.pinch("doctor").expect(1); !strings.Contains(got.stdout, "SOUL.md is not UTF-8") {
		t.Errorf("%s", got)
	}
	w.writeWorkspace("SOUL.md", "café \uFFFD")
	w.ask("hi")
	assertSeen(t, api.Requests()[0], 1, "café \uFFFD")
}

func TestNotUTF8SkillThatIsNotInUseStopsNothing(t *testing.T) {
	for key, value := range map[string]any{"skills.entries.tea.enabled": false, "agents.defaults.skills": []string{"other"}} {
		w, api := worldWithCalc(t)
		w.writeWorkspace("skills/tea/SKILL.md", latinSkill)
		w.set(key, value)
		w.ask("hi")
		assertSeen(t, api.Last(), 0, "Brews")
	}
}

func TestNotUTF8FilesThatATurnCanDoWithoutAreNamed(t *testing.T) {
	t.Parallel()
	w, api := worldWithCalc(t)
	w.set("mcp.workspaceServers", true)
	w.writeWorkspace(".mcp.json", `{"mcpServers":{"a":{"command":"`+windows1252+`"}}}`)
	w.writeWorkspace("memory/old.md", windows1252)
	w.writeWorkspace("skills/tea/SKILL.md", "---\nname: tea\ndescription: Brews\n---\n")
	w.writeWorkspace("skills/tea/menu.txt", windows1252)
	api.Enqueue(modeltest.Call("memory_search", `{"query":"caf"}`), modeltest.Call("memory_get", `{"path":"memory/old.md"}`),
		modeltest.Call("skill_read", `{"name":"tea","path":"menu.txt"}`))
	w.pinch("agent", "-m", "hi").expect(0, ".mcp.json is not UTF-8")
	assertSeen(t, api.Last(), 2, "memory/old.md is not UTF-8")
	assertSeen(t, api.Last(), 1, "menu.txt is not UTF-8")
	assertSeen(t, api.Last(), 0, "\uFFFD")

	key := w.write("key", windows1252)
	w.set("secrets.providers.vault", object{"source": "file", "path": key, "mode": "singleValue"})
	w.set("models.providers.api.apiKey", object{"source": "file", "provider": "vault", "id": "value"})
	if got := w.pinch("agent", "-m", "hi").expect(1, filepath.Base(key)+" is not UTF-8"); api.Count() != 4 {
		t.Errorf("a garbled key was sent: %s", got)
	}
}
