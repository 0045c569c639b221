package anthropic

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"example.com/pinch/plugin"
)

type login struct{}

func (login) Args() []string { return []string{"auth", "login"} }

func (login) Hint() string {
	return "run `claude auth login`; or, to use an API key, set agents.defaults.cliBackends.claude-cli.env to " +
		`{ ANTHROPIC_API_KEY: "${ANTHROPIC_API_KEY}" }`
}

// Account reads the account's id, which Claude keeps apart from its tokens. A
// key or a long-lived token in the environment outranks that login.
func (login) Account(env plugin.Env) string {
	if static := cmp.Or(env["ANTHROPIC_API_KEY"], env["ANTHROPIC_AUTH_TOKEN"], env["CLAUDE_CODE_OAUTH_TOKEN"]); static != "" {
		return static
	}
	path := stateFile(env)
	data, err := os.ReadFile(path)
	var state struct {
		Account struct {
			ID           string `json:"accountUuid"`
			Organization string `json:"organizationUuid"`
		} `json:"oauthAccount"`
	}
	if filepath.Dir(path) == "." || err != nil || plugin.DecodeJSON(data, &state) != nil || state.Account.ID == "" {
		return ""
	}
	return state.Account.ID + "/" + state.Account.Organization
}

// keySettings are the settings that take the place of Claude's login.
type keySettings struct {
	Helper string `json:"apiKeyHelper"`
	Env    struct {
		Key        string `json:"ANTHROPIC_API_KEY"`
		AuthToken  string `json:"ANTHROPIC_AUTH_TOKEN"`
		OAuthToken string `json:"CLAUDE_CODE_OAUTH_TOKEN"`
		BedrockKey string `json:"AWS_BEARER_TOKEN_BEDROCK"`
		FoundryKey string `json:"ANTHROPIC_FOUNDRY_API_KEY"`
	} `json:"env"`
}

// keysInSettings counts a key's helper by its command, since what it prints cannot be seen.
func keysInSettings(env plugin.Env) []string {
	older, user := readKeySettings(stateFile(env)), readKeySettings(filepath.Join(configDir(env), "settings.json"))
	keys := []string{
		user.Helper,
		cmp.Or(user.Env.Key, older.Env.Key),
		cmp.Or(user.Env.AuthToken, older.Env.AuthToken),
		cmp.Or(user.Env.OAuthToken, older.Env.OAuthToken),
		cmp.Or(user.Env.BedrockKey, older.Env.BedrockKey),
		cmp.Or(user.Env.FoundryKey, older.Env.FoundryKey),
	}
	// Only those that are set count, so that knowing of one more variable is no change.
	return slices.DeleteFunc(keys, func(key string) bool { return key == "" })
}

// readKeySettings takes nothing from a missing or broken file, and neither does Claude.
func readKeySettings(path string) (settings keySettings) {
	text, err := plugin.ReadText(path, maxSettingsBytes)
	if err != nil || plugin.DecodeJSON([]byte(text), &settings) != nil {
		return keySettings{}
	}
	return settings
}

func (login) Status(ctx context.Context, _ plugin.Env, run plugin.RunFunc) (plugin.LoginStatus, error) {
	stdout, exit, err := run(ctx, "auth", "status")
	if err != nil {
		return plugin.LoginStatus{}, err
	}
	var status struct {
		LoggedIn bool   `json:"loggedIn"`
		Method   string `json:"authMethod"`
	}
	if plugin.DecodeJSON([]byte(stdout), &status) != nil {
		return plugin.LoginStatus{}, exit.Failure()
	}
	names := map[string]string{"claude.ai": "subscription", "api_key": "API key", "oauth_token": "long-lived token"}
	if !status.LoggedIn {
		return plugin.LoginStatus{}, nil
	}
	return plugin.LoginStatus{LoggedIn: true, Method: cmp.Or(names[status.Method], status.Method)}, nil
}
