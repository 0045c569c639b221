// Package samples holds the plugins that docs/plugins.md shows. They drive an
// imaginary program, acme, which prints one JSON event a line.
package samples

import (
	"context"
	"encoding/json/jsontext"
	"fmt"
	"strings"

	"example.com/pinch/plugin"
)

// Backend adds the model refs acme-cli and acme-cli/MODEL.
func Backend(registry plugin.Registry) {
	registry.RegisterDialect("acme-events", readEvents)
	registry.RegisterCLIBackend(plugin.CLIBackend{
		ID: "acme-cli",
		Defaults: plugin.CLIConfig{
			Command:             "acme",
			Args:                []string{"--events", "--no-tools"},
			Input:               "stdin",
			JSONLDialect:        "acme-events",
			ModelArg:            "--model",
			SessionArg:          "--session",
			SessionMode:         "existing",
			SystemPromptFileArg: "--system-file",
			ReseedFromRaw:       new(true),
		},
		InstallHint: "install acme",
		MapThinking: func(launch *plugin.Launch) {
			launch.Args = append(launch.Args, "--effort", string(launch.Thinking))
		},
	})
}

func readEvents(child plugin.Child, host plugin.Host) (plugin.Reply, error) {
	for {
		line, err := child.ReadLine()
		if err != nil {
			return plugin.Reply{}, err // For io.EOF, the engine explains the exit.
		}
		var event struct {
			Type    string `json:"type"`
			Text    string `json:"text"`
			Status  int    `json:"status"`
			Session string `json:"session"`
		}
		if plugin.DecodeJSON(line, &event) != nil {
			continue // A banner.
		}
		switch event.Type {
		case "delta":
			child.CountAsDelta(len(event.Text))
			host.Emit(plugin.Event{Kind: plugin.TextDelta, Text: event.Text})
		case "error":
			return plugin.Reply{}, plugin.Classify(event.Status, event.Text)
		case "done":
			return plugin.Reply{SessionID: event.Session}, nil
		}
	}
}

// Live adds liveSession: "acme-stdio", in which acme reads one prompt a line.
func Live(registry plugin.Registry) {
	registry.RegisterLiveProtocol("acme-stdio",
		func(_ context.Context, child plugin.Child, _ *plugin.Launch) (plugin.LiveSession, error) {
			return session{child}, nil
		})
}

type session struct{ child plugin.Child }

func (s session) Turn(_ context.Context, prompt plugin.Prompt, host plugin.Host) (plugin.Reply, error) {
	if len(prompt.Images) > 0 {
		return plugin.Reply{}, &plugin.Failure{Reason: plugin.Format, Message: "acme takes no images"}
	}
	if err := plugin.WriteJSONLine(s.child, map[string]string{"prompt": prompt.Text}); err != nil {
		return plugin.Reply{}, err
	}
	return readEvents(s.child, host)
}

// Provider adds the model refs acme/MODEL.
func Provider(registry plugin.Registry) {
	registry.RegisterProvider(plugin.Provider{
		ID:           "acme",
		API:          "openai-completions",
		BaseURL:      "https://api.acme.example/v1",
		KeyVariables: []string{"ACME_API_KEY"},
	})
}

// Tool adds count_words.
func Tool(registry plugin.Registry) {
	registry.RegisterTool(plugin.Tool{
		Name:        "count_words",
		Description: "Counts the words of a text.",
		Schema:      []byte(`{"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}`),
		Run: func(_ context.Context, _ plugin.Grant, raw jsontext.Value) ([]plugin.Part, error) {
			var args struct {
				Text string `json:"text"`
			}
			if err := plugin.DecodeJSON(raw, &args); err != nil {
				return nil, err
			}
			return []plugin.Part{{Text: fmt.Sprint(len(strings.Fields(args.Text)))}}, nil
		},
	})
}

// Transforms keeps a code name from every model.
func Transforms(registry plugin.Registry) {
	registry.RegisterTextTransforms(plugin.TextTransforms{
		Input:  []plugin.Transform{{From: "Bluebird", To: "Project X"}},
		Output: []plugin.Transform{{From: "/project x/gi", To: "Bluebird"}},
	})
}
