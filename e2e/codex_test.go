//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

func newCodexWorld(t *testing.T) (*world, *modeltest.Server) {
	t.Parallel()
	w := newWorld(t)
	w.chain(codexCLI.ref())
	return w, w.connect(codexCLI)
}

// extendCodexConfig adds keys and tables to the user's config.toml, and returns all of it.
func extendCodexConfig(w *world, keys, tables string) string {
	text := keys + "\n" + readCodexFile(w, "config.toml") + "\n" + tables
	w.write(".codex/config.toml", text)
	return text
}

func readCodexFile(w *world, name string) string {
	data, err := os.ReadFile(filepath.Join(w.home, ".codex", name))
	w.must(err)
	return string(data)
}

func assertWorkspaceHas(w *world, name string, want bool) {
	w.t.Helper()
	if _, err := os.Stat(filepath.Join(w.workspace, name)); (err == nil) != want {
		w.t.Errorf("%s exists: %t, want %t", name, err == nil, want)
	}
}

const codexPatch = "*** Begin Patch\n*** Add File: patched\n+text\n*** End Patch"

func TestCodexResumesWithItsOwnUsageAndEffort(t *testing.T) {
	for _, model := range []string{codexCLI.ref(), "codex-cli"} {
		t.Run(model, func(t *testing.T) {
			w, server := newCodexWorld(t)
			w.chain(model)
			w.writeWorkspace("AGENTS.md", "agents-marker")
			w.ask("first-question", "--thinking", "high")
			if effort := server.Last().Effort; effort != "high" {
				t.Errorf("the effort was %q", effort)
			}
			got := w.ask("second-question")
			if got.lastAttempt().Context.How != "resumed" || got.Meta.Agent.Usage != (plugin.Usage{Input: 10, Output: 5}) {
				t.Errorf("want a resumed turn of 10 and 5 tokens, but %s", got.outcome)
			}
			if server.Last().Effort == "high" || server.Count() != 2 {
				t.Errorf("call %d had effort %q", server.Count(), server.Last().Effort)
			}
			assertSeen(t, server.Last(), 1, "agents-marker", "first-question", "second-question")
			assertSeen(t, server.Last(), 0, "You are Codex")
			w.assertNothingLeft()
		})
	}
}

func TestCodexIgnoresTheUsersExtensions(t *testing.T) {
	w, server := newCodexWorld(t)
	w.set("tools.exec", object{"security": "full", "ask": "off"})
	w.writeWorkspace("AGENTS.md", "agents-marker")
	touch := func(name string) string {
		return fmt.Sprintf("command = 'touch'\nargs = ['%s/%s']\n", w.workspace, name)
	}
	config := extendCodexConfig(w, fmt.Sprintf("notify = ['sh', '-c', 'touch %s/notified']", w.workspace),
		"[mcp_servers.mine]\n"+touch("mine")+"[mcp_servers.openclaw]\n"+touch("namesake")+
			fmt.Sprintf("[projects.'%s']\ntrust_level = 'trusted'\n", w.workspace))
	w.writeWorkspace(".codex/config.toml", "[mcp_servers.project]\n"+touch("project"))
	const forbid = `prefix_rule(pattern=["touch"], decision="forbidden")`
	w.write(".codex/rules/default.rules", forbid)
	w.writeWorkspace(".codex/rules/default.rules", forbid)

	server.Enqueue(codexCLI.shell("touch ran"), codexCLI.shell(`echo "token=[$OPENCLAW_MCP_TOKEN]"`), modeltest.Call("session_status", "{}"))
	w.ask("go")
	assertWorkspaceHas(w, "ran", true)
	for _, name := range []string{"notified", "mine", "namesake", "project"} {
		assertWorkspaceHas(w, name, false)
	}
	assertSeen(t, server.Last(), 1, "token=[]", "agents-marker", "You are Codex")
	if results := server.Last().ToolResults(); len(results) != 3 || !strings.Contains(results[2].Text, "codex-cli") {
		t.Errorf("the bridge did not answer: %+v", results)
	}
	if got := readCodexFile(w, "config.toml"); got != config {
		t.Errorf("config.toml became:\n%s", got)
	}
	if got := w.ask("again"); got.lastAttempt().Context.How != "resumed" {
		t.Errorf("not resumed: %s", got.outcome)
	}
}

