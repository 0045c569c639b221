//go:build e2e

package e2e

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"fmt"
	"image"
	_ "image/jpeg" // A CLI may encode an image anew.
	"regexp"
	"slices"
	"strings"

	"example.com/pinch/modeltest"
)

// additions are all that a backend may add to a client's request. An API adds nothing.
type additions struct {
	toolPrefix string
	// The rest are regular expressions for the text in that place.
	inSystem, inResult, afterResults, besideImage string
}

func (c cli) additions() additions {
	return map[string]additions{
		"claude": {
			toolPrefix:  "mcp__openclaw__",
			inSystem:    `^x-anthropic-billing-header: .*\nYou are a Claude agent, built on Anthropic's Claude Agent SDK\.\n`,
			inResult:    `\n\[Image: source: \S+\]$`,
			besideImage: `(?m)^\[Image: source: \S+\]$`,
		},
		"codex": {
			inResult:    `^Wall time: [\d.]+ seconds\nOutput:\n`,
			besideImage: `(?m)^(<image name=\[Image #\d+\] path="\S+">|</image>)$`,
		},
		"gemini": {
			toolPrefix: "mcp_openclaw_",
			inResult:   `^<untrusted_context>\n|\n</untrusted_context>(\n\[Tool '\w+' provided the following image data with mime-type: \S+\])?$`,
			// It takes no empty prompt.
			afterResults: `(?m)^ $`,
		},
	}[c.program]
}

// isModelCheck reports whether a call is the one of one token that Claude Code makes before it first changes its system prompt.
func isModelCheck(request *modeltest.Request) bool { return request.Field("max_tokens") == 1.0 }

func without(text, pattern string) string {
	return regexp.MustCompile(pattern).ReplaceAllString(text, "")
}

func (a additions) removeFrom(messages []modeltest.Message) []modeltest.Message {
	messages = joinNeighbours(messages)
	for i := range messages {
		m := &messages[i]
		for j, result := range m.ToolResults {
			m.ToolResults[j].Text = without(result.Text, a.inResult)
		}
		if len(m.ToolResults) > 0 {
			m.Text = without(m.Text, a.afterResults)
		}
		if len(m.Images) > 0 {
			m.Text = without(m.Text, a.besideImage)
		}
	}
	return messages
}

// difference says where a request that reached the model departs from a client's
// system prompt and history. It is empty if they are the same.
func (a additions) difference(seen *modeltest.Request, system string, history []modeltest.Message) string {
	got := conversationLines(without(seen.System, a.inSystem), a.removeFrom(seen.Messages), func(call modeltest.ToolCall) string {
		if !slices.Contains(seen.Tools, modeltest.Tool{Name: call.Name, Namespace: call.Namespace}) {
			return call.Name + ", which is not offered,"
		}
		return strings.TrimPrefix(call.Name, a.toolPrefix)
	})
	want := conversationLines(system, history, ownName)
	same := 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	if same == len(got) && same == len(want) {
		return ""
	}
	from := func(lines []string) string {
		return strings.Join(lines[max(0, same-2):min(len(lines), same+12)], "\n\t")
	}
	return fmt.Sprintf("after %d equal lines, the model was sent\n\t%.4000s\nwhere the client sent\n\t%.4000s", same, from(got), from(want))
}

// conversationLines writes a conversation in lines that are the same in every protocol. So neighbours of one
// role are one message, blank lines do not count, and a result names its call and not that call's id.
func conversationLines(system string, messages []modeltest.Message, toolName func(modeltest.ToolCall) string) []string {
	var lines []string
	add := func(label, text string) {
		for line := range strings.Lines(text) {
			if line = strings.TrimSuffix(line, "\n"); line != "" {
				lines = append(lines, label+": "+line)
			}
		}
	}
	add("system", system)
	calls := map[string]string{}
	for _, m := range joinNeighbours(messages) {
		for _, result := range m.ToolResults {
			add(m.Role+", result of "+cmp.Or(calls[result.CallID], "no call"), cmp.Or(result.Text, "(empty)"))
		}
		add(m.Role, m.Text)
		for _, picture := range m.Images {
			size, _, _ := image.DecodeConfig(bytes.NewReader(picture.Data))
			add(m.Role+", image", fmt.Sprintf("%dx%d", size.Width, size.Height))
		}
		for _, call := range m.ToolCalls {
			args := jsontext.Value(call.Args)
			_ = args.Canonicalize() // What is no JSON is compared as it is.
			calls[call.ID] = toolName(call) + " " + string(args)
			add(m.Role+", call", calls[call.ID])
		}
	}
	return lines
}

func ownName(call modeltest.ToolCall) string { return call.Name }

func linesOf(messages ...modeltest.Message) []string { return conversationLines("", messages, ownName) }

func joinNeighbours(messages []modeltest.Message) (joined []modeltest.Message) {
	for _, m := range messages {
		if len(joined) == 0 || joined[len(joined)-1].Role != m.Role {
			joined = append(joined, modeltest.Message{Role: m.Role})
		}
		last := &joined[len(joined)-1]
		last.Text += m.Text + "\n"
		last.Images = append(last.Images, m.Images...)
		last.ToolCalls = append(last.ToolCalls, m.ToolCalls...)
		last.ToolResults = append(last.ToolResults, m.ToolResults...)
	}
	return joined
}
