package openai

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"uuid"

	"example.com/pinch/plugin"
)

// A codexSession is one thread in an app server.
type codexSession struct {
	codexClient
	launch *plugin.Launch
	config *codexConfig

	threadID string
	// model is the one that Codex chose for the thread.
	model string
	// resumed says that the thread was opened with thread/resume.
	resumed bool
	// saved says that the thread has had a turn, before which it cannot be resumed.
	saved bool
	// disabledSkills are the paths of the skills that existed when the thread was opened.
	disabledSkills []string
	// imageCount numbers the files that images are written to.
	imageCount int
	// total is Codex's count for the whole thread. It states it after a resume.
	total plugin.Usage
	// limitResets is when a spent allowance of the login is renewed.
	limitResets time.Time
	// turn is nil between turns.
	turn *codexTurn
}

// openCodex is the live protocol.
func openCodex(_ context.Context, child plugin.Child, launch *plugin.Launch) (plugin.LiveSession, error) {
	s := &codexSession{launch: launch, threadID: launch.SessionID, saved: launch.Resume}
	s.codexClient = codexClient{child: child, handle: s.receive}
	if watcher, ok := child.(plugin.LogWatcher); ok {
		watcher.WatchLog(readTrace)
	}
	err := s.initialize()
	if err != nil {
		return nil, err
	}
	if s.config, err = s.readConfig(); err != nil {
		return nil, err
	}
	if err := s.checkLogin(); err != nil {
		return nil, err
	}
	skills, err := s.skillPaths()
	if err != nil {
		return nil, err
	}
	if err := s.openThread(skills); err != nil {
		return nil, err
	}
	return s, nil
}

// openThread starts or resumes the thread, with the given skills turned off.
func (s *codexSession) openThread(skills []string) error {
	config := codexThreadConfig(s.launch, s.config, skills)
	if s.launch.Plain {
		if err := s.resetOwnerSettings(config); err != nil {
			return err
		}
	}
	method, params := "thread/start", codexThreadParams(s.launch, config)
	if s.saved {
		method = "thread/resume"
		params["threadId"], params["excludeTurns"] = s.threadID, true
		// Naming the provider also stops the last turn's effort from carrying over.
		params["modelProvider"] = s.config.providerID()
	} else {
		params["experimentalRawEvents"] = true
	}
	var opened struct {
		Thread struct {
			ID string `json:"id"`
		} `json:"thread"`
		Model          string `json:"model"`
		ApprovalPolicy any    `json:"approvalPolicy"`
	}
	if err := s.call(method, params, &opened); err != nil {
		return err
	}
	if params["approvalPolicy"] == "untrusted" && opened.ApprovalPolicy != "untrusted" {
		return &plugin.Failure{
			Reason:  plugin.Unavailable,
			Message: fmt.Sprintf("Codex chose the approval policy %v, under which it runs commands without asking", opened.ApprovalPolicy),
			Hint:    `allow "untrusted" in its requirements.toml, or set tools.exec.security to "deny"`,
		}
	}
	s.threadID, s.model, s.resumed, s.disabledSkills = opened.Thread.ID, opened.Model, s.saved, skills
	return nil
}

// checkLogin fails at once where Codex would retry a request without credentials.
func (s *codexSession) checkLogin() error {
	// Unlike `codex exec`, the app server does not read the variable. With any
	// other store, handing it the key would overwrite the user's login.
	if key := s.launch.Env[codexKeyVariable]; key != "" && s.config.Effective.CredentialStore == "ephemeral" {
		return s.call("account/login/start", table{"type": "apiKey", "apiKey": key}, nil)
	}
	state, err := s.readAccount()
	if isRefusal(err) {
		// There is a login that Codex could not look up. The turn will say more.
		return nil
	}
	if err == nil && state.NeedsLogin && state.Account == nil {
		return codexLoggedOut(s.launch, s.config)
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
	err := s.call("skills/list", table{"cwds": []string{s.launch.Dir}, "forceReload": true}, &listed)
	var paths []string
	for _, folder := range listed.Data {
		for _, skill := range folder.Skills {
			paths = append(paths, skill.Path)
		}
	}
	return paths, err
}

// disableNewSkills opens the thread again if a skill has been installed since it
// was opened. Codex can only turn skills off one by one, and only at that time.
func (s *codexSession) disableNewSkills() error {
	skills, err := s.skillPaths()
	isNew := func(path string) bool { return !slices.Contains(s.disabledSkills, path) }
	if err != nil || !slices.ContainsFunc(skills, isNew) {
		return err
	}
	// Codex ignores the config of a resume while the thread has a subscriber.
	if err := s.call("thread/unsubscribe", table{"threadId": s.threadID}, nil); err != nil {
		return err
	}
	return s.openThread(skills)
}

func (s *codexSession) Turn(_ context.Context, prompt plugin.Prompt, host plugin.Host) (plugin.Reply, error) {
	if strings.Contains(prompt.Text, "$") {
		if err := s.disableNewSkills(); err != nil {
			return plugin.Reply{}, err
		}
	}
	host.Emit(plugin.Event{Kind: plugin.SessionOpened, Text: s.threadID})
	input, err := s.input(prompt)
	if err != nil {
		return plugin.Reply{SessionID: s.threadID}, err
	}
	params := table{"threadId": s.threadID, "input": input, "clientUserMessageId": codexPromptMark + uuid.New().String()}
	if !s.launch.Policy.NativeTools() {
		// thread/resume has no such parameter.
		params["environments"] = []any{}
	}
	if s.launch.Plain {
		s.resetOwnerEffort(params)
	}
	s.saved = true
	return s.run("turn/start", params, host)
}

func (s *codexSession) input(prompt plugin.Prompt) ([]table, error) {
	var input []table
	if prompt.Text != "" {
		input = append(input, table{"type": "text", "text": prompt.Text})
	}
	// As files, because Codex echoes its input twice.
	for _, image := range prompt.Images {
		s.imageCount++
		_, format, _ := strings.Cut(image.MediaType, "/")
		path, err := s.launch.WriteFile(fmt.Sprintf("image-%d.%s", s.imageCount, strings.ReplaceAll(format, "/", "")), image.Data)
		if err != nil {
			return nil, err
		}
		input = append(input, table{"type": "localImage", "path": path})
	}
	return input, nil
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

// receive handles a request or a notification from Codex.
func (s *codexSession) receive(message *codexMessage) error {
	var params codexParams
	err := plugin.DecodeJSON(message.Params, &params)
	// A request that cannot be read is declined. A notification that cannot be
	// read is skipped, unless the turn waits for it.
	switch {
	case len(message.ID) > 0:
		return s.answer(message, &params, err == nil)
	case err != nil && message.Method == "turn/completed":
		return &plugin.Failure{Reason: plugin.Format, Message: "unreadable end of turn: " + err.Error()}
	case err == nil && (params.ThreadID == "" || params.ThreadID == s.threadID):
		s.notified(message.Method, &params)
	}
	return nil
}
