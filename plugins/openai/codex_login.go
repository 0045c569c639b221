package openai

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"example.com/pinch/plugin"
)

const (
	// codexKeyVariable holds an API key that takes the place of Codex's login.
	codexKeyVariable = "CODEX_API_KEY"
	// codexLoginFile holds Codex's tokens. pinch never opens it.
	codexLoginFile  = "auth.json"
	codexConfigFile = "config.toml"
)

type codexLogin struct{}

// Account leaves the answer to [askCodexAccount].
func (codexLogin) Account(plugin.Env) string { return "" }

func (codexLogin) Args() []string { return []string{"login"} }

func (codexLogin) Hint() string {
	return "run `codex login`, or set " + codexKeyVariable + " to an API key"
}

func (codexLogin) Status(ctx context.Context, env plugin.Env, run plugin.RunFunc) (plugin.LoginStatus, error) {
	if status, ok := providerLogin(env); ok {
		return status, nil
	}
	if env[codexKeyVariable] != "" {
		return plugin.LoginStatus{LoggedIn: true, Method: "API key"}, nil
	}
	stdout, exit, err := run(ctx, "login", "status")
	if err != nil {
		return plugin.LoginStatus{}, err
	}
	// The line is not passed on, because it shows part of an API key.
	switch said := stdout + exit.Stderr; {
	case strings.Contains(said, "Not logged in"):
		return plugin.LoginStatus{}, nil
	case exit.Code != 0:
		return plugin.LoginStatus{}, exit.Failure()
	case strings.Contains(said, "using ChatGPT"):
		return plugin.LoginStatus{LoggedIn: true, Method: "subscription"}, nil
	case strings.Contains(said, "API key"):
		return plugin.LoginStatus{LoggedIn: true, Method: "API key"}, nil
	}
	return plugin.LoginStatus{LoggedIn: true}, nil
}

// providerLogin returns the status of a model provider that does without Codex's
// login, which `codex login status` does not consider. ok is false for any other.
func providerLogin(env plugin.Env) (status plugin.LoginStatus, ok bool) {
	// Codex reports a config that cannot be read.
	settings, _ := readCodexSettings(filepath.Join(ownCodexHome(env, ""), codexConfigFile))
	id, _ := settings["model_provider"].(string)
	providers, _ := settings["model_providers"].(table)
	provider, _ := providers[id].(table)
	needsLogin, _ := provider["requires_openai_auth"].(bool)
	if id == "" || id == "openai" || needsLogin {
		return plugin.LoginStatus{}, false
	}
	if variable, _ := provider["env_key"].(string); variable != "" && env[variable] == "" {
		return plugin.LoginStatus{}, true
	}
	return plugin.LoginStatus{LoggedIn: true, Method: "model provider " + id}, true
}

// ChoosesKey looks for the variable in config.toml, where a provider's env_key
// and env_http_headers name theirs.
func (codexLogin) ChoosesKey(env plugin.Env, variable string) bool {
	settings, _ := os.ReadFile(filepath.Join(ownCodexHome(env, ""), codexConfigFile))
	return strings.Contains(string(settings), variable)
}

// codexSettingsText joins the places where Codex's login can be configured: the
// user's config, the machine's, and the backend's arguments.
func codexSettingsText(home string, args []string) string {
	text := strings.Join(args, "\n")
	for _, path := range []string{
		filepath.Join(home, codexConfigFile),
		"/etc/codex/config.toml", "/etc/codex/managed_config.toml", "/etc/codex/requirements.toml",
	} {
		// Most of them do not exist, and Codex reports one that it cannot read.
		content, _ := os.ReadFile(path)
		text += "\n" + string(content)
	}
	return text
}

// mayUseKeyring reports whether any of Codex's settings asks for the login to be
// kept in the system keyring.
func mayUseKeyring(settings string, env plugin.Env) bool {
	const key = "cli_auth_credentials_store"
	return env[codexKeyVariable] == "" && strings.Contains(settings, key) &&
		regexp.MustCompile(`(?m)^[^#\n]*`+key+`\W+(keyring|auto)`).MatchString(settings)
}

func codexLoggedOut(launch *plugin.Launch, own *codexConfig) *plugin.Failure {
	failure := &plugin.Failure{Reason: plugin.Auth, Message: "Codex is not logged in", Hint: codexLogin{}.Hint()}
	if store := own.Effective.CredentialStore; inLinkedCodexHome(launch) && (store == "keyring" || store == "auto") {
		failure.Message = "Codex cannot use a login in the system keyring without also loading its own rules or AGENTS.md"
		failure.Hint = `set cli_auth_credentials_store = "file" in its config.toml and run ` + "`codex login`, or set " + codexKeyVariable
	}
	return failure
}
