package acp

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	sdk "github.com/coder/acp-go-sdk"
	"golang.org/x/mod/semver"

	"example.com/pinch/plugin"
)

const authRequired = -32000

// An agent interprets one program's messages by the protocol and by its quirks.
type agent struct {
	launch *plugin.Launch
	quirks Quirks
	// version is the one that the agent gave in agentInfo.
	version string
}

func (a agent) countsResponses() bool {
	since := a.quirks.CountsResponsesSince
	return since != "" && semver.Compare("v"+a.version, "v"+since) >= 0
}

// wouldActOn reports whether the agent might not pass text on to its model. The
// protocol lets it run any prompt that starts with a slash as a command.
func (a agent) wouldActOn(text string) bool {
	start := strings.TrimLeftFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' })
	return strings.HasPrefix(start, "/") || a.quirks.ActsOn != nil && a.quirks.ActsOn(start)
}

// describe says what a call does, and whether it is to a bridge tool, which is
// then named as the bridge names it. A title may be the model's own words, so it
// is shown to people and, but for a quirk, decides nothing.
func (a agent) describe(call *toolCall) (use plugin.ToolUse, bridged bool) {
	var meta struct {
		ToolName string `json:"toolName"`
	}
	_ = plugin.DecodeJSON(call.Meta, &meta)
	name := cmp.Or(call.Name, meta.ToolName)
	if a.quirks.ToolName != nil {
		name = a.quirks.ToolName(call.ID)
	}
	if bare, ok := a.bridgeTool(name); ok {
		return plugin.ToolUse{Name: bare, Detail: call.Title}, true
	}

	use = plugin.ToolUse{Name: cmp.Or(name, call.ToolKind, "tool"), Kind: plugin.OtherTool, Detail: cmp.Or(string(call.Input), call.Title)}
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
	if a.quirks.DescribeCall != nil {
		a.quirks.DescribeCall(Call{Kind: call.ToolKind, Title: call.Title, Text: call.text(), Workspace: a.launch.Dir}, &use)
	}
	return use, false
}

// bridgeTool removes the prefix that an agent puts before the bridge's tools.
func (a agent) bridgeTool(name string) (string, bool) {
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

func (a agent) failure(refusal *sdk.RequestError) *plugin.Failure {
	if refusal.Code == authRequired {
		return &plugin.Failure{Reason: plugin.Auth, Message: wording(refusal)}
	}
	// Some agents use the upstream's HTTP status as the code.
	status := 0
	if refusal.Code >= 400 && refusal.Code < 600 {
		status = refusal.Code
	}
	if a.quirks.Classify != nil {
		return a.quirks.Classify(status, wording(refusal))
	}
	return plugin.Classify(status, wording(refusal))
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
