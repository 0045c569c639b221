package google

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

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
	o := owner{home: cmp.Or(env[homeVariable], env["HOME"])}
	if o.home == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return o, err
		}
		o.home = home
	}
	path := o.file("settings.json")
	if !isReadableFile(path) {
		return o, nil
	}
	text, err := plugin.ReadText(path, maxSmallBytes)
	if err == nil && strings.TrimSpace(text) != "" {
		err = plugin.DecodeJSON([]byte(withoutComments(text)), &o.settings)
	}
	if err != nil {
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
	maps.Copy(auth, o.settings.Security.Auth)
	auth["selectedType"] = o.method(env)
	return object{
		"security": object{"auth": auth, "folderTrust": object{"enabled": true}},
		"privacy":  o.settings.Privacy, "billing": o.settings.Billing,
	}
}

// status judges by which files and variables there are, and opens none of them.
func (o owner) status(env plugin.Env) plugin.LoginStatus {
	set := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return env[name] != "" })
	}
	inFile := exists(o.file(".env")) || exists(filepath.Join(o.home, ".env"))
	switch method := o.method(env); method {
	case withGoogle:
		elsewhere := set("GEMINI_FORCE_ENCRYPTED_FILE_STORAGE", "GOOGLE_CLOUD_ACCESS_TOKEN", "GOOGLE_APPLICATION_CREDENTIALS")
		return plugin.LoginStatus{LoggedIn: elsewhere || exists(o.file("oauth_creds.json")), Method: "Google account"}
	case withVertex:
		return plugin.LoginStatus{LoggedIn: inFile || set("GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT"), Method: "Vertex AI project"}
	case withKey:
		// A key that was typed into the CLI is in the keychain, and shows only as this choice.
		chosen := o.settings.Security.Auth["selectedType"] == withKey
		return plugin.LoginStatus{LoggedIn: chosen || inFile || set("GEMINI_API_KEY"), Method: "API key"}
	default:
		return plugin.LoginStatus{LoggedIn: true, Method: method}
	}
}

// checkLogin spares a start that must fail, and in which the CLI might open a browser.
func (o owner) checkLogin(env plugin.Env) error {
	if status := o.status(env); !status.LoggedIn {
		return &plugin.Failure{Reason: plugin.Auth, Message: "Gemini CLI is not logged in: it has no " + status.Method, Hint: loginHint}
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
	text, _ := plugin.ReadText(o.file("google_accounts.json"), maxSmallBytes)
	var accounts struct {
		Active string `json:"active"`
	}
	_ = plugin.DecodeJSON([]byte(text), &accounts)
	return accounts.Active
}

// keysInSettings returns the key that the CLI would take from its owner's .env.
func keysInSettings(env plugin.Env) []string {
	o, err := readOwner(env)
	variable := map[string]string{withKey: "GEMINI_API_KEY", withVertex: "GOOGLE_API_KEY"}[o.method(env)]
	if _, outranked := env[variable]; err != nil || variable == "" || outranked {
		return nil
	}
	path := o.file(".env")
	if !exists(path) {
		path = filepath.Join(o.home, ".env")
	}
	if !isReadableFile(path) {
		return nil
	}
	// Not read as text: the CLI takes the variables of a file in any encoding.
	data, _ := os.ReadFile(path)
	if key := dotenvValue(string(data), variable); key != "" {
		return []string{key}
	}
	return nil
}

// dotenvValue returns the last value that a .env file gives to a variable which holds one word.
func dotenvValue(text, variable string) (value string) {
	assignment := regexp.MustCompile(`(?m)^[\s\x{FEFF}]*(?:export\s+)?` + variable + `[ \t]*[=:][ \t]*("[^"]*"|'[^']*'|[^#\r\n]*)`)
	for _, match := range assignment.FindAllStringSubmatch(text, -1) {
		value = strings.Trim(match[1], " \t\"'`")
	}
	return value
}

// Status does not run the CLI, which has no command that reports its login.
func (login) Status(_ context.Context, env plugin.Env, _ plugin.RunFunc) (plugin.LoginStatus, error) {
	o, err := readOwner(env)
	if err != nil {
		return plugin.LoginStatus{}, err
	}
	return o.status(env), nil
}

// Args is empty: the CLI asks how to sign in when it starts without a login.
func (login) Args() []string { return []string{} }

func (login) Hint() string { return loginHint }

// isReadableFile is false for what the CLI passes over too.
func isReadableFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && unix.Access(path, unix.R_OK) == nil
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
