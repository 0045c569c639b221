package anthropic

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/pinch/plugin"
)

func TestALoginsVariablesAreToldFromTheRest(t *testing.T) {
	for names, want := range map[string]bool{
		`ANTHROPIC_AUTH_TOKEN ANTHROPIC_DEFAULT_SONNET_MODEL CLAUDE_CONFIG_DIR CLAUDE_CODE_OAUTH_TOKEN CLAUDE_CODE_USE_BEDROCK
		CLAUDE_CODE_USE_VERTEX CLAUDE_CODE_USE_FOUNDRY CLAUDE_CODE_SKIP_BEDROCK_AUTH CLAUDE_CODE_CLIENT_CERT CLAUDE_CODE_CLIENT_KEY
		CLAUDE_CODE_API_KEY_HELPER_TTL_MS CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC
		DISABLE_TELEMETRY DISABLE_PROMPT_CACHING AWS_PROFILE CLOUD_ML_REGION HTTPS_PROXY NODE_EXTRA_CA_CERTS PATH`: false,
		`ANTHROPIC_MODEL MAX_THINKING_TOKENS CLAUDE_CODE_EXTRA_BODY CLAUDE_CODE_MAX_OUTPUT_TOKENS CLAUDE_CODE_PLUGIN_DIRS
		CLAUDE_CODE_SOMETHING_NEW DISABLE_INTERLEAVED_THINKING ENABLE_TOOL_SEARCH`: true,
	} {
		for name := range strings.FieldsSeq(names) {
			if changesBehaviour(name) != want {
				t.Errorf("changesBehaviour(%s) is not %t", name, want)
			}
		}
	}
}

func TestAPlainCallCopiesNothingOfTheOwnersLogin(t *testing.T) {
	home := t.TempDir()
	const owners = `{"apiKeyHelper":"echo secret","env":{"ANTHROPIC_API_KEY":"secret","CLAUDE_CODE_EXTRA_BODY":"secret"}}`
	if err := os.WriteFile(filepath.Join(home, "settings.json"), []byte(owners), 0o600); err != nil {
		t.Fatal(err)
	}
	launch := &plugin.Launch{Plain: true, TempDir: t.TempDir(), Env: plugin.Env{"CLAUDE_CONFIG_DIR": home, "MAX_THINKING_TOKENS": "7"}}
	launch.Config.Env = map[string]string{"MAX_THINKING_TOKENS": "7"}
	if err := prepare(launch); err != nil {
		t.Fatal(err)
	}
	ours, err := os.ReadFile(filepath.Join(launch.TempDir, "settings.json"))
	if all := fmt.Sprint(launch.Args, launch.Env, string(ours)); err != nil || strings.Contains(all, "secret") || launch.Env["MAX_THINKING_TOKENS"] != "7" {
		t.Errorf("want no secret, and the configured variable; got %s, %v", all, err)
	}
}
