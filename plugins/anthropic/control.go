package anthropic

import (
	"cmp"
	"fmt"
	"slices"

	"example.com/pinch/plugin"
)

// This file holds the exchanges with Claude that call no model.

// A controlResponse answers one of our requests.
type controlResponse struct {
	Subtype   string `json:"subtype"`
	RequestID string `json:"request_id"`
	Error     string `json:"error"`
	Response  struct {
		Rewound bool   `json:"rewound"`
		Error   string `json:"error"`
	} `json:"response"`
}

func controlLine(id string, request object) object {
	return object{"type": "control_request", "request_id": id, "request": request}
}

// control sends a request, and waits for its response.
func (t *turnReader) control(request object) (controlResponse, error) {
	id := historyID()
	e, err := t.exchange(controlLine(id, request), func(e *event) bool { return e.Response.RequestID == id })
	if err == nil && e.Response.Subtype != "success" {
		err = fmt.Errorf("%w: %s: %s", plugin.ErrHistoryRefused, request["subtype"], e.Response.Error)
	}
	return e.Response, err
}

// rewind has Claude forget a user's message, and all after it. Claude does so only if it
// is also told the newest, unless that is the one.
func (t *turnReader) rewind(id, newestID string) error {
	response, err := t.control(object{"subtype": "rewind_conversation", "target_message_uuid": id, "last_seen_user_message_uuid": cmp.Or(newestID, id)})
	if err == nil && !response.Response.Rewound {
		err = fmt.Errorf("%w: %s", plugin.ErrHistoryRefused, response.Response.Error)
	}
	return err
}

// giveHistory adds messages to the session. Claude queues a user's and takes an
// assistant's at once, so each user's is waited for.
func (t *turnReader) giveHistory(lines []historyLine) error {
	for _, line := range lines {
		if line.role == plugin.Assistant {
			// A Claude that has gone is explained by the next read.
			_ = plugin.WriteJSONLine(t.child, object{"type": "assistant", "uuid": line.id, "message": line.message()})
			continue
		}
		silent := userLine(line.id, line.content)
		silent["shouldQuery"] = false
		result, err := t.exchange(silent, func(e *event) bool { return e.Type == "result" && slices.Contains(e.Prompts, line.id) })
		if err != nil {
			return err
		}
		if result.IsError || result.Result != "" {
			// A hook has blocked it. The error does not quote that, since it may quote the message.
			return plugin.ErrHistoryRefused
		}
	}
	return nil
}

// exchange sends a line, and reads up to the one that answers it.
func (t *turnReader) exchange(line object, answers func(*event) bool) (e event, err error) {
	// A Claude that has gone is explained by the next read.
	_ = plugin.WriteJSONLine(t.child, line)
	for {
		printed, err := t.child.ReadLine()
		if err != nil {
			return event{}, err
		}
		// None of this is the model's output, however long the history is.
		t.child.CountAsDelta(0)
		e = event{}
		_ = plugin.DecodeJSON(printed, &e)
		switch {
		case e.StartupFailure != "":
			return e, t.signs.failure(&e)
		case answers(&e):
			return e, nil
		case e.Type == "control_request":
			t.answerControl(&e)
		case e.Type == "command_lifecycle":
			t.announcesTurns = true
		case e.Subtype == "init":
			t.host.Emit(plugin.Event{Kind: plugin.SessionOpened, Text: e.SessionID})
		}
	}
}

// answerControl replies to a request from Claude. Any that we do not know gets
// an error, which Claude takes as a refusal.
func (t *turnReader) answerControl(e *event) {
	response := object{"subtype": "error", "request_id": e.RequestID, "error": "not supported"}
	if e.Request.Subtype == "can_use_tool" {
		t.child.CountAsDelta(0) // It repeats a call.
		decision := object{"behavior": "allow", "updatedInput": e.Request.Input}
		if verdict := permit(t.host, t.toolPrefix, e.Request.ToolName, e.Request.Input); !verdict.Allowed {
			decision = object{"behavior": "deny", "message": verdict.Why}
		}
		response = object{"subtype": "success", "request_id": e.RequestID, "response": decision}
	}
	// A Claude that has gone is explained by the next read.
	_ = plugin.WriteJSONLine(t.child, object{"type": "control_response", "response": response})
}
