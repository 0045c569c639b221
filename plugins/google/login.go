package google

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"example.com/pinch/plugin"
)

// The CLI's names for its ways to log in.
const (
	withGoogle  = "oauth-personal"
	withKey     = "gemini-api-key"
	withVertex  = "vertex-ai"
	withMachine = "compute-default-credentials"
)

const (
	loginHint     = "set GEMINI_API_KEY, or run `gemini` once and choose how to sign in"
	maxSmallBytes = 2 << 20
)

// An owner is the user's own set-up of the CLI, which pinch only reads.
type owner struct {
	home     string
	settings struct {
		Security struct {
			Auth object `json:"auth"`
		} `json:"security"`
		Privacy object `json:"privacy"`
		Billing object `json:"billing"`
	}
}

func readOwner(env plugin.Env) (owner, error) {
	var o owner
	var err error
	if o.home = cmp.Or(env[homeVariable], env["HOME"]); o.home == "" {
		if o.home, err = os.UserHomeDir(); err != nil {
			return o, err
		}
	}
	path := o.file("settings.json")
	text, err := readSmallFile(path)
	if err != nil || strings.TrimSpace(text) == "" {
		return o, err
	}
	if err := plugin.DecodeJSON([]byte(withoutComments(text)), &o.settings); err != nil {
		return o, &plugin.Failure{Reason: plugin.Unavailable, Message: fmt.Sprintf("cannot read %s: %v", path, err), Hint: "repair that file"}
	}
	return o, nil
}

func withoutComments(text string) string {
	if !strings.Contains(text, "/") {
		return text
	}
	return regexp.MustCompile(`("(?:\\.|[^"\\])*")|//.*|(?s:/\*.*?\*/)`).ReplaceAllString(text, "$1")
}

func (o owner) file(name string) string { return filepath.Join(o.home, ".gemini", name) }

// method is how the CLI logs in: as its owner chose, else as the variables imply.
func (o owner) method(env plugin.Env) string {
	chosen, _ := o.settings.Security.Auth["selectedType"].(string)
	switch {
	case chosen != "":
		return chosen
	case env["GOOGLE_GENAI_USE_GCA"] == "true":
		return withGoogle
	case env["GOOGLE_GENAI_USE_VERTEXAI"] == "true":
		return withVertex
	case env["GEMINI_API_KEY"] == "" && (env["CLOUD_SHELL"] == "true" || env["GEMINI_CLI_USE_COMPUTE_ADC"] == "true"):
		return withMachine
	default:
		return withKey
	}
}

// carriedSettings are the owner's choices of login, privacy and billing.
func (o owner) carriedSettings(env plugin.Env) object {
	auth := object{}
	for name, value := range o.settings.Security.Auth {
		auth[name] = value
	}
	auth["selectedType"] = o.method(env)
	return object{
		"security": object{"auth": auth, "folderTrust": object{"enabled": true}},
		"privacy":  o.settings.Privacy, "billing": o.settings.Billing,
	}
}

// hasGoogleLogin looks for a login without opening it.
func (o owner) hasGoogleLogin(env plugin.Env) bool {
	return exists(o.file("oauth_creds.json")) || env["GEMINI_FORCE_ENCRYPTED_FILE_STORAGE"] == "true" ||
		env["GOOGLE_CLOUD_ACCESS_TOKEN"] != "" || env["GOOGLE_APPLICATION_CREDENTIALS"] != ""
}

// checkLogin keeps the CLI from opening a browser in the middle of a turn.
func (o owner) checkLogin(env plugin.Env) error {
	if o.method(env) == withGoogle && !o.hasGoogleLogin(env) {
		return &plugin.Failure{Reason: plugin.Auth, Message: "Gemini CLI is set to sign in with Google, and is not signed in", Hint: loginHint}
	}
	return nil
}

type login struct{}

func (login) Account(env plugin.Env) string {
	o, err := readOwner(env)
	if err != nil || o.method(env) != withGoogle {
		return ""
	}
	// This file holds addresses and no token.
	text, _ := readSmallFile(o.file("google_accounts.json"))
	var accounts struct {
		Active string `json:"active"`
	}
	_ = plugin.DecodeJSON([]byte(text), &accounts)
	return accounts.Active
}

// Status judges by files and variables: the CLI has no command that reports its
// login without calling a model.
func (login) Status(_ context.Context, env plugin.Env, _ plugin.RunFunc) (plugin.LoginStatus, error) {
	o, err := readOwner(env)
	if err != nil {
		return plugin.LoginStatus{}, err
	}
	inFile := exists(o.file(".env"))
	switch method := o.method(env); method {
	case withGoogle:
		return plugin.LoginStatus{LoggedIn: o.hasGoogleLogin(env), Method: "Google account"}, nil
	case withVertex:
		return plugin.LoginStatus{LoggedIn: inFile || env["GOOGLE_API_KEY"] != "" || env["GOOGLE_CLOUD_PROJECT"] != "", Method: "Vertex AI"}, nil
	case withKey:
		// A key that was typed into the CLI is in the keychain, and shows only as this choice.
		chosen := o.settings.Security.Auth["selectedType"] == withKey
		return plugin.LoginStatus{LoggedIn: chosen || inFile || env["GEMINI_API_KEY"] != "", Method: "API key"}, nil
	default:
		return plugin.LoginStatus{LoggedIn: true, Method: method}, nil
	}
}

// Args is empty: the CLI asks how to sign in when it starts without a login.
func (login) Args() []string { return []string{} }

func (login) Hint() string { return loginHint }

// readSmallFile returns "" for what is not a readable, regular file, which the
// CLI passes over too.
func readSmallFile(path string) (string, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return "", nil
	}
	file, err := os.Open(path)
	if err != nil {
		return "", nil
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxSmallBytes+1))
	if len(data) > maxSmallBytes {
		return "", &plugin.Failure{Reason: plugin.Unavailable, Message: path + " is larger than 2 MiB", Hint: "shorten or move that file"}
	}
	return strings.TrimPrefix(string(data), "\uFEFF"), err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func sameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}
