// Command custom-backend is pinch with one more backend: opencode, which then
// needs no config.
//
//	go build -o pinch ./examples/custom-backend
//	./pinch agent --model opencode/PROVIDER/MODEL --message "hello"
package main

import (
	"fmt"
	"os"

	"example.com/pinch/command"
	"example.com/pinch/plugin"
	"example.com/pinch/plugins"
)

func main() {
	os.Exit(command.Main(append(plugins.Standard(), opencode)...))
}

func opencode(registry plugin.Registry) {
	registry.RegisterCLIBackend(plugin.CLIBackend{
		ID: "opencode",
		Defaults: plugin.CLIConfig{
			Command:   "opencode",
			Args:      []string{"run", "--pure", "--format", "json", "--print-logs", "--log-level", "ERROR", "--agent", "pinch", "--title", "pinch"},
			Variables: []string{"OPENCODE_*", "XDG_DATA_HOME", "*_API_KEY", "*_TOKEN", "*_BASE_URL", "AWS_*", "AZURE_*", "CLOUDFLARE_*", "GOOGLE_*"},

			Input:  "stdin",
			Output: "jsonl",
			OutputPaths: plugin.OutputPaths{
				Text: "part.text", TextWhen: map[string]string{"type": "text"},
				RetryLine: `message="stream error".* error\.error="(.*)"`,
				UsageWhen: map[string]string{"type": "step_finish"},
				Input:     "part.tokens.input", Output: "part.tokens.output", Reasoning: "part.tokens.reasoning",
				CacheRead: "part.tokens.cache.read", CacheWrite: "part.tokens.cache.write",
			},
			ModelArg:        "--model",
			ImageArg:        "--file",
			SessionArg:      "--session",
			SessionMode:     "existing",
			SessionIDFields: []string{"sessionID"},
			ReseedFromRaw:   new(true),
		},
		InstallHint: "install it with `npm install -g opencode-ai`",

		Prepare:              defineAgent,
		DeliversSystemPrompt: true,
	})
}

// defineAgent gives opencode an agent that has pinch's system prompt and no tools.
func defineAgent(launch *plugin.Launch) error {
	path, err := launch.WriteFile("prompt.md", []byte(launch.SystemPrompt))
	if err != nil {
		return err
	}
	launch.Env["OPENCODE_CONFIG_CONTENT"] = fmt.Sprintf(
		`{"agent": {"pinch": {"mode": "primary", "prompt": "{file:%s}", "permission": {"*": "deny"}}}}`, path)
	// The system prompt holds the workspace's AGENTS.md already.
	launch.Env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
	return nil
}
