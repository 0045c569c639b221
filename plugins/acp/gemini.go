package acp

import (
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"example.com/pinch/internal/wire/gemini"
	"example.com/pinch/plugin"
)

const geminiName = "gemini-cli"

// geminiAgent is Gemini CLI, which sends neither a tool's name nor its
// arguments in the fields that are meant for them.
type geminiAgent struct {
	anyAgent
}

func (a geminiAgent) describe(call *toolCall) (plugin.ToolUse, bool) {
	named := *call
	named.Name = geminiToolName(call.ID)
	use, bridged := a.anyAgent.describe(&named)
	if bridged {
		return use, true
	}
	switch use.Name + " " + call.ToolKind {
	case "run_shell_command execute":
		// For this tool alone the title is the command itself, in the versions
		// that put the folder and the model's description apart from it.
		if dir, ok := geminiShellDir(call.text()); ok {
			use.Command, use.Dir, use.Detail = call.Title, dir, ""
		}
	case "write_file edit":
		use.Kind = plugin.WriteTool
	case "google_web_search search":
		use.Kind = plugin.WebSearchTool
	case "list_directory search", "glob search", "grep_search search":
		// These name no location, and the CLI confines them to the workspace.
		use.Paths = []string{a.launch.Dir}
	}
	return use, false
}

// geminiToolName reads an id of the form <tool>__<id>. An MCP tool's name may
// hold the separator; an id that the CLI made up starts with the name again.
func geminiToolName(id string) string {
	name, _, _ := strings.Cut(id, "__")
	if !strings.HasPrefix(id, "mcp_") {
		return name
	}
	for i := range len(id) {
		if rest, ok := strings.CutPrefix(id[i:], "__"); ok {
			if name = id[:i]; strings.HasPrefix(rest, name+"_") {
				break
			}
		}
	}
	return name
}

// geminiShellDir reads "[in DIR] (DESCRIPTION) [background]". The model writes
// both parts, so text that could be split in two ways is refused.
func geminiShellDir(note string) (string, bool) {
	if strings.HasPrefix(note, "[current working directory ") {
		return "", true
	}
	rest, ok := strings.CutPrefix(note, "[in ")
	dir, _, _ := strings.Cut(rest, "]")
	return dir, ok && strings.Count(rest, "]") == 1
}

// retry reads "[Retry 1/10] ERROR. Retrying in 8s...", and the marked thought that
// precedes a repeated response. Over ACP the CLI holds back stderr until it exits.
func (geminiAgent) retry(u update, text string) *plugin.Failure {
	var meta struct {
		Retry bool `json:"retry"`
	}
	_ = plugin.DecodeJSON(u.Meta, &meta)
	notice, announced := strings.CutPrefix(text, "[Retry ")
	if !announced && !meta.Retry {
		return nil
	}
	_, why, _ := strings.Cut(notice, "] ")
	if end := strings.LastIndex(why, ". Retrying in "); end >= 0 {
		why = why[:end]
	}
	if failure := gemini.Classify(0, why); announced && failure.Reason != plugin.Unknown {
		return failure
	}
	return &plugin.Failure{Reason: plugin.ServerError, Message: "the model's response was empty or broke off"}
}

func (a geminiAgent) failure(refusal *sdk.RequestError) *plugin.Failure {
	if refusal.Code == authRequired {
		return a.anyAgent.failure(refusal)
	}
	// The CLI says 500 for any error that has no status.
	if failure := gemini.Classify(0, wording(refusal)); refusal.Code == 500 && failure.Reason != plugin.Unknown {
		return failure
	}
	return gemini.Classify(httpStatus(refusal), wording(refusal))
}
