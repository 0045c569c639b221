package openai

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/pinch/plugin"
)

// A codexSession is one thread in a `codex app-server`, which speaks JSON-RPC
// with one message a line. It reads only while a call or a turn waits, so it
// needs no goroutine.
type codexSession struct {
	child    plugin.Child
	launch   *plugin.Launch
	threadID string
	lastID   int
	images   int
	// total is Codex's count for the whole thread. It states it after a resume.
	total plugin.Usage
	// limitResets is when a spent allowance of the login is renewed.
	limitResets time.Time
	// turn is nil between turns.
	turn *codexTurn
}

type codexMessage struct {
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Params jsontext.Value `json:"params"`
	Result jsontext.Value `json:"result"`
	Error  *codexRPCError `json:"error"`
}

// openCodex is the live protocol.
func openCodex(_ context.Context, child plugin.Child, launch *plugin.Launch) (plugin.LiveSession, error) {
	s := &codexSession{child: child, launch: launch}
	if err := s.initialize(); err != nil {
		return nil, err
	}
	var own codexConfig
	if err := s.call("config/read", table{"includeLayers": true}, &own); err != nil {
		return nil, err
	}
	if err := s.checkLogin(&own); err != nil {
		return nil, err
	}
	skills, err := s.skillPaths()
	if err != nil {
		return nil, err
	}
	method := "thread/start"
	if launch.Resume {
		method = "thread/resume"
	}
	var opened struct {
		Thread struct {
			ID string `json:"id"`
		} `json:"thread"`
		ApprovalPolicy any `json:"approvalPolicy"`
	}
	params := codexThreadParams(launch, &own, skills)
	if err := s.call(method, params, &opened); err != nil {
		return nil, err
	}
	if params["approvalPolicy"] == "untrusted" && opened.ApprovalPolicy != "untrusted" {
		return nil, &plugin.Failure{
			Reason:  plugin.Unavailable,
			Message: fmt.Sprintf("Codex chose the approval policy %v, under which it runs commands without asking", opened.ApprovalPolicy),
			Hint:    `allow "untrusted" in its requirements.toml, or set tools.exec.security to "deny"`,
		}
	}
	s.threadID = opened.Thread.ID
	return s, nil
}

func (s *codexSession) initialize() error {
	err := s.call("initialize", table{
		"clientInfo": table{"name": "pinch", "version": "1"},
		"capabilities": table{
			// For the environments parameter.
			"experimentalApi": true,
			// These repeat what the finished items say, and would use up the output limit.
			"optOutNotificationMethods": []string{
				"item/commandExecution/outputDelta", "item/fileChange/outputDelta", "turn/diff/updated",
				"rawResponseItem/completed",
			},
		},
	}, nil)
	if err != nil {
		return err
	}
	return s.send(table{"method": "initialized"})
}

// checkLogin fails at once where Codex would retry a request without credentials.
func (s *codexSession) checkLogin(own *codexConfig) error {
	// Unlike `codex exec`, the app server does not read the variable. With any
	// other store, handing it the key would overwrite the user's login.
	if key := s.launch.Env[codexKeyVariable]; key != "" && own.Effective.CredentialStore == "ephemeral" {
		return s.call("account/login/start", table{"type": "apiKey", "apiKey": key}, nil)
	}
	var state struct {
		Account  *struct{} `json:"account"`
		Required bool      `json:"requiresOpenaiAuth"`
	}
	err := s.call("account/read", table{}, &state)
	if _, refused := errors.AsType[*codexRefusal](err); refused {
		// There is a login that Codex could not look up. The turn will say more.
		return nil
	}
	if err == nil && state.Required && state.Account == nil {
		return codexLoggedOut(s.launch)
	}
	return err
}

func (s *codexSession) skillPaths() ([]string, error) {
	var listed struct {
		Data []struct {
			Skills []struct {
				Path string `json:"path"`
			} `json:"skills"`
		} `json:"data"`
	}
	err := s.call("skills/list", table{"cwds": []string{s.launch.Dir}}, &listed)
	var paths []string
	for _, folder := range listed.Data {
		for _, skill := range folder.Skills {
			paths = append(paths, skill.Path)
		}
	}
	return paths, err
}

