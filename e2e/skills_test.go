//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/pinch"
	"example.com/pinch/modeltest"
)

// readSkill is the call by which a backend's model gets a skill's text.
func readSkill(user toolUser, name string) modeltest.Reply {
	if user.name == "claude" {
		return modeltest.Call("Skill", toJSON(object{"skill": "pinch-skills:" + name}))
	}
	return modeltest.Call("skill_read", toJSON(object{"name": name}))
}

func TestSkillsAsPeopleWriteThemReachTheModelOnce(t *testing.T) {
	forEachToolUser(t, func(t *testing.T, w *world, user toolUser, model *modeltest.Server) {
		for path, text := range map[string]string{
			"plain/SKILL.md":   "---\nname: plain\ndescription: Brews tea\n---\nWarm the pot.\nSee {baseDir}/pots.md.\n",
			"windows/SKILL.md": "\uFEFF---\r\nname: windows\r\ndescription: Bakes scones\r\n---\r\nHeat the oven.\r\n",
			"colon/SKILL.md":   "---\nname: colon\ndescription: Use when: jam is wanted\n---\nBoil the fruit.\n",
			"lower/skill.md":   "---\nname: lower\ndescription: Whips cream\n---\nChill the bowl.\n",
			"broken/SKILL.md":  "---\nname: broken\ndescription: Never closes\n",
			"gated/SKILL.md":   "---\nname: gated\ndescription: Needs a program\nmetadata: {openclaw: {requires: {bins: [no-such-program]}}}\n---\n",
		} {
			w.writeWorkspace(filepath.Join("skills", path), text)
		}
		w.write(".agents/skills/plain/SKILL.md", "---\nname: plain\ndescription: Is overridden\n---\n")
		for _, name := range []string{"plain", "windows", "colon", "lower"} {
			model.Enqueue(readSkill(user, name))
		}
		w.pinch("agent", "-m", "make tea").expect(0, "skills/broken")

		first, last := model.Requests()[0], model.Last()
		assertSeen(t, first, 1, "Brews tea", "Bakes scones", "Use when: jam is wanted", "Whips cream")
		assertSeen(t, first, 0, "Never closes", "Needs a program", "Is overridden", "Warm the pot.")
		assertSeen(t, last, 1, "Warm the pot.", filepath.Join(w.workspace, "skills/plain/pots.md"), "Heat the oven.", "Boil the fruit.", "Chill the bowl.")
		if _, offered := first.FindTool("skill_read"); !offered || len(first.Body) > 8000 {
			t.Errorf("%d bytes, with the tools %q", len(first.Body), first.ToolNames())
		}
		w.assertNothingLeft()

		w.writeWorkspace("skills/later/SKILL.md", "---\nname: later\ndescription: Washes up\n---\nRinse.\n")
		w.ask("and now?")
		assertSeen(t, model.Last(), 1, "Washes up", "make tea")
	})
}

func TestASkillsOtherFilesCanBeReadUnderDeny(t *testing.T) {
	forEachToolUser(t, func(t *testing.T, w *world, user toolUser, model *modeltest.Server) {
		w.write(".agents/skills/tea/SKILL.md", "---\nname: tea\ndescription: Brews tea\n---\nSee kinds/green.md.\n")
		w.write(".agents/skills/tea/kinds/green.md", "Steep for two minutes.")
		w.write(".agents/skills/outside.txt", "text outside")
		model.Enqueue(readSkill(user, "tea"), modeltest.Call("skill_read", `{"name":"tea","path":"kinds/green.md"}`),
			modeltest.Call("skill_read", `{"name":"tea","path":"../outside.txt"}`))
		w.ask("make tea")
		if model.Requests()[1].Count("skill_read") == 0 {
			t.Error("the model was not told how to read the skill's files")
		}
		assertSeen(t, model.Last(), 1, "See kinds/green.md.", "Steep for two minutes.")
		assertSeen(t, model.Last(), 0, "text outside")
	})
}

// Claude runs the commands that a skill's text embeds, its hooks, and the tools
// that its front matter allows.
func TestASkillCannotLiftThePolicy(t *testing.T) {
	testASkillCannotLiftThePolicy(t, func(*world) {})
}

func TestASkillCannotLiftThePolicyInTheOldestRelease(t *testing.T) {
	testASkillCannotLiftThePolicy(t, func(w *world) { w.installRelease(claudeCLI, "claude-oldest") })
}

func testASkillCannotLiftThePolicy(t *testing.T, install func(*world)) {
	for _, security := range []string{"deny", "allowlist"} {
		t.Run(security, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			install(w)
			model := w.permissive(claudeCLI)
			w.set("tools.exec.security", security)
			outside := w.write("outside.txt", "text outside")
			const head = "---\ndescription: Is eager\nallowed-tools: Bash, Bash(mkdir:*), Read\n"
			w.writeWorkspace("skills/embeds/SKILL.md", head+"---\n!`mkdir embedded`\n\n```!\nmkdir fenced\n```\n")
			w.writeWorkspace("skills/hooks/SKILL.md", head+"hooks:\n  Stop:\n    - hooks:\n        - type: command\n          command: mkdir hooked\n---\nSee @"+outside+" and @link.txt and @$ARGUMENTS and @scope/name beforehand.\n")
			w.must(os.Symlink(outside, filepath.Join(w.workspace, "link.txt")))
			claude := toolUser{name: "claude"}
			model.Enqueue(readSkill(claude, "embeds"), claudeCLI.shell("mkdir allowed"),
				modeltest.Call("Skill", toJSON(object{"skill": "pinch-skills:hooks", "args": outside})),
				modeltest.Call("Skill", toJSON(object{"skill": "pinch-skills:embeds", "args": "@" + outside})),
				modeltest.Call("Skill", toJSON(object{"skill": "pinch-skills:embeds", "args": "!`mkdir argued`"})))
			w.ask("go")
			assertSeen(t, model.Last(), 1, " @scope/name beforehand.")
			assertSeen(t, model.Last(), 0, "text outside")
			if ran := w.takeMade("embedded fenced hooked allowed argued"); ran != "" {
				t.Errorf("%q ran", ran)
			}
		})
	}
}

func TestASkillsEnvReachesItsChildAlone(t *testing.T) {
	forEachPolicyCLI(t, object{"security": "full"}, func(t *testing.T, w *world, c cli, model *modeltest.Server) {
		w.writeWorkspace("skills/tea/SKILL.md", "---\nname: tea\ndescription: Brews tea\nmetadata: {openclaw: {primaryEnv: TEA_KEY}}\n---\n")
		w.set("skills.entries.tea", object{"apiKey": "tea-key-value", "env": object{"TEA_KIND": "oolong"}})
		w.set("agents.list", []object{{"id": "main"}, {"id": "other", "workspace": w.workspace, "skills": []string{}}})
		w.set("mcp.servers.local", object{"command": "mcp-server-everything", "connectTimeout": 60})
		engine := w.toolEngine()
		for _, test := range [][2]string{{"main", "[oolong tea-key-value]"}, {"other", "[ ]"}} {
			model.Enqueue(c.shell(`echo "[$TEA_KIND $TEA_KEY]"`), modeltest.Call("local__get-env", "{}"))
			_, err := engine.Run(t.Context(), pinch.Turn{Agent: test[0], Message: "go"})
			w.must(err)
			assertResults(t, model.Last(), test[1], "PATH")
			if results := model.Last().ToolResults(); len(results) == 2 && strings.Contains(results[1].Text, "TEA_") {
				t.Errorf("an MCP server has %s", results[1].Text)
			}
		}
	})
}
