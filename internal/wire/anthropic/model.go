package anthropic

import (
	"strings"

	"example.com/pinch/internal/wire"
)

// A model says what one generation of Claude accepts. Each rejects, with a
// 400, settings that another needs. The zero version is another vendor's model
// behind the same protocol, which gets the oldest forms.
type model struct {
	name    string
	version int
}

func modelOf(name string) model {
	name = strings.ToLower(name)
	_, rest, _ := strings.Cut(name, "claude-")
	return model{name: name, version: wire.Version(rest)}
}

// issuer keeps Claude from being handed a signature that it did not make.
func (m model) issuer() string {
	if strings.Contains(m.name, "claude") {
		return API
	}
	return API + "/" + m.name
}

func (m model) thinks() bool         { return m.version == 0 || m.version >= 37 }
func (m model) takesEffort() bool    { return m.version >= 46 }
func (m model) takesBudget() bool    { return m.version <= 46 }
func (m model) takesSampling() bool  { return m.version <= 46 }
func (m model) takesSchema() bool    { return m.version == 0 || m.version >= 45 }
func (m model) bindsReasoning() bool { return m.version > 50 }
func (m model) takesForcedTool() bool {
	return m.version <= 50
}

func (m model) alwaysThinks() bool {
	return m.version > 50 || strings.Contains(m.name, "claude-fable") || strings.Contains(m.name, "claude-mythos")
}

// maxTokens fits the caller's limit to the model, or picks one: the API has no default.
func (m model) maxTokens(asked int) int {
	const usual, unknown = 32000, 8192
	most := 4096
	switch {
	case m.version == 0 && asked > 0:
		return asked
	case m.version == 0:
		return unknown
	case m.version >= 46:
		most = 128000
	case m.version < 45 && m.version >= 40 && strings.Contains(m.name, "opus"):
		most = 32000
	case m.version >= 37:
		most = 64000
	case m.version == 35:
		most = 8192
	}
	if asked > 0 {
		return min(asked, most)
	}
	return min(usual, most)
}
