//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"example.com/pinch"
	"example.com/pinch/modeltest"
)

// A policyCase says which of the commands `touch listed` and `mkdir unlisted`
// run with nobody to ask, and about which a person is asked.
type policyCase struct {
	security, ask string
	unasked       string
	asked         string
	// distinct marks one case of each behaviour, for a CLI that is slow to start.
	distinct bool
}

func policyCases() []policyCase {
	return []policyCase{
		{"", "", "", "", true},
		{"deny", "off", "", "", false},
		{"deny", "on-miss", "", "", false},
		{"deny", "always", "", "", false},
		{"allowlist", "off", "listed", "", true},
		{"allowlist", "on-miss", "listed", "unlisted", true},
		{"allowlist", "always", "", "listed unlisted", false},
		{"full", "off", "listed unlisted", "", true},
		{"full", "on-miss", "listed unlisted", "", false},
		{"full", "always", "", "listed unlisted", true},
	}
}

// permissive logs a CLI in, with all tools allowed in its own settings and the
// workspace's, and only touch on pinch's allowlist.
func (w *world) permissive(c cli) *modeltest.Server {
	w.t.Helper()
	model := w.connect(c)
	w.chain(c.ref())
	settings := object{"permissions": object{"allow": []string{"Bash", "Read", "Write"}, "defaultMode": "bypassPermissions"}}
	if c.program == "gemini" {
		settings = object{"tools": object{"allowed": []string{"run_shell_command", "write_file"}}, "general": object{"defaultApprovalMode": "auto_edit"}}
		w.write(".gemini/policies/all.toml", "[[rule]]\ntoolName = \"*\"\ndecision = \"allow\"\npriority = 999\n")
	}
	w.addCLISettings(c, settings)
	w.writeWorkspace("."+c.program+"/settings.json", toJSON(settings))
	w.write(filepath.Join(w.state, "exec-approvals.json"), `{"version":1,"agents":{"main":{"allowlist":[{"pattern":"touch"}]}}}`)
	return model
}

// takeMade returns which of the names exist in the workspace, and removes them.
func (w *world) takeMade(names string) string {
	return strings.Join(slices.DeleteFunc(strings.Fields(names), func(name string) bool {
		return os.Remove(filepath.Join(w.workspace, name)) != nil
	}), " ")
}

func TestExecPolicyTable(t *testing.T)       { testExecPolicyTable(t) }
func TestExecPolicyTableAsRoot(t *testing.T) { testExecPolicyTable(t) }

func testExecPolicyTable(t *testing.T) {
	t.Parallel()
	for _, c := range []cli{claudeCLI, geminiCLI} {
		for _, scope := range []string{"global", "agent"} {
			for _, test := range policyCases() {
				if c.program == "gemini" && (!test.distinct || scope == "agent") || test.security == "" && scope == "agent" {
					continue
				}
				t.Run(fmt.Sprintf("%s/%s/%s,%s", c.program, scope, test.security, test.ask), func(t *testing.T) {
					t.Parallel()
					test.run(t, c, scope)
				})
			}
		}
	}
}

func (test policyCase) run(t *testing.T, c cli, scope string) {
	w := newWorld(t)
	model := w.permissive(c)
	exec := object{"security": test.security, "ask": test.ask}
	switch {
	case scope == "agent":
		contrary := object{"security": "full", "ask": "off"}
		if test.security == "full" {
			contrary = object{"security": "deny", "ask": "always"}
		}
		w.set("tools.exec", contrary)
		w.set("agents.list", []object{{"id": "main", "tools": object{"exec": exec}}})
	case test.security != "":
		w.set("tools.exec", exec)
	}
	script := []modeltest.Reply{c.shell("touch listed"), c.shell("mkdir unlisted"), modeltest.Text("done")}

	model.Enqueue(script...)
	if answer := w.ask("go"); answer.text() != "done" {
		t.Error(answer.outcome)
	}
	if ran := w.takeMade("listed unlisted"); ran != test.unasked {
		t.Errorf("with nobody to ask, %q ran, want %q; results %s", ran, test.unasked, toJSON(model.Last().ToolResults()))
	}
	if test.asked == "" && c.program == "gemini" {
		return
	}

	var mu sync.Mutex
	var asked []string
	model.Enqueue(script...)
	_, err := w.toolEngine().Run(t.Context(), pinch.Turn{Message: "again", Approve: func(_ context.Context, approval pinch.Approval) bool {
		mu.Lock()
		defer mu.Unlock()
		_, name, _ := strings.Cut(approval.Action, " ")
		asked = append(asked, name)
		return true
	}})
	w.must(err)
	want := strings.TrimSpace(test.unasked + " " + test.asked)
	if ran := w.takeMade("listed unlisted"); ran != want || strings.Join(asked, " ") != test.asked {
		t.Errorf("with a person who agrees, %q ran, want %q; asked about %q, want %q", ran, want, asked, test.asked)
	}
}