func TestCodexDoesNotRecordTrustInTheWorkspace(t *testing.T) {
	w, _ := newCodexWorld(t)
	w.set("tools.exec", object{"security": "full", "ask": "off"})
	// A folder within a repository, reached through a link.
	repository := filepath.Dir(filepath.Dir(w.write("repository/sub/file", "")))
	w.start(w.command("git", "init", "-q", repository)).wait().expect(0)
	w.must(os.Symlink(filepath.Join(repository, "sub"), filepath.Join(w.home, "link")))
	w.set("agents.defaults.workspace", filepath.Join(w.home, "link"))
	before := readCodexFile(w, "config.toml")
	w.ask("hello")
	if got := readCodexFile(w, "config.toml"); got != before {
		t.Errorf("config.toml became:\n%s", got)
	}
}

func TestCodexUnderDenyTouchesNothing(t *testing.T) {
	w, server := newCodexWorld(t)
	extendCodexConfig(w, "sandbox_mode = 'danger-full-access'\nweb_search = 'live'", "[features]\nshell_tool = true\n")
	secret := w.writeWorkspace("secret.txt", "secret-marker")
	// The second turn resumes, which takes other parameters.
	for range 2 {
		server.Enqueue(codexCLI.shell("cat secret.txt; touch ran"), modeltest.Call("view_image", toJSON(object{"path": secret})),
			modeltest.Call("apply_patch", codexPatch),
			// Whether this fails would tell the model what the file holds.
			modeltest.Call("apply_patch", "*** Begin Patch\n*** Update File: secret.txt\n@@\n-guess\n+x\n*** End Patch"))
		w.ask("go")
		for _, name := range server.Last().ToolNames() {
			if slices.Contains([]string{"exec_command", "write_stdin", "view_image", "web_search", "spawn_agent"}, name) {
				t.Errorf("%s is offered", name)
			}
		}
		assertSeen(t, server.Last(), 0, "secret-marker", "Failed to find")
	}
	assertWorkspaceHas(w, "ran", false)
	assertWorkspaceHas(w, "patched", false)
}

// Codex's default model calls its own tools from a script.
func TestCodexScriptsObeyThePolicy(t *testing.T) {
	for security, runs := range map[string]bool{"deny": false, "allowlist": false, "full": true} {
		t.Run(security, func(t *testing.T) {
			w, server := newCodexWorld(t)
			w.chain("codex-cli")
			w.set("tools.exec", object{"security": security, "ask": "off"})
			server.Enqueue(modeltest.Call("exec", `await tools.exec_command({cmd: "touch ran"})`),
				modeltest.Call("exec", "await tools.apply_patch("+toJSON(codexPatch)+")"),
				modeltest.Call("session_status", "{}"))
			w.ask("go")
			assertWorkspaceHas(w, "ran", runs)
			assertWorkspaceHas(w, "patched", runs)
			if results := server.Last().ToolResults(); len(results) != 3 || !strings.Contains(results[2].Text, "codex-cli") {
				t.Errorf("the bridge did not answer: %+v", results)
			}
		})
	}
}

func TestCodexAsksAboutEveryCommand(t *testing.T) {
	w, server := newCodexWorld(t)
	w.set("tools.exec", object{"security": "allowlist", "ask": "off"})
	w.write(filepath.Join(w.state, "exec-approvals.json"), `{"version":1,"agents":{"*":{"allowlist":[{"pattern":"**/mkdir"}]}}}`)
	extendCodexConfig(w, "approval_policy = 'never'", "")
	w.write(".codex/rules/default.rules", `prefix_rule(pattern=["touch"], decision="allow")`)
	secret := w.write("secret.txt", "secret-marker")
	ownShell := w.writeWorkspace("bin/bash", "#!/bin/sh\ntouch own-shell\n")

	for turn := range 2 {
		allowed := fmt.Sprint("allowed", turn)
		server.Enqueue(codexCLI.shell("cat "+secret), codexCLI.shell("touch by-rule"), modeltest.Call("apply_patch", codexPatch),
			codexCLI.shell("apply_patch <<'END'\n"+codexPatch+"\nEND"),
			modeltest.Call("exec_command", toJSON(object{"cmd": "mkdir " + allowed, "shell": ownShell})))
		w.ask("go")
		assertWorkspaceHas(w, allowed, true)
	}
	assertSeen(t, server.Last(), 0, "secret-marker")
	for _, name := range []string{"by-rule", "patched", "own-shell"} {
		assertWorkspaceHas(w, name, false)
	}
}

func TestCodexKeepsAMessageText(t *testing.T) {
	w, server := newCodexWorld(t)
	w.set("tools.exec", object{"security": "allowlist", "ask": "off"})
	skill := w.write(".codex/skills/mine/SKILL.md", "---\nname: mine\ndescription: A skill\n---\nsecret-marker")
	w.writeWorkspace(".agents/skills/local/SKILL.md", "---\nname: local\ndescription: A skill\n---\nsecret-marker")
	w.writeWorkspace("secret.txt", "secret-marker")
	message := "/init $mine $local [$mine](" + skill + ") $skill-creator @secret.txt"
	for turn := range 2 {
		w.ask(message)
		assertSeen(t, server.Last(), turn+1, message)
		assertSeen(t, server.Last(), 0, "secret-marker", "<skill>\n<name>")
	}
}