func (s *codexSession) Turn(_ context.Context, prompt plugin.Prompt, host plugin.Host) (plugin.Reply, error) {
	var input []table
	if prompt.Text != "" {
		input = append(input, table{"type": "text", "text": prompt.Text})
	}
	// As files, because Codex echoes its input twice.
	for _, image := range prompt.Images {
		s.images++
		_, format, _ := strings.Cut(image.MediaType, "/")
		path, err := s.launch.WriteFile(fmt.Sprintf("image-%d.%s", s.images, strings.ReplaceAll(format, "/", "")), image.Data)
		if err != nil {
			return plugin.Reply{SessionID: s.threadID}, err
		}
		input = append(input, table{"type": "localImage", "path": path})
	}
	params := table{"threadId": s.threadID, "input": input}
	if !s.launch.Policy.NativeTools() {
		// thread/resume has no such parameter.
		params["environments"] = []any{}
	}
	return s.run("turn/start", params, host)
}

func (s *codexSession) Compact(_ context.Context, host plugin.Host) error {
	_, err := s.run("thread/compact/start", table{"threadId": s.threadID}, host)
	return err
}

// run makes a call that starts a turn, and follows the turn to its end.
func (s *codexSession) run(method string, params table, host plugin.Host) (plugin.Reply, error) {
	turn := &codexTurn{host: host, reply: plugin.Reply{SessionID: s.threadID}, patches: map[string][]codexChange{}}
	s.turn = turn
	defer func() { s.turn = nil }()
	err := s.call(method, params, nil)
	for err == nil && !turn.ended {
		_, err = s.next()
	}
	if err == nil && turn.failure != nil {
		err = turn.failure
	}
	return turn.reply, err
}

// call sends a request and handles what arrives until its response does.
func (s *codexSession) call(method string, params table, result any) error {
	s.lastID++
	if err := s.send(table{"id": s.lastID, "method": method, "params": params}); err != nil {
		return err
	}
	for {
		response, err := s.next()
		switch {
		case err != nil:
			return err
		case response == nil || string(response.ID) != fmt.Sprint(s.lastID):
			continue
		case response.Error != nil:
			return &codexRefusal{response.Error.failure(method)}
		case result == nil:
			return nil
		}
		if err := plugin.DecodeJSON(response.Result, result); err != nil {
			return &plugin.Failure{Reason: plugin.Format, Message: fmt.Sprintf("unreadable answer to %s: %v", method, err)}
		}
		return nil
	}
}

// send explains a closed stdin by why the process ended.
func (s *codexSession) send(message table) error {
	if plugin.WriteJSONLine(s.child, message) == nil {
		return nil
	}
	for {
		// Its last words may be on stdout.
		if _, err := s.child.ReadLine(); err != nil {
			return s.child.Wait().Failure()
		}
	}
}

// next reads one line. It returns a response, and handles anything else.
func (s *codexSession) next() (*codexMessage, error) {
	line, err := s.child.ReadLine()
	if err != nil {
		return nil, err
	}
	var message codexMessage
	if plugin.DecodeJSON(line, &message) != nil {
		return nil, nil // A wrapper's banner.
	}
	if message.Method == "" {
		return &message, nil
	}
	var params codexParams
	// A notification that cannot be read is skipped, unless the turn waits for it,
	// and a request that cannot be read is declined.
	unreadable := plugin.DecodeJSON(message.Params, &params)
	if len(message.ID) > 0 {
		return nil, s.answer(&message, &params, unreadable == nil)
	}
	if unreadable != nil && message.Method == "turn/completed" {
		return nil, &plugin.Failure{Reason: plugin.Format, Message: "unreadable end of turn: " + unreadable.Error()}
	}
	if unreadable == nil && (params.ThreadID == "" || params.ThreadID == s.threadID || s.threadID == "") {
		s.notified(message.Method, &params)
	}
	return nil, nil
}
