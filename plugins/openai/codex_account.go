package openai

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"example.com/pinch/plugin"
)

// stampCodexLogin covers the login's file, the keys in the environment, and the
// settings that choose between them.
func stampCodexLogin(program plugin.Program) string {
	home := ownCodexHome(program.Env, "")
	settings := codexSettingsText(home, program.Config.Args)
	if mayUseKeyring(settings, program.Env) {
		// Nothing shows that a keyring has changed, so Codex is asked on every turn.
		return rand.Text()
	}
	var logins []string
	if info, err := os.Stat(filepath.Join(home, codexLoginFile)); err == nil {
		logins = append(logins, fmt.Sprint(info.Size(), info.ModTime().UnixNano(), info.Sys().(*syscall.Stat_t).Ino))
	}
	variables := []string{codexKeyVariable, "CODEX_ACCESS_TOKEN"}
	for _, match := range regexp.MustCompile(`env_key["']?\s*=\s*["']?(\w+)`).FindAllStringSubmatch(settings, -1) {
		variables = append(variables, match[1])
	}
	for _, name := range variables {
		if value := program.Env[name]; value != "" {
			logins = append(logins, name+"="+value)
		}
	}
	if len(logins) == 0 && !strings.Contains(settings, "experimental_bearer_token") {
		return ""
	}
	return fmt.Sprintf("%q %q %q", home, logins, settings)
}

// codexAccountState is the answer to account/read.
type codexAccountState struct {
	// NeedsLogin is false for a provider that has a key of its own, or takes none.
	NeedsLogin bool `json:"requiresOpenaiAuth"`
	Account    *struct {
		Type  string `json:"type"`
		Email string `json:"email"`
	} `json:"account"`
	UserID    string `json:"userId"`
	Workspace struct {
		ID string `json:"chatgptAccountId"`
	} `json:"workspaceRouting"`
}

func (c *codexClient) readAccount() (state codexAccountState, err error) {
	err = c.call("account/read", table{"refreshToken": false}, &state)
	return state, err
}

// storedKeyAccount is all that the app server says of an API key in Codex's store.
const storedKeyAccount = "stored API key"

// askCodexAccount names the key or the login that a turn would be sent with.
func askCodexAccount(ctx context.Context, program plugin.Program) (account string, err error) {
	err = withAppServer(ctx, program, program.Env, func(client *codexClient) error {
		account, err = client.identify(program.Env)
		return err
	})
	if err != nil || account != storedKeyAccount {
		return account, err
	}
	masked, err := maskedCodexKey(ctx, program)
	return account + " " + masked, err
}

func (c *codexClient) identify(env plugin.Env) (string, error) {
	config, err := c.readConfig()
	if err != nil {
		return "", err
	}
	provider := config.Effective.ModelProviders[config.providerID()]
	if key := cmp.Or(env[provider.KeyVariable], provider.Key); key != "" {
		return "key " + key, nil
	}
	state, err := c.readAccount()
	switch {
	case isRefusal(err):
		return c.identifyOffline(err)
	case err != nil:
		return "", err
	case state.NeedsLogin && env[codexKeyVariable] != "":
		return "key " + env[codexKeyVariable], nil
	case state.Account == nil:
		return "", nil
	case state.Account.Type == "apiKey":
		return storedKeyAccount, nil
	case state.Account.Type == "chatgpt":
		return chatGPTAccount(state.Account.Email, state.UserID, state.Workspace.ID), nil
	}
	return state.Account.Type, nil
}

// identifyOffline names a ChatGPT login that account/read could not look up at
// ChatGPT. The turn can then go on to report the real fault. Older releases
// cannot say, and their refusal stands.
func (c *codexClient) identifyOffline(refusal error) (string, error) {
	var listed struct {
		Sessions []struct {
			Active    bool   `json:"isActive"`
			Email     string `json:"email"`
			UserID    string `json:"userId"`
			Workspace string `json:"selectedWorkspaceAccountId"`
		} `json:"sessions"`
	}
	if err := c.call("accountSession/list", table{}, &listed); err != nil {
		return "", refusal
	}
	for _, session := range listed.Sessions {
		if session.Active {
			return chatGPTAccount(session.Email, session.UserID, session.Workspace), nil
		}
	}
	return "", refusal
}

// chatGPTAccount prefers the email, which every release gives, so that an update
// of Codex is no change of account.
func chatGPTAccount(email, userID, workspace string) string {
	return "ChatGPT " + cmp.Or(email, userID) + " " + workspace
}

// maskedCodexKey returns a stored API key as `codex login status` shows it: its
// first and last few characters, around asterisks.
func maskedCodexKey(ctx context.Context, program plugin.Program) (masked string, err error) {
	args := program.Config.Args
	at := slices.Index(args, "app-server")
	args = slices.Concat(args[:at], []string{"login", "status"}, configFlags(args[at:]))
	err = program.Talk(ctx, args, program.Env, func(child plugin.Child) error {
		exit := child.Wait()
		if exit.Code != 0 {
			return exit.Failure()
		}
		masked = regexp.MustCompile(`\S*\*\*\*\S*`).FindString(exit.Stderr)
		return nil
	})
	return masked, err
}
