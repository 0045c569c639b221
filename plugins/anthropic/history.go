package anthropic

import (
	"bufio"
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"
	"uuid"

	"example.com/pinch/plugin"
)

// This file writes a history in Claude's own form: as lines for stdin, or as a transcript to resume.

type object = map[string]any

// A historyLine is a message as Claude is given it.
type historyLine struct {
	id      string
	role    plugin.Role
	content []object
}

// A rewindPoint says how to make a session forget a user's message.
//
// Claude refuses to cut between a call and its result. So each assistant's message with
// calls follows a bookmark, a user's message with no content, which the model is not
// sent. To forget the results, Claude cuts at the bookmark and is given the calls again.
type rewindPoint struct {
	// target is the id at which Claude cuts.
	target string
	// calls, unless nil, is the content of the message that it must then be given again.
	calls []object
}

// linesOf returns a prompt's history as lines, and the points of its user's messages and of itself.
func linesOf(prompt plugin.Prompt, launch *plugin.Launch) (lines []historyLine, points map[string]rewindPoint) {
	points = map[string]rewindPoint{}
	var beforeResults *rewindPoint
	addPoint := func(id, claudesID string) {
		points[id] = *cmp.Or(beforeResults, &rewindPoint{target: claudesID})
		beforeResults = nil
	}
	for _, message := range prompt.History {
		line := historyLine{historyID(), message.Role, contentOf(message.Parts, toolPrefixOf(launch))}
		switch {
		case message.Role == plugin.User:
			addPoint(message.ID, line.id)
		case line.hasCalls() && revises(launch):
			beforeResults = &rewindPoint{target: historyID(), calls: line.content}
			lines = append(lines, bookmark(beforeResults.target))
		}
		lines = append(lines, line)
	}
	addPoint(prompt.ID, prompt.ID)
	return lines, points
}

// restoreCalls puts the calls that a prompt's first message answers before its lines, and mends that message's point.
func restoreCalls(calls []object, prompt plugin.Prompt, lines []historyLine, points map[string]rewindPoint) []historyLine {
	restored := historyLine{historyID(), plugin.Assistant, calls}
	if len(prompt.History) > 0 {
		// A bookmark takes time, and a client that has moved on seldom changes this message again.
		delete(points, prompt.History[0].ID)
		return append([]historyLine{restored}, lines...)
	}
	points[prompt.ID] = rewindPoint{target: historyID(), calls: calls}
	return []historyLine{bookmark(points[prompt.ID].target), restored}
}

func bookmark(id string) historyLine { return historyLine{id, plugin.User, []object{}} }

func (l historyLine) hasCalls() bool {
	return slices.ContainsFunc(l.content, func(block object) bool { return block["type"] == "tool_use" })
}

func (l historyLine) message() object {
	message := object{"role": l.role, "content": l.content}
	if l.role == plugin.Assistant {
		// Claude joins neighbours that share an id.
		message["id"], message["type"] = "msg_"+l.id, "message"
	}
	return message
}

// historyID returns a new id for a message that is pinch's, but no prompt.
func historyID() string {
	id := uuid.NewV4()
	id[6] = id[6]&0x0f | ownHistoryVersion<<4
	return id.String()
}

func contentOf(parts []plugin.Part, toolPrefix string) []object {
	content := make([]object, 0, len(parts))
	for _, part := range withLargeImagesOutside(parts) {
		switch call, result := part.Call, part.Result; {
		case call != nil:
			args := call.Args
			if args.Kind() != '{' {
				args = jsontext.Value("{}")
			}
			content = append(content, object{"type": "tool_use", "id": call.ID, "name": toolPrefix + call.Name, "input": args})
		case result != nil:
			content = append(content, object{"type": "tool_result", "tool_use_id": result.CallID, "is_error": result.IsError, "content": contentOf(result.Parts, "")})
		case part.Image != nil:
			source := object{"type": "base64", "media_type": part.Image.MediaType, "data": plugin.Base64{Data: part.Image.Data}}
			content = append(content, object{"type": "image", "source": source})
		case part.Text != "":
			content = append(content, object{"type": "text", "text": part.Text})
		}
	}
	return content
}

// partsOfPrompt puts the images before the text, as Anthropic advises.
func partsOfPrompt(prompt plugin.Prompt) (parts []plugin.Part) {
	for _, result := range prompt.Results {
		parts = append(parts, plugin.Part{Result: &result})
	}
	for _, image := range prompt.Images {
		parts = append(parts, plugin.Part{Image: &image})
	}
	return append(parts, plugin.Part{Text: prompt.Text})
}

// writeTranscript starts a new session from a file, which Claude reads much faster than
// stdin. The file has the start of the history, and the rest stays in the launch's prompt.
func writeTranscript(launch *plugin.Launch) error {
	prompt := launch.Prompt
	if prompt == nil || launch.Resume || !isSessionID(launch.SessionID) || !writesTranscript(launch) {
		return nil
	}
	count := writableCount(prompt.History, revises(launch))
	if count == 0 {
		return nil
	}
	var lines []historyLine
	for _, message := range prompt.History[:count] {
		lines = append(lines, historyLine{historyID(), message.Role, contentOf(message.Parts, toolPrefixOf(launch))})
	}
	if lines[count-1].role == plugin.User {
		// Claude closes such a transcript with an answer of its own, which is cut off again.
		prompt.Replaces = historyID()
		lines = append(lines, bookmark(prompt.Replaces))
	}
	if err := writeRows(launch, lines); err != nil {
		return errors.Join(plugin.ErrHistoryRefused, err)
	}
	prompt.History = prompt.History[count:]
	launch.Args, launch.Resume = append(launch.Args, "--resume", launch.SessionID), true
	if launch.Config.SystemPromptWhen == "first" {
		launch.Config.SystemPromptWhen = "always"
	}
	return nil
}

// writableCount returns how many messages can go into a transcript. Claude takes one that
// ends with a call or a user's message for an interrupted turn, and adds to it.
func writableCount(history []plugin.PastMessage, canCutBack bool) int {
	if large := slices.IndexFunc(history, hasImageToShrink); large >= 0 {
		history = history[:large]
	}
	isCall := func(part plugin.Part) bool { return part.Call != nil }
	for i, message := range slices.Backward(history) {
		isWholeAnswer := message.Role == plugin.Assistant && !slices.ContainsFunc(message.Parts, isCall)
		if isWholeAnswer || message.Role == plugin.User && canCutBack {
			return i + 1
		}
	}
	return 0
}

func writeRows(launch *plugin.Launch, lines []historyLine) error {
	dir := filepath.Join(projectsDir(launch.Env), projectName(launch.Dir))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(dir, launch.SessionID+".jsonl"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	rows, now := bufio.NewWriter(file), time.Now().UTC().Format("2006-01-02T15:04:05.000Z")
	var parent any
	for _, line := range lines {
		err = cmp.Or(err, plugin.WriteJSONLine(rows, object{
			"type": line.role, "uuid": line.id, "parentUuid": parent, "sessionId": launch.SessionID,
			"cwd": launch.Dir, "timestamp": now, "message": line.message(),
		}))
		parent = line.id
	}
	return cmp.Or(err, rows.Flush(), file.Close())
}