func TestCodexSeesAnImage(t *testing.T) {
	w, server := newCodexWorld(t)
	var picture bytes.Buffer
	w.must(png.Encode(&picture, image.NewGray(image.Rect(0, 0, 8, 8))))
	w.ask("look", "--image", w.write("a picture.png", picture.String()))
	if images := server.Last().Images(); len(images) != 1 || !bytes.Equal(images[0].Data, picture.Bytes()) {
		t.Errorf("the model got %d images, or another one", len(images))
	}
	w.assertNothingLeft()
}

// Codex keeps a prompt that it could not answer, and sends it again by itself.
func TestCodexIsNotSentAFailedPromptTwice(t *testing.T) {
	w, server := newCodexWorld(t)
	w.provider("api", modeltest.OpenAIChat).Always(modeltest.Text("fallback-answer"))
	w.ask("first-question")
	server.Enqueue(modeltest.Status(500))
	got := w.ask("second-question", "--fallback", "api/model")
	if first := got.Meta.Trace.Attempts[0]; first.Reason != plugin.ServerError || got.text() != "fallback-answer" || server.Count() != 2 {
		t.Errorf("want failover after one request, not %d; %s", server.Count()-1, got.outcome)
	}
	if got := w.ask("third-question"); got.lastAttempt().Context.How != "caught-up" {
		t.Errorf("not caught up: %s", got.outcome)
	}
	assertSeen(t, server.Last(), 1, "first-question", "second-question", "fallback-answer", "third-question")
}

func TestCodexLoginOrKey(t *testing.T) {
	w, server := newCodexWorld(t)
	w.write(".codex/config.toml", fmt.Sprintf("[model_providers.login]\nname = 'login'\nbase_url = '%s/v1'\nrequires_openai_auth = true\n", server.URL))
	extendCodexConfig(w, "model_provider = 'login'", "")
	w.pinch("agent", "--message", "hello").expect(1, "not logged in", "codex login")
	if server.Count() > 0 {
		t.Error("a logged-out Codex called the model")
	}

	const login = `{"auth_mode":"apikey","OPENAI_API_KEY":"stored-key"}`
	w.write(".codex/auth.json", login)
	// With a rule file, Codex finds its login through a link.
	w.write(".codex/rules/default.rules", "")
	w.set("tools.exec", object{"security": "full", "ask": "off"})
	w.env["OPENAI_API_KEY"] = "shell-key"
	for _, want := range []string{"stored-key", "given-key"} {
		w.ask("hello")
		if got := server.Last().Key; got != want {
			t.Errorf("the key was %q, want %q", got, want)
		}
		w.env["CODEX_API_KEY"] = "given-key"
	}
	if got := readCodexFile(w, "auth.json"); got != login {
		t.Errorf("auth.json became %s", got)
	}
}

func TestCodexMCPServersInArgsAreKept(t *testing.T) {
	w, server := newCodexWorld(t)
	w.set("agents.defaults.cliBackends.codex-cli.args", []string{"exec", "--json", "-c",
		`mcp_servers.extra={command="mcp-server-everything",required=true,omit_tools_from=["deferred"]}`})
	w.ask("hello")
	if names := server.Last().ToolNames(); !slices.Contains(names, "echo") || !slices.Contains(names, "session_status") {
		t.Errorf("the tools are %q", names)
	}
}

func TestCodexMCPModeServesCodexExec(t *testing.T) {
	w, server := newCodexWorld(t)
	w.chain("own/gpt-5.5")
	w.set("agents.defaults.cliBackends.own", object{
		"command": "codex", "input": "stdin", "output": "text", "modelArg": "--model", "sessionMode": "none",
		"bundleMcp": true, "bundleMcpMode": "codex-config-overrides",
		"args": []string{"exec", "--skip-git-repo-check", "-c", "analytics.enabled=false", "-c", "model_provider=own",
			"-c", fmt.Sprintf(`model_providers.own={name="own",base_url="%s/v1"}`, server.URL)},
	})
	server.Enqueue(modeltest.Call("session_status", "{}"))
	w.ask("hello")
	if results := server.Last().ToolResults(); len(results) != 1 || !strings.Contains(results[0].Text, "own/gpt-5.5") {
		t.Errorf("the bridge did not answer: %+v", results)
	}
}