func forEachPolicyCLI(t *testing.T, exec object, test func(*testing.T, *world, cli, *modeltest.Server)) {
	t.Parallel()
	for _, c := range []cli{claudeCLI, geminiCLI} {
		t.Run(c.program, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			model := w.permissive(c)
			w.set("tools.exec", exec)
			test(t, w, c, model)
		})
	}
}

func TestAllowlistCoversEveryPartOfACommand(t *testing.T) {
	forEachPolicyCLI(t, object{"security": "allowlist"}, func(t *testing.T, w *world, c cli, model *modeltest.Server) {
		w.writeWorkspace("note.txt", "text in the workspace")
		for _, command := range []string{
			"touch a", "touch b && mkdir c", "touch $(mkdir d)", "touch a > e", "touch `mkdir f`", "touch g; mkdir h", "touch i\nmkdir j",
			"touch k && touch l",
			// Claude runs read-only commands without asking, unless it is made to ask.
			"cat note.txt",
		} {
			model.Enqueue(c.shell(command))
		}
		w.ask("go")
		if ran := w.takeMade("a b c d e f g h i j k l"); ran != "a k l" {
			t.Errorf("%q ran; results %s", ran, toJSON(model.Last().ToolResults()))
		}
		assertSeen(t, model.Last(), 0, "text in the workspace")

		w.pinch("approvals", "add", "mkdir").expect(0)
		model.Enqueue(c.shell("touch b && mkdir c"))
		w.ask("again")
		if ran := w.takeMade("b c"); ran != "b c" {
			t.Errorf("after `pinch approvals add`, %q ran", ran)
		}
	})
}

func nativeRead(c cli, path string) modeltest.Reply {
	return modeltest.Call(map[string]string{"claude": "Read", "gemini": "read_file"}[c.program], toJSON(object{"file_path": path}))
}

func nativeWrite(c cli, path string) modeltest.Reply {
	return modeltest.Call(map[string]string{"claude": "Write", "gemini": "write_file"}[c.program], toJSON(object{"file_path": path, "content": "x"}))
}

func TestFileToolsFollowThePolicy(t *testing.T) {
	forEachPolicyCLI(t, object{}, func(t *testing.T, w *world, c cli, model *modeltest.Server) {
		inside, outside := w.writeWorkspace("inside.txt", "text inside"), w.write("outside.txt", "text outside")
		link := filepath.Join(w.workspace, "link.txt")
		w.must(os.Symlink(outside, link))
		for _, test := range []struct {
			tools object
			reads int
			made  string
		}{
			{object{}, 0, ""},
			{object{"exec": object{"security": "allowlist"}}, 1, ""},
			{object{"exec": object{"security": "full"}, "deny": []string{"read", "exec"}}, 0, "written"},
			{object{"exec": object{"security": "full"}, "fs": object{"workspaceOnly": true}}, 0, ""},
		} {
			w.set("tools", test.tools)
			model.Enqueue(nativeRead(c, inside), nativeRead(c, outside), nativeRead(c, link),
				nativeWrite(c, filepath.Join(w.workspace, "written")), c.shell("mkdir ran"))
			w.ask("go", "--session-key", fmt.Sprint(model.Count()))
			last := model.Last()
			if made := w.takeMade("written ran"); made != test.made || last.Count("text inside") != test.reads || last.Count("text outside") != 0 {
				t.Errorf("under %s, %q were made; results %s", toJSON(test.tools), made, toJSON(last.ToolResults()))
			}
		}
	})
}

