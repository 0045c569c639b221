package google

import (
	"encoding/json/jsontext"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"example.com/pinch/plugin"
	"example.com/pinch/plugins/google/geminiapi"
)

// The CLI takes its system settings only from folders that root owns, so each
// launch gets a home of its own instead, inside Launch.TempDir.
const (
	homeVariable = "GEMINI_CLI_HOME"
	homeFolder   = "home"
	configFolder = homeFolder + "/.gemini"
	settingsFile = configFolder + "/settings.json"
)

// toolTimeout outlasts any call to the bridge, where a client's tool may wait
// for a person. The engine has deadlines of its own.
const toolTimeout = 24 * time.Hour

type object = map[string]any

func launchSettings(launch *plugin.Launch, live bool, offered []string) (object, error) {
	schema, err := schemaOverrides(launch.Schema)
	if err != nil {
		return nil, err
	}
	native, unrestricted := launch.Policy.NativeTools(), launch.Policy.Unrestricted()
	general := object{
		"plan": object{"enabled": false}, "topicUpdateNarration": false, "enableAutoUpdate": false,
		// Its cleaning would take the file of a session that is still empty.
		"sessionRetention": object{"enabled": false},
	}
	if !live {
		maps.Copy(general, singleAttempt())
	}
	tools := object{"useRipgrep": native, "shell": object{"enableInteractiveShell": false}}
	if !unrestricted {
		tools["core"] = offered
	}
	context := object{"includeDirectoryTree": native}
	if !native {
		// No GEMINI.md from the folders above the workspace.
		context["memoryBoundaryMarkers"] = []string{}
	}
	return object{
		"general": general, "tools": tools, "context": context,
		"advanced":     object{"ignoreLocalEnv": true},
		"experimental": object{"enableAgents": unrestricted},
		// It takes repetitive text for a loop, and joins a second answer to the first.
		"model":        object{"disableLoopDetection": true},
		"hooksConfig":  object{"enabled": false},
		"skills":       object{"enabled": false},
		"ui":           object{"showCompatibilityWarnings": false, "showHomeDirectoryWarning": false},
		"modelConfigs": object{"customOverrides": slices.Concat(thinkingOverrides(launch), idleToolOverrides(offered), schema)},
	}, nil
}

// singleAttempt is for a headless run, which repeats a broken response with no
// sign, so that its text would come twice. The engine retries instead.
func singleAttempt() object { return object{"maxAttempts": 1} }

// thinkingOverrides set the level on the model's family, since the CLI may
// take the name for a newer model.
func thinkingOverrides(launch *plugin.Launch) []object {
	if launch.Thinking == "" {
		return nil
	}
	family := "chat-base-3"
	thinking := geminiapi.ThinkingFor(launch.Model, launch.Thinking, 0)
	if thinking.Budget != nil {
		family = "chat-base-2.5"
	}
	return []object{modelOverride(family, object{"thinkingConfig": thinking})}
}

// modelOverride adds to the config of each request to a family of models.
func modelOverride(family string, config object) object {
	return object{"match": object{"model": family}, "modelConfig": object{"generateContentConfig": config}}
}

// idleToolOverrides turn function calling off where the only tool is there to
// fill the list.
func idleToolOverrides(offered []string) []object {
	if !slices.Contains(offered, idleTool) {
		return nil
	}
	noCalls := object{"toolConfig": object{"functionCallingConfig": object{"mode": "NONE"}}}
	return []object{modelOverride("chat-base", noCalls)}
}

// makeHome builds the launch's home: its settings, links to the owner's login,
// and a link to the folder where the CLI is to keep sessions.
func makeHome(launch *plugin.Launch, owner owner, sessions string, settings object) error {
	maps.Copy(settings, owner.carriedSettings(launch.Env))
	if err := writeSettings(launch, settings); err != nil {
		return err
	}
	if err := os.Symlink(sessions, filepath.Join(launch.TempDir, configFolder, "tmp")); err != nil {
		return err
	}
	if err := linkLogin(launch, owner); err != nil {
		return err
	}
	if owner.method(launch.Env) == withKey && launch.Env["GEMINI_API_KEY"] == "" {
		// If it finds no stored key either, the CLI would look for a cloud machine's identity.
		launch.Env["METADATA_SERVER_DETECTION"] = "none"
	}
	launch.Env[homeVariable] = filepath.Join(launch.TempDir, homeFolder)
	return nil
}

func linkLogin(launch *plugin.Launch, owner owner) error {
	// From a home's .env the CLI takes its keys before it looks at the workspace.
	links := map[string]string{".env": filepath.Join(owner.home, ".env")}
	if exists(owner.file(".env")) {
		links[".env"] = owner.file(".env")
	} else if _, err := launch.WriteFile(filepath.Join(configFolder, ".env"), nil); err != nil {
		// The empty file keeps it from coming back for the rest of ~/.env.
		return err
	}
	for _, name := range []string{"oauth_creds.json", "gemini-credentials.json", "google_accounts.json", "installation_id", ".env"} {
		links[filepath.Join(".gemini", name)] = owner.file(name)
	}
	for name, target := range links {
		if !exists(target) {
			continue
		}
		if err := os.Symlink(target, filepath.Join(launch.TempDir, homeFolder, name)); err != nil {
			return err
		}
	}
	return nil
}

// steadyHomePath names the home by a link that is the same on every turn of a
// session. The CLI puts the path ahead of the conversation, so a new one each
// time would void the API's prompt cache. A process that stays has one path
// anyway.
func steadyHomePath(launch *plugin.Launch, sessionFolder string) error {
	link := filepath.Join(sessionFolder, homeFolder)
	// It still leads somewhere while another launch uses it, as during a dry run.
	if launch.Stay || exists(link) {
		return nil
	}
	if err := os.Remove(link); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Symlink(launch.Env[homeVariable], link); err != nil {
		return err
	}
	launch.Env[homeVariable] = link
	return nil
}

func writeSettings(launch *plugin.Launch, settings object) error {
	data, err := plugin.EncodeJSON(settings)
	if err != nil {
		return err
	}
	_, err = launch.WriteFile(settingsFile, data)
	return err
}

// addBridge makes the bridge the CLI's only MCP server. It also serves a
// backend that is defined in config, for which no home has been made yet.
func addBridge(launch *plugin.Launch) error {
	path := filepath.Join(launch.TempDir, settingsFile)
	if !exists(path) {
		if err := makeSharedHome(launch); err != nil {
			return err
		}
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	// The values stay as written, since the order of a schema's properties matters.
	var written map[string]jsontext.Value
	if err := plugin.DecodeJSON(data, &written); err != nil {
		return err
	}
	settings := object{}
	for name, value := range written {
		settings[name] = value
	}
	bridge := launch.MCP
	settings["mcp"] = object{"allowed": []string{bridge.Name}}
	settings["mcpServers"] = object{bridge.Name: object{
		"httpUrl": bridge.URL, "timeout": toolTimeout.Milliseconds(),
		"headers": object{"Authorization": "Bearer ${" + bridge.TokenVariable + "}"},
	}}
	return writeSettings(launch, settings)
}

func makeSharedHome(launch *plugin.Launch) error {
	owner, err := readOwner(launch.Env)
	if err != nil {
		return err
	}
	sessions := filepath.Join(launch.StateDir, "projects")
	if err := os.MkdirAll(sessions, 0o700); err != nil {
		return err
	}
	settings := object{}
	if live := launch.Config.LiveSession; live == "" || live == "none" {
		settings["general"] = singleAttempt()
	}
	return makeHome(launch, owner, sessions, settings)
}
