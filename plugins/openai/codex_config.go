package openai

import (
	"cmp"
	"encoding/json/jsontext"

	"example.com/pinch/plugin"
)

// codexConfig is what Codex reports of its own config.
type codexConfig struct {
	// Effective is the result of all layers.
	Effective codexEffectiveConfig
	// Flags is the layer of -c arguments.
	Flags codexLayer
	// User is the layer of the user's files.
	User codexLayer
}

type codexEffectiveConfig struct {
	ModelProvider  string `json:"model_provider"`
	ModelProviders map[string]struct {
		KeyVariable string `json:"env_key"`
		Key         string `json:"experimental_bearer_token"`
	} `json:"model_providers"`
	MCPServers      map[string]struct{} `json:"mcp_servers"`
	CredentialStore string              `json:"cli_auth_credentials_store"`
	SQLiteHome      string              `json:"sqlite_home"`
}

// A codexLayer is what one source of the config sets.
type codexLayer struct {
	ModelProviders map[string]table `json:"model_providers"`
	MCPServers     map[string]table `json:"mcp_servers"`
	Features       table            `json:"features"`
	// Keys holds every top-level key, the above included.
	Keys table `json:"-"`
}

func (l *codexLayer) add(config jsontext.Value) error {
	return cmp.Or(plugin.DecodeJSON(config, l), plugin.DecodeJSON(config, &l.Keys))
}

func (c *codexClient) readConfig() (*codexConfig, error) {
	var answer struct {
		Effective codexEffectiveConfig `json:"config"`
		Layers    []struct {
			Name struct {
				Type string `json:"type"`
			} `json:"name"`
			Config jsontext.Value `json:"config"`
		} `json:"layers"`
	}
	if err := c.call("config/read", table{"includeLayers": true}, &answer); err != nil {
		return nil, err
	}
	config := &codexConfig{Effective: answer.Effective}
	for _, layer := range answer.Layers {
		var err error
		switch layer.Name.Type {
		case "sessionFlags":
			err = config.Flags.add(layer.Config)
		case "user":
			err = config.User.add(layer.Config)
		}
		if err != nil {
			return nil, &plugin.Failure{Reason: plugin.Format, Message: "unreadable answer to config/read: " + err.Error()}
		}
	}
	return config, nil
}

func (c *codexConfig) providerID() string { return cmp.Or(c.Effective.ModelProvider, "openai") }

// setByOwner reports whether a key is set in the user's files, and not by the backend's args.
func (c *codexConfig) setByOwner(key string) bool {
	return c.User.Keys[key] != nil && c.Flags.Keys[key] == nil
}
