package google

import (
	"net/http"
	"slices"
	"strings"

	"example.com/pinch/plugin"
	"example.com/pinch/plugins/acp"
	"example.com/pinch/plugins/google/geminiapi"
)

// ACPQuirks describes Gemini CLI to [acp.PluginWith], for backends that are defined
// in config. The backend google-gemini-cli does not depend on that plugin.
func ACPQuirks() acp.Quirks {
	return acp.Quirks{
		AgentName: "gemini-cli",
		ActsOn:    actsOn,
		OwnWords:  ownWords,
		// It sends neither a tool's name nor its arguments in the fields meant for them.
		ToolName:     toolNameInID,
		DescribeCall: describeCall,
		Classify:     classifyACPError,
		// It reports end_turn also when a hook or a command has taken the model's place.
		CountsResponsesSince:   "0.72.0",
		MaxTokensMeansOverflow: true,
	}
}

// backendQuirks are for launches whose session openSession has prepared.
func backendQuirks() acp.Quirks {
	quirks := ACPQuirks()
	quirks.SessionsArePrepared = true
	quirks.OwnWords = func(text string, isThought bool) (plugin.Event, bool) {
		event, own := ownWords(text, isThought)
		if event.Kind == plugin.Noticed {
			// With plan mode off, only pinch changes the approval mode.
			event = plugin.Event{}
		}
		return event, own
	}
	return quirks
}

// actsOn adds the commands that start with $, which only ACP has. Their names are
// in lower case, unlike a price or most variables.
func actsOn(prompt string) bool {
	rest, hasDollar := strings.CutPrefix(prompt, "$")
	name := trimLeadingSpace(rest)
	isCommand := hasDollar && name != "" && name[0] >= 'a' && name[0] <= 'z'
	return isCommand || isDroppedOnResume(prompt)
}

// ownWords finds the notices that the CLI sends as if they were the model's. A
// real thought always starts with its subject in bold.
func ownWords(text string, isThought bool) (plugin.Event, bool) {
	if !isThought {
		mode, marked := strings.CutPrefix(text, "[MODE_UPDATE] ")
		own := marked && slices.Contains([]string{"default", "autoEdit", "yolo", "plan"}, mode)
		return plugin.Event{Kind: plugin.Noticed, Text: "Gemini CLI changed its approval mode to " + mode}, own
	}
	if notice, ok := strings.CutPrefix(text, "[Retry "); ok {
		if strings.Contains(notice, "] MAX_TOKENS_EXCEEDED.") {
			return plugin.Event{Kind: plugin.Retrying, Stop: plugin.StopLength}, true
		}
		return plugin.Event{Kind: plugin.Retrying, Failure: retryCause(notice)}, true
	}
	// This one only follows up a notice of a retry.
	return plugin.Event{}, strings.HasPrefix(text, "_[Stream interrupted.")
}

// retryCause reads "1/10] ERROR. Retrying in 8s...". Over ACP the CLI holds back
// stderr until it exits, so this is the only sign.
func retryCause(notice string) *plugin.Failure {
	_, why, _ := strings.Cut(notice, "] ")
	why, _, _ = strings.CutLast(why, ". Retrying in ")
	if strings.HasSuffix(why, "_BLOCKED") {
		return &plugin.Failure{Reason: plugin.Refused, Message: "the model's response was blocked (" + why + ")", Hint: blockedHint}
	}
	if failure := geminiapi.Classify(0, why); failure.Reason != plugin.Unknown {
		return failure
	}
	return &plugin.Failure{Reason: plugin.ServerError, Message: "the model's response was empty or broke off"}
}

func classifyACPError(status int, message string) *plugin.Failure {
	// The CLI says 500 for any error that has no status.
	if failure := geminiapi.Classify(0, message); status == http.StatusInternalServerError && failure.Reason != plugin.Unknown {
		return failure
	}
	return geminiapi.Classify(status, message)
}

func describeCall(call acp.Call, use *plugin.ToolUse) {
	switch use.Name + " " + call.Kind {
	case "run_shell_command execute":
		// For this tool alone the title is the command itself, in the versions
		// that put the folder and the model's description apart from it.
		if dir, ok := shellDir(call.Text); ok {
			use.Command, use.Dir, use.Detail = call.Title, dir, ""
		}
	case "write_file edit":
		use.Kind = plugin.WriteTool
	case "google_web_search search":
		use.Kind = plugin.WebSearchTool
	case "list_directory search", "glob search", "grep_search search":
		// These name no location, and the CLI confines them to the workspace.
		use.Paths = []string{call.Workspace}
	}
}

// toolNameInID reads an id of the form <tool>__<id>. An MCP tool's name may
// hold the separator; an id that the CLI made up starts with the name again.
func toolNameInID(id string) string {
	name, _, _ := strings.Cut(id, "__")
	if !strings.HasPrefix(id, "mcp_") {
		return name
	}
	for i := range len(id) {
		if rest, ok := strings.CutPrefix(id[i:], "__"); ok {
			name = id[:i]
			if strings.HasPrefix(rest, name+"_") {
				break
			}
		}
	}
	return name
}

// shellDir reads "[in DIR] (DESCRIPTION) [background]". The model writes
// both parts, so text that could be split in two ways is refused.
func shellDir(note string) (string, bool) {
	if strings.HasPrefix(note, "[current working directory ") {
		return "", true
	}
	rest, ok := strings.CutPrefix(note, "[in ")
	dir, _, _ := strings.Cut(rest, "]")
	return dir, ok && strings.Count(rest, "]") == 1
}
