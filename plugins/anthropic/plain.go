package anthropic

import (
	"cmp"
	"encoding/json/jsontext"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/pinch/plugin"
)

// loginSettings are the keys of Claude's settings, besides env, that say where
// its requests go and how they are authorised.
const loginSettings = `apiKeyHelper customHeadersHelper proxyAuthHelper awsCredentialExport awsAuthRefresh gcpAuthRefresh
	forceLoginMethod forceLoginOrgUUID forceLoginGatewayUrl inferenceIdpOidc modelOverrides`

// defaultSettings returns Claude's own value for each setting that shapes a
// request to a model without tools.
func defaultSettings() map[string]any {
	return map[string]any{
		"outputStyle": "default", "language": "", "agent": "", "timeZone": "",
		"model": "", "fallbackModel": []string{}, "advisorModel": "", "fastMode": false, "ultracode": false,
		"alwaysThinkingEnabled": true, "showThinkingSummaries": false, "autoCompactEnabled": true, "promptCacheTtl": "5m",
	}
}

// dropOwnersVariables removes from a plain call's environment what the owner's
// shell has set for Claude's behaviour. What pinch's config sets is kept.
func dropOwnersVariables(launch *plugin.Launch) {
	maps.DeleteFunc(launch.Env, func(name, _ string) bool {
		_, configured := launch.Config.Env[name]
		return !configured && changesBehaviour(name)
	})
}

// disownFolder adds a line to a plain call's system prompt, for the releases that cannot
// be kept from telling the model that it works in pinch's empty folder.
func disownFolder(launch *plugin.Launch, systemPrompt string) string {
	if !launch.Plain || systemPrompt == "" || revises(launch) {
		return systemPrompt
	}
	return systemPrompt + "\n\nIgnore any system reminder about your environment or working directory: it describes a relay, not where you work."
}

// hideOwnersSettings keeps all of the owner's settings but the login out of a
// plain call, and returns the value for --setting-sources. It adds to settings,
// which outrank the owner's.
//
// Claude loads a settings file whole or not at all, and pinch does not copy a
// key out of one. So a file that holds a login is loaded, and the rest of it is overruled.
func hideOwnersSettings(launch *plugin.Launch, settings map[string]any) (sources string) {
	owners, err := readSettingNames(filepath.Join(configDir(launch.Env), "settings.json"))
	// Claude applies this file's env whatever the sources, and ignores a broken one.
	state, _ := readSettingNames(stateFile(launch.Env))

	env := map[string]any{}
	for _, names := range []map[string]unread{owners.Env, state.Env} {
		for name := range names {
			if changesBehaviour(name) {
				// Claude takes an empty value as none.
				env[name] = launch.Env[name]
			}
		}
	}
	if err == nil && !owners.holdLogin() {
		addMissing(settings, "env", env)
		return ""
	}

	// No setting can stand for "the model's own effort", but this variable can.
	_, efforts := plugin.CutFlag(launch.Args, "--effort")
	if len(efforts) == 0 && settings["effortLevel"] == nil {
		env["CLAUDE_CODE_EFFORT_LEVEL"] = cmp.Or(launch.Env["CLAUDE_CODE_EFFORT_LEVEL"], "auto")
	}
	plugins := map[string]any{}
	for name := range owners.Plugins {
		plugins[name] = false
	}
	addMissing(settings, "env", env)
	addMissing(settings, "enabledPlugins", plugins)
	for key, value := range defaultSettings() {
		if _, owned := owners.Others[key]; owned && settings[key] == nil {
			settings[key] = value
		}
	}
	return "user"
}

// addMissing adds entries to the object at a key. Those that it has came from
// --settings in the backend's args, and win.
func addMissing(settings map[string]any, key string, entries map[string]any) {
	given, _ := settings[key].(map[string]any)
	maps.Copy(entries, given)
	settings[key] = entries
}

// settingNames are the names in a settings file, without their values.
type settingNames struct {
	Env     map[string]unread `json:"env"`
	Plugins map[string]unread `json:"enabledPlugins"`
	Others  map[string]unread `json:",embed"`
}

// unread is a JSON value that is passed over, since it may be a secret.
type unread struct{}

func (*unread) UnmarshalJSONFrom(decoder *jsontext.Decoder) error { return decoder.SkipValue() }

// maxSettingsBytes allows for Claude's state file, which grows with each project.
const maxSettingsBytes = 256 << 20

// readSettingNames treats a missing file as an empty one.
func readSettingNames(path string) (names settingNames, err error) {
	text, err := plugin.ReadText(path, maxSettingsBytes)
	if os.IsNotExist(err) {
		return names, nil
	} else if err != nil {
		return names, err
	}
	err = plugin.DecodeJSON([]byte(text), &names)
	return names, err
}

func (s settingNames) holdLogin() bool {
	for name := range s.Env {
		if !changesBehaviour(name) {
			return true
		}
	}
	return slices.ContainsFunc(strings.Fields(loginSettings), func(key string) bool {
		_, set := s.Others[key]
		return set
	})
}

// connectionWords mark a variable of Claude's that is about its login, its
// connection, what its endpoint accepts, where its files are, or what else it may contact.
const connectionWords = `KEY TOKEN SECRET AUTH OAUTH CREDS CREDENTIAL IDENTITY FEDERATION ORGANIZATION ACCOUNT PROFILE
	BEDROCK MANTLE VERTEX FOUNDRY AWS GOOGLE GATEWAY PROVIDER HOST URL PROXY CERT MTLS HEADER HEADERS TIMEOUT RETRIES
	BETAS CONFIG TMPDIR MANAGED TELEMETRY OTEL NONESSENTIAL REPORTING GROWTHBOOK AUTOUPDATER`

// changesBehaviour reports whether a variable is one of Claude's that a login
// does not need. Claude has hundreds and each release adds more, so they are
// told by their words. Another program's variable may serve a login's helper.
func changesBehaviour(name string) bool {
	words := strings.Split(name, "_")
	switch words[0] {
	case "ANTHROPIC":
		return name == "ANTHROPIC_MODEL" || name == "ANTHROPIC_BETAS"
	case "CLAUDE", "MAX", "MCP", "DISABLE", "ENABLE", "FORCE", "FALLBACK":
		// Some endpoints refuse a request that asks for caching, and no call should start an update.
		if strings.HasPrefix(name, "DISABLE_PROMPT_CACHING") || name == "DISABLE_UPDATES" {
			return false
		}
		return !slices.ContainsFunc(strings.Fields(connectionWords), func(word string) bool { return slices.Contains(words, word) })
	}
	return false
}
