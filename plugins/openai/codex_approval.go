package openai

import (
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"example.com/pinch/plugin"
)

const (
	codexShellTool = "exec_command"
	codexPatchTool = "apply_patch"
)

// A codexChange is what a patch does to one file.
type codexChange struct {
	Path string `json:"path"`
	Kind struct {
		Type     string `json:"type"`
		MovePath string `json:"move_path,omitzero"`
	} `json:"kind"`
	Diff string `json:"diff"`
}

// answer replies to a request from Codex. It only ever accepts once: a wider
// answer would spare later commands the question, or write a rule to disk.
func (s *codexSession) answer(request *codexMessage, params *codexParams, readable bool) error {
	var uses []plugin.ToolUse
	switch request.Method {
	case "item/commandExecution/requestApproval":
		uses = commandUses(params)
	case "item/fileChange/requestApproval":
		if s.turn != nil {
			uses = patchUses(s.turn.patches[params.ItemID])
		}
	case "mcpServer/elicitation/request":
		return s.send(table{"id": request.ID, "result": table{"action": "decline"}})
	default:
		return s.send(table{"id": request.ID, "error": table{"code": rpcNoSuchMethod, "message": "pinch does not answer " + request.Method}})
	}
	decision := "decline"
	refused := func(use plugin.ToolUse) bool { return !s.turn.host.Permit(use).Allowed }
	if readable && s.turn != nil && len(uses) > 0 && !slices.ContainsFunc(uses, refused) {
		decision = "accept"
	}
	return s.send(table{"id": request.ID, "result": table{"decision": decision}})
}

func commandUses(params *codexParams) []plugin.ToolUse {
	if params.Command == "" || params.Kind != "" && params.Kind != "command" {
		return []plugin.ToolUse{{Name: codexShellTool, Kind: plugin.OtherTool, Detail: strings.TrimSpace(params.Command + " " + params.Reason)}}
	}
	return []plugin.ToolUse{{Name: codexShellTool, Kind: plugin.ExecTool, Command: shellScript(params.Command), Dir: params.Cwd}}
}

// patchUses has a use for each kind of change, since tools.deny tells them apart.
func patchUses(changes []codexChange) []plugin.ToolUse {
	uses := []plugin.ToolUse{{Name: codexPatchTool, Kind: plugin.EditTool}, {Name: codexPatchTool, Kind: plugin.WriteTool}}
	for _, change := range changes {
		use := &uses[1]
		if change.Kind.Type == "update" && change.Kind.MovePath == "" {
			use = &uses[0]
		}
		use.Paths = append(use.Paths, change.Path)
		if change.Kind.MovePath != "" {
			use.Paths = append(use.Paths, change.Kind.MovePath)
		}
		use.Detail += change.Kind.Type + " " + change.Path + "\n" + change.Diff
	}
	return slices.DeleteFunc(uses, func(use plugin.ToolUse) bool { return len(use.Paths) == 0 })
}

// shellScript returns the model's command, which Codex shows quoted within
// `/bin/bash -lc ...`. Anything of another form is returned whole, so that the
// policy judges the outer program.
func shellScript(command string) string {
	var words []string
	for word, err := range syntax.NewParser().WordsSeq(strings.NewReader(command)) {
		if err != nil || !isLiteral(word) {
			return command
		}
		fields, err := expand.Fields(&expand.Config{}, word)
		if err != nil || len(fields) != 1 {
			return command
		}
		words = append(words, fields[0])
	}
	if len(words) == 3 && filepath.IsAbs(words[0]) && (words[1] == "-c" || words[1] == "-lc") &&
		slices.Contains([]string{"sh", "bash", "zsh"}, filepath.Base(words[0])) &&
		// The parser drops some bytes that a shell keeps.
		!strings.ContainsAny(command, "\r\x00") {
		return words[2]
	}
	return command
}

func isLiteral(word *syntax.Word) bool {
	for node := range syntax.Preorder(word) {
		switch node.(type) {
		case *syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
		default:
			return false
		}
	}
	return true
}
