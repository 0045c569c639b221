package google

import (
	"encoding/json/jsontext"
	"fmt"
	"slices"
	"strings"
	"uuid"

	"example.com/pinch/plugin"
)

// This file words a conversation as the messages of a record.

const (
	// preambleID is the CLI's id for the <session_context> message with which it opens
	// each session: the start of the SHA-256 of "environment-context".
	preambleID = "d04923d38bb0f6017037e74183378ef4"
	// foreignSignature is what Gemini 3 takes on a call that it did not make.
	foreignSignature = "skip_thought_signature_validator"
	// maxToolNameBytes is the length past which the CLI cuts the middle out of a name.
	maxToolNameBytes = 63
)

// A row is a message that pinch writes. It has no time, unlike the CLI's own.
type row struct {
	ID      string `json:"id"`
	Type    string `json:"type"`
	Content []part `json:"content"`
}

type part struct {
	Text      string            `json:"text,omitzero"`
	Thought   bool              `json:"thought,omitzero"`
	Image     *inlineData       `json:"inlineData,omitzero"`
	Call      *functionCall     `json:"functionCall,omitzero"`
	Signature string            `json:"thoughtSignature,omitzero"`
	Response  *functionResponse `json:"functionResponse,omitzero"`
}

type inlineData struct {
	MimeType string        `json:"mimeType"`
	Data     plugin.Base64 `json:"data"`
}

type functionCall struct {
	ID   string         `json:"id"`
	Name string         `json:"name"`
	Args jsontext.Value `json:"args"`
}

type functionResponse struct {
	ID       string            `json:"id"`
	Name     string            `json:"name"`
	Response map[string]string `json:"response"`
	Parts    []part            `json:"parts,omitzero"`
}

// emptyThought has content by the CLI's measure when it loads a record, and none
// when it makes a request, so no model sees it.
func emptyThought() part { return part{Thought: true} }

// blankPreamble takes the place of the CLI's own, which names a folder of pinch's.
func blankPreamble() row {
	return row{ID: preambleID, Type: "gemini", Content: []part{emptyThought()}}
}

// resultsReceipt follows tool results that the model has yet to answer. Without it,
// the CLI would put "The previous response was interrupted" between them and the
// prompt. These are its own words for such a receipt, which it keeps from the model.
func resultsReceipt() row {
	words := part{Text: "Binary content received. Proceeding with analysis.", Thought: true}
	return row{ID: uuid.NewV7().String(), Type: "gemini", Content: []part{words}}
}

// A rowMaker words the messages of one session.
type rowMaker struct {
	// nestsImages says that the model takes images inside a result, and not only after it.
	nestsImages bool
	// toolNames has the tool of each call that has been worded, by the call's id.
	toolNames map[string]string
}

func (m rowMaker) row(message plugin.PastMessage) (row, error) {
	// The API wants all the results of a step before any other part.
	var results, others []part
	for _, from := range message.Parts {
		switch {
		case from.Result != nil:
			response, after, err := m.response(*from.Result)
			if err != nil {
				return row{}, err
			}
			results, others = append(results, response), append(others, after...)
		case from.Call != nil:
			others = append(others, m.call(*from.Call))
		case from.Image != nil:
			others = append(others, imagePart(from.Image))
		default:
			others = append(others, part{Text: from.Text})
		}
	}
	if message.Role == plugin.Assistant {
		if first := slices.IndexFunc(others, func(p part) bool { return p.Call != nil }); first >= 0 {
			others[first].Signature = foreignSignature
		}
		return row{ID: message.ID, Type: "gemini", Content: others}, nil
	}
	// With a thought in front, no text looks like a command, which the CLI would leave out.
	return row{ID: message.ID, Type: "user", Content: slices.Concat([]part{emptyThought()}, results, others)}, nil
}

func (m rowMaker) call(call plugin.ToolCall) part {
	name, args := offeredName(call.Name), call.Args
	if args.Kind() != '{' {
		args = jsontext.Value("{}")
	}
	m.toolNames[call.ID] = name
	return part{Call: &functionCall{ID: call.ID, Name: name, Args: args}}
}

// response also returns the images that cannot go inside it.
func (m rowMaker) response(result plugin.ToolResult) (response part, after []part, err error) {
	name, known := m.toolNames[result.CallID]
	if !known {
		return part{}, nil, fmt.Errorf("pinch wrote no call %q", result.CallID)
	}
	key := "output"
	if result.IsError {
		key = "error"
	}
	answer := &functionResponse{ID: result.CallID, Name: name, Response: map[string]string{key: plugin.TextOf(result.Parts)}}
	for _, image := range plugin.ImagesOf(result.Parts) {
		after = append(after, imagePart(image))
	}
	if m.nestsImages {
		answer.Parts, after = after, nil
	}
	return part{Response: answer}, after, nil
}

func imagePart(image *plugin.Image) part {
	return part{Image: &inlineData{MimeType: image.MediaType, Data: plugin.Base64{Data: image.Data}}}
}

// offeredName returns the name under which the CLI offers a bridge tool to its model.
func offeredName(tool string) string {
	name := bridgePrefix + strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || strings.ContainsRune("-.:", r) {
			return r
		}
		return '_'
	}, tool)
	if len(name) > maxToolNameBytes {
		return name[:30] + "..." + name[len(name)-30:]
	}
	return name
}
