//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"example.com/pinch/modeltest"
)

// A cli is one of the pinned programs, as a test needs to know it.
type cli struct {
	program, backend, model string
	// logIn sets the program up in a home folder as its user would, without
	// pinch, to call the model server at url. It returns the variables to export.
	logIn func(home, url string) ([]string, error)
	// sessions is the folder within the home folder that holds its sessions.
	sessions string
	// shell is a reply that calls its shell tool.
	shell func(command string) modeltest.Reply
}

func (c cli) ref() string { return c.backend + "/" + c.model }

// loseSessions deletes them from the home folder and from the backend's folder
// in pinch's state, where Gemini CLI is made to keep them.
func (c cli) loseSessions(home, backendDir string) error {
	return errors.Join(os.RemoveAll(filepath.Join(home, c.sessions)), os.RemoveAll(backendDir))
}

var claudeCLI = cli{
	program: "claude", backend: "claude-cli", model: "claude-sonnet-4-6", sessions: ".claude/projects",
	logIn: func(home, url string) ([]string, error) {
		// In its own settings, since pinch clears these from the environment.
		settings := object{"env": object{"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "claude-key"}}
		return nil, writeFile(filepath.Join(home, ".claude/settings.json"), toJSON(settings))
	},
	shell: func(command string) modeltest.Reply {
		return modeltest.Call("Bash", toJSON(object{"command": command}))
	},
}

var geminiCLI = cli{
	program: "gemini", backend: "google-gemini-cli", model: "gemini-2.5-pro", sessions: ".gemini/tmp",
	logIn: func(home, url string) ([]string, error) {
		return []string{"GEMINI_API_KEY=gemini-key", "GOOGLE_GEMINI_BASE_URL=" + url},
			writeFile(filepath.Join(home, ".gemini/settings.json"), `{"security":{"auth":{"selectedType":"gemini-api-key"}}}`)
	},
	shell: func(command string) modeltest.Reply {
		return modeltest.Call("run_shell_command", toJSON(object{"command": command}))
	},
}

var codexCLI = cli{
	program: "codex", backend: "codex-cli", model: "gpt-5.5", sessions: ".codex/sessions",
	logIn: func(home, url string) ([]string, error) {
		const settings = `model_provider = "loopback"

[model_providers.loopback]
name = "loopback"
base_url = "%s/v1"
env_key = "LOOPBACK_KEY"
wire_api = "responses"
`
		return []string{"LOOPBACK_KEY=codex-key"}, writeFile(filepath.Join(home, ".codex/config.toml"), fmt.Sprintf(settings, url))
	},
	shell: func(command string) modeltest.Reply {
		return modeltest.Call("exec_command", toJSON(object{"cmd": command}))
	},
}

// connect logs a CLI in to a model server of its own. It writes no pinch config.
func (w *world) connect(c cli) *modeltest.Server {
	w.t.Helper()
	server := modeltest.Start(w.t)
	w.connectTo(c, server.URL)
	return server
}

// connectTo is [world.connect] for a given server, or for [modeltest.RefusedURL].
func (w *world) connectTo(c cli, url string) {
	w.t.Helper()
	variables, err := c.logIn(w.home, url)
	w.must(err)
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		w.env[name] = value
	}
	if c.program == "gemini" {
		// The default holds two of them, so whether a third is still there would depend on the machine's speed.
		w.setLater("gateway.live.maxMemoryMb", 100_000)
	}
}

// subscribeClaude gives Claude Code a made-up stored login for the server at
// url, in place of an API key. The model sees the key account+"-token".
func (w *world) subscribeClaude(url, account string) {
	w.t.Helper()
	w.write(".claude/settings.json", toJSON(object{"env": object{"ANTHROPIC_BASE_URL": url}}))
	w.write(".claude/.credentials.json", toJSON(object{"claudeAiOauth": object{
		"accessToken": account + "-token", "refreshToken": account + "-refresh", "expiresAt": int64(1) << 43,
		"scopes": []string{"user:inference", "user:profile"}, "subscriptionType": "max",
	}}))
	w.write(".claude.json", toJSON(object{"oauthAccount": object{
		"accountUuid": account, "organizationUuid": account + "-organization", "emailAddress": account + "@example.com",
	}}))
}
