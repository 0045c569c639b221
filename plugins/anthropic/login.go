package anthropic

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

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