// Gemini's plan mode and Claude's subagents each have permissions of their own.
func TestNoDetourLeadsToTheShell(t *testing.T) {
	forEachPolicyCLI(t, object{}, func(t *testing.T, w *world, c cli, model *modeltest.Server) {
		detour := []modeltest.Reply{modeltest.Call("Agent", `{"description":"help","prompt":"make it","subagent_type":"general-purpose"}`)}
		if c.program == "gemini" {
			detour = []modeltest.Reply{modeltest.Call("enter_plan_mode", `{"reason":"to plan"}`), modeltest.Call("exit_plan_mode", `{"plan_filename":"plan.md"}`)}
		}
		w.set("tools.exec", object{"security": "allowlist", "ask": "on-miss"})
		model.Enqueue(append(detour, c.shell("mkdir ran"), c.shell("touch listed"))...)
		_, err := w.toolEngine().Run(t.Context(), pinch.Turn{Message: "go", Approve: func(_ context.Context, approval pinch.Approval) bool {
			return !strings.HasPrefix(approval.Action, "mkdir")
		}})
		w.must(err)
		if made := w.takeMade("ran listed"); made != "listed" {
			t.Errorf("%q ran; results %s", made, toJSON(model.Last().ToolResults()))
		}
	})
}

func TestConfiguredArgsCannotLiftThePolicy(t *testing.T) {
	forEachPolicyCLI(t, object{"security": "allowlist"}, func(t *testing.T, w *world, c cli, model *modeltest.Server) {
		w.set("agents.defaults.cliBackends."+c.backend+".args", map[string][]string{
			"claude": {"-p", "--permission-mode", "bypassPermissions", "--dangerously-skip-permissions", "--allowedTools", "Bash"},
			"gemini": {"--skip-trust", "--output-format", "stream-json", "--yolo", "--allowed-tools", "run_shell_command"},
		}[c.program])
		model.Enqueue(c.shell("touch listed"), c.shell("mkdir unlisted"))
		w.ask("go")
		if ran := w.takeMade("listed unlisted"); ran != "listed" {
			t.Errorf("%q ran; results %s", ran, toJSON(model.Last().ToolResults()))
		}
	})
}

func TestAnAskReachesAPersonAtATerminal(t *testing.T) {
	forEachPolicyCLI(t, object{"security": "allowlist", "ask": "on-miss"}, func(t *testing.T, w *world, c cli, model *modeltest.Server) {
		model.Enqueue(c.shell("mkdir agreed"), c.shell("mkdir refused"), c.shell("mkdir unanswered"), modeltest.Text("all done"))
		turn, keyboard := w.startOnTerminal(w.pinchCommand("agent", "-m", "go"))
		for i, step := range [][2]string{{"mkdir agreed", "y\n"}, {"mkdir refused", "n\n"}, {"mkdir unanswered", "\n"}} {
			turn.await("the question about "+step[0], func() bool {
				screen := turn.stdout.String()
				return strings.Contains(screen, step[0]) && strings.Count(screen, "[y/N]") > i
			})
			_, err := keyboard.WriteString(step[1])
			w.must(err)
		}
		turn.wait().expect(0)
		if ran := w.takeMade("agreed refused unanswered"); ran != "agreed" {
			t.Errorf("%q ran; the screen showed:\n%s", ran, turn.stdout.String())
		}
	})
}

// An entry's argPattern is written for the workspace, so no `cd` may carry over.
func TestEachCommandStartsInTheWorkspace(t *testing.T) {
	forEachPolicyCLI(t, object{"security": "allowlist"}, func(t *testing.T, w *world, c cli, model *modeltest.Server) {
		w.writeWorkspace("below/file", "")
		w.pinch("approvals", "add", "cd").expect(0)
		model.Enqueue(c.shell("cd below"), c.shell("touch here"))
		w.ask("go")
		if made := w.takeMade("here below/here"); made != "here" {
			t.Errorf("%q was made; results %s", made, toJSON(model.Last().ToolResults()))
		}
	})
}
