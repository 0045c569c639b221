package prompt

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.com/pinch/internal/config"
)

func agentWith(t *testing.T, files map[string]string) config.Agent {
	t.Helper()
	agent := config.Agent{Workspace: t.TempDir(), BootstrapMaxChars: 20_000, BootstrapTotalMaxChars: 60_000}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(agent.Workspace, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return agent
}

func system(t *testing.T, agent config.Agent, catalog string) (text string, notices []string) {
	t.Helper()
	workspace, err := ReadWorkspace(agent)
	if err != nil {
		t.Fatal(err)
	}
	return workspace.System(catalog), workspace.Notices
}

func TestMissingWorkspaceIsNotCreated(t *testing.T) {
	workspace := filepath.Join(t.TempDir(), "none")
	text, notices := system(t, config.Agent{Workspace: workspace}, "")
	if _, err := os.Stat(workspace); text != preamble || notices != nil || err == nil {
		t.Errorf("got %q, %q, %v", text, notices, err)
	}
}

func TestFilesComeInOrderHoweverTheyAreSaved(t *testing.T) {
	text, notices := system(t, agentWith(t, map[string]string{
		"MEMORY.md": "remember\n", "soul.md": "\ufeffbe\r\nkind\r\n", "Agents.MD": "\xff\xfeh\x00i\x00", "USER.md": " \n", "README.md": "other",
	}), "# Skills")
	want := "## Agents.MD\n\nhi\n\n## soul.md\n\nbe\nkind\n\n## MEMORY.md\n\nremember"
	if !strings.HasPrefix(text, preamble+"\n\n# Skills\n\n") || !strings.HasSuffix(text, want) || notices != nil {
		t.Errorf("got %q, %q", text, notices)
	}
}

func TestCutsAreMarkedAndNoticed(t *testing.T) {
	agent := agentWith(t, map[string]string{"AGENTS.md": "äbcdefghijklmnöp", "SOUL.md": "1234\r\n678", "USER.md": "abcdefgh", "MEMORY.md": "late"})
	agent.BootstrapMaxChars, agent.BootstrapTotalMaxChars = 8, 20
	text, notices := system(t, agent, "")
	want := "## AGENTS.md\n\näbcdef\n[truncated: 8 characters left out]\nöp\n\n## SOUL.md\n\n1234\n678\n\n" +
		"## USER.md\n\nabc\n[truncated: 4 characters left out]\nh\n\n## MEMORY.md\n\n[truncated: 4 characters left out]"
	if !strings.HasSuffix(text, want) {
		t.Errorf("got %q", text)
	}
	if len(notices) != 3 || !strings.HasSuffix(notices[0], "bootstrapMaxChars") || !strings.HasSuffix(notices[2], "bootstrapTotalMaxChars") {
		t.Errorf("notices: %q", notices)
	}
}

func TestUnreadableFileIsNoticedAndTheRestLoad(t *testing.T) {
	agent := agentWith(t, map[string]string{"USER.md": "likes tea"})
	if err := syscall.Mkfifo(filepath.Join(agent.Workspace, "SOUL.md"), 0o600); err != nil {
		t.Fatal(err)
	}
	text, notices := system(t, agent, "")
	if !strings.HasSuffix(text, "likes tea") || len(notices) != 1 || !strings.Contains(notices[0], "SOUL.md is not a regular file") {
		t.Errorf("got %q, %q", text, notices)
	}
}
