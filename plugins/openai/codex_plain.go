package openai

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"

	"example.com/pinch/plugin"
)

// isLoginSetting reports whether a key of config.toml says where Codex sends a
// request, or how it logs in there. A plain call keeps no other key.
func isLoginSetting(key string) bool {
	switch key {
	case "model", "model_catalog_json", "model_provider", "model_providers", "oss_provider", "openai_base_url", "chatgpt_base_url",
		"cli_auth_credentials_store", "forced_login_method", "forced_chatgpt_workspace_id":
		return true
	case "profile":
		// Codex refuses this key. Without it, a call would go to another provider than was meant.
		return true
	}
	return false
}

// isLoginFeature is [isLoginSetting] for the table of features.
func isLoginFeature(name string) bool {
	switch name {
	case "secret_auth_storage", "use_agent_identity", "respect_system_proxy", "system_proxy_fallback":
		return true
	}
	return false
}

// writePlainConfig brings the plain home's config.toml up to date with the
// user's, and adds to env the variables that it refers to.
func writePlainConfig(homes codexHomes, env plugin.Env) error {
	settings, err := readCodexSettings(filepath.Join(homes.own, codexConfigFile))
	if err != nil {
		return err
	}
	features, _ := settings["features"].(table)
	maps.DeleteFunc(features, func(name string, _ any) bool { return !isLoginFeature(name) })
	maps.DeleteFunc(settings, func(key string, _ any) bool { return !isLoginSetting(key) })
	if len(features) > 0 {
		settings["features"] = features
	}
	providers, _ := settings["model_providers"].(table)
	for id, value := range providers {
		if provider, ok := value.(table); ok {
			moveSecretsToEnv(id, provider, env)
		}
	}

	text, err := toml.Marshal(settings)
	if err != nil {
		return err
	}
	path := filepath.Join(homes.plain, codexConfigFile)
	if current, err := os.ReadFile(path); err == nil && bytes.Equal(current, text) {
		return nil
	}
	return renameio.WriteFile(path, text, 0o600)
}

func readCodexSettings(path string) (table, error) {
	settings := table{}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return settings, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := toml.NewDecoder(unicode.UTF8BOM.NewDecoder().Reader(file)).Decode(&settings); err != nil {
		return nil, &plugin.Failure{Reason: plugin.Unavailable, Message: fmt.Sprintf("cannot read %s: %v", path, err), Hint: "run `codex doctor` to check it"}
	}
	return settings, nil
}

// moveSecretsToEnv has a provider take its key and headers from variables, so
// that they are not written to a second file.
func moveSecretsToEnv(id string, provider table, env plugin.Env) {
	export := func(name string, value any) string {
		variable := fmt.Sprintf("PINCH_CODEX_%.6X_SECRET", sha256.Sum256([]byte(id+"\x00"+name)))
		env[variable] = fmt.Sprint(value)
		return variable
	}
	if key := provider["experimental_bearer_token"]; key != nil && provider["env_key"] == nil {
		provider["env_key"] = export("", key)
	}
	delete(provider, "experimental_bearer_token")

	headers, _ := provider["http_headers"].(table)
	// Amazon Bedrock's provider is built in, and takes no headers from variables.
	if len(headers) == 0 || id == "amazon-bedrock" {
		return
	}
	variables, _ := provider["env_http_headers"].(table)
	if variables == nil {
		variables = table{}
	}
	for name, value := range headers {
		// A header's own variable wins while it is set.
		if own, _ := variables[name].(string); env[own] == "" {
			variables[name] = export(name, value)
		}
	}
	provider["env_http_headers"] = variables
	delete(provider, "http_headers")
}

// resetOwnerSettings serves a plain call that a keyring login holds in the user's
// own home. A thread cannot unset a key, so it lays Codex's defaults over those
// that the user has set.
func (s *codexSession) resetOwnerSettings(config table) error {
	for key, value := range (table{"model_verbosity": "low", "model_reasoning_summary": "none", "service_tier": "default", "compact_prompt": ""}) {
		if s.config.setByOwner(key) {
			config[key] = value
		}
	}
	if len(s.config.User.Features) == 0 {
		return nil
	}
	var listed struct {
		Features []struct {
			Name    string `json:"name"`
			Default bool   `json:"defaultEnabled"`
		} `json:"data"`
	}
	if err := s.call("experimentalFeature/list", table{}, &listed); err != nil {
		return err
	}
	for _, feature := range listed.Features {
		name, key := feature.Name, "features."+feature.Name
		setByOwner := s.config.User.Features[name] != nil && s.config.Flags.Features[name] == nil
		if setByOwner && !isLoginFeature(name) && config[key] == nil {
			config[key] = feature.Default
		}
	}
	return nil
}

// resetOwnerEffort is [codexSession.resetOwnerSettings] for the parameters of a
// turn, which alone can return the effort to the model's own default.
func (s *codexSession) resetOwnerEffort(params table) {
	if s.config.setByOwner("model_reasoning_effort") {
		params["collaborationMode"] = table{
			"mode":     "default",
			"settings": table{"model": s.model, "reasoning_effort": nil, "developer_instructions": ""},
		}
	}
}
