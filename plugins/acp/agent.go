package acp

import (
	"cmp"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"example.com/pinch/plugin"
)

// An agent reads what the protocol leaves to each implementation.
type agent interface {
	// describe says what a call does, and whether it is to a bridge tool, which
	// is then named as the bridge names it.
	describe(*toolCall) (use plugin.ToolUse, bridged bool)
	// retry reads a thought that is the agent's notice of a retry, not the model's.
	retry(u update, text string) *plugin.Failure
	failure(*sdk.RequestError) *plugin.Failure
}

const authRequired = -32000

// anyAgent relies on structured fields alone. A title may be the model's own
// words, so it is shown to people and decides nothing.
type anyAgent struct {
	launch *plugin.Launch
}

func (a anyAgent) describe(call *toolCall) (plugin.ToolUse, bool) {
	var meta struct {
		ToolName string `json:"toolName"`
	}
	_ = plugin.DecodeJSON(call.Meta, &meta)
	name := cmp.Or(call.Name, meta.ToolName)
	if bare, ok := a.bridgeTool(name); ok {
		return plugin.ToolUse{Name: bare, Detail: call.Title}, true
	}

	use := plugin.ToolUse{Name: cmp.Or(name, call.ToolKind, "tool"), Kind: plugin.OtherTool, Detail: cmp.Or(string(call.Input), call.Title)}
	for _, location := range call.Locations {
		use.Paths = append(use.Paths, location.Path)
	}
	for _, content := range call.contents() {
		if content.Path != "" && !slices.Contains(use.Paths, content.Path) {
			use.Paths = append(use.Paths, content.Path)
		}
	}
	switch call.ToolKind {
	case "execute":
		use.Kind = plugin.ExecTool
		var input struct {
			Command   string `json:"command"`
			Cwd       string `json:"cwd"`
			Workdir   string `json:"workdir"`
			Directory string `json:"directory"`
		}
		// With no command in plain sight, the call matches no allowlist.
		if plugin.DecodeJSON(call.Input, &input) == nil {
			use.Command, use.Dir = input.Command, cmp.Or(input.Cwd, input.Workdir, input.Directory)
		}
	case "read", "search":
		use.Kind = plugin.ReadTool
	case "edit":
		use.Kind = plugin.EditTool
	case "delete", "move":
		use.Kind = plugin.WriteTool
	case "fetch":
		use.Kind = plugin.WebFetchTool
	}
	return use, false
}

// bridgeTool removes the prefix that an agent puts before the bridge's tools.
func (a anyAgent) bridgeTool(name string) (string, bool) {
	if a.launch.MCP == nil {
		return "", false
	}
	server := a.launch.MCP.Name
	for _, prefix := range []string{"mcp__" + server + "__", "mcp_" + server + "_", server + "__", server + "_"} {
		if bare, ok := strings.CutPrefix(name, prefix); ok {
			return bare, true
		}
	}
	return "", false
}

func (anyAgent) retry(update, string) *plugin.Failure { return nil }

func (anyAgent) failure(refusal *sdk.RequestError) *plugin.Failure {
	if refusal.Code == authRequired {
		return &plugin.Failure{Reason: plugin.Auth, Message: wording(refusal)}
	}
	return plugin.Classify(httpStatus(refusal), wording(refusal))
}

// httpStatus returns the upstream status that some agents use as the code.
func httpStatus(refusal *sdk.RequestError) int {
	if refusal.Code >= 400 && refusal.Code < 600 {
		return refusal.Code
	}
	return 0
}

// wording joins an error's message with its data, which often holds the cause.
func wording(refusal *sdk.RequestError) string {
	var data struct {
		Details string `json:"details"`
		Message string `json:"message"`
	}
	_ = plugin.DecodeJSON(refusal.Data, &data)
	if cause := cmp.Or(data.Details, data.Message, string(refusal.Data)); cause != "" && cause != "null" {
		return refusal.Message + ": " + cause
	}
	return refusal.Message
}
