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

	// systemPrompt comes with the launch, or else with the first prompt.
	systemPrompt string
	// toolNamespace is where the model finds the bridge's tools.
	toolNamespace string

	// threadID is empty until a new thread's first prompt.
	threadID string
	// model is the one that Codex chose for the thread.
	model string
	// resumed says that the thread was opened with thread/resume.
	resumed bool
	// disabledSkills are the paths of the skills that existed when the thread was opened.
	disabledSkills []string
	// imageCount numbers the files that images are written to.
	imageCount int
	// total is Codex's count for the whole thread. It states it after a resume.
	total plugin.Usage
	// limitResets is when a spent allowance of the login is renewed.
	limitResets time.Time
	// turn is nil between turns.
	turn        *codexTurn
	checkpoints checkpoints
	// unreported is what an interrupted turn used, if no event has said so. The next turn counts it.
	unreported plugin.Usage
}

// openCodex is the live protocol.
func openCodex(_ context.Context, child plugin.Child, launch *plugin.Launch) (plugin.LiveSession, error) {
	s := &codexSession{launch: launch, systemPrompt: launch.SystemPrompt}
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
	if s.disabledSkills, err = s.skillPaths(); err != nil {
		return nil, err
	}
	if launch.MCP != nil {
		s.toolNamespace = "mcp__" + asIdentifier(codexBridgeName(launch.MCP, s.config))
	}
	// A new thread takes its instructions when it starts, so it waits for the first prompt.
	if launch.Resume {
		s.threadID = launch.SessionID
		if err := s.openThread(); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// openThread starts or resumes the thread.
func (s *codexSession) openThread() error {
	config := codexThreadConfig(s.launch, s.config, s.disabledSkills)
	if s.launch.Plain {
		if err := s.resetOwnerSettings(config); err != nil {
			return err
		}
	}
	method, params := "thread/start", codexThreadParams(s.launch, s.systemPrompt, config)
	s.resumed = s.threadID != ""
	if s.resumed {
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
	if !s.resumed {
		s.threadID = opened.Thread.ID
	}
	s.model = opened.Model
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

// disableNewSkills opens an open thread again if a skill has been installed since.
// Codex can only turn skills off one by one, and only when it opens a thread.
func (s *codexSession) disableNewSkills() error {
	skills, err := s.skillPaths()
	isNew := func(path string) bool { return !slices.Contains(s.disabledSkills, path) }
	if err != nil || !slices.ContainsFunc(skills, isNew) {
		return err
	}
	s.disabledSkills = skills
	if s.threadID == "" {
		return nil
	}
	// Codex ignores the config of a resume while the thread has a subscriber.
	if err := s.call("thread/unsubscribe", table{"threadId": s.threadID}, nil); err != nil {
		return err
	}
	return s.openThread()
}

func (s *codexSession) Turn(_ context.Context, prompt plugin.Prompt, host plugin.Host) (plugin.Reply, error) {
	if strings.Contains(prompt.Text, "$") {
		if err := s.disableNewSkills(); err != nil {
			return plugin.Reply{}, err
		}
	}
	if s.threadID == "" {
		if s.launch.Abilities.LateInstructions {
			s.systemPrompt = prompt.SystemPrompt
		}
		if err := s.openThread(); err != nil {
			return plugin.Reply{}, err
		}
	}
	host.Emit(plugin.Event{Kind: plugin.SessionOpened, Text: s.threadID})
	params, err := s.turnParams(prompt)
	if err == nil {
		err = s.writeHistory(prompt)
	}
	if err != nil {
		return plugin.Reply{SessionID: s.threadID}, err
	}
	return s.startTurn(prompt, params, host)
}

// startTurn runs a prompt's turn, to whose start the thread can later be reverted.
func (s *codexSession) startTurn(prompt plugin.Prompt, params table, host plugin.Host) (plugin.Reply, error) {
	late := s.unreported
	if late.Total() > 0 {
		host.Emit(plugin.Event{Kind: plugin.StepEnded, Usage: late})
	}
	point := &checkpoint{promptID: prompt.ID, results: len(prompt.Results), resultsDigest: digestOf(resultItems(prompt.Results))}
	reply, err := s.run("turn/start", params, host, func(turnID string) {
		point.turnID = turnID
		s.checkpoints.add(point)
	})
	// Codex says that a turn has started before its rollout is sure to show it.
	if err == nil && prompt.Replaces != "" {
		revertMarkOf(s.launch.StateDir, s.threadID).clear()
	}
	// The count of a resumed thread is not known until its turn has begun.
	point.total = s.total.Minus(reply.Usage)
	s.unreported = plugin.Usage{}
	if s.checkpoints.wasInterrupted() && !s.showsResponses() {
		s.unreported = reply.Usage
	}
	reply.Usage = reply.Usage.Plus(late)
	return reply, err
}

// turnParams returns the parameters of turn/start. With no input, the model goes on from the thread's last item.
func (s *codexSession) turnParams(prompt plugin.Prompt) (table, error) {
	input, err := s.input(prompt)
	if err != nil {
		return nil, err
	}
	params := table{"threadId": s.threadID, "input": input, "clientUserMessageId": codexPromptMark + uuid.New().String()}
	if !s.launch.Policy.NativeTools() {
		// thread/resume has no such parameter.
		params["environments"] = []any{}
	}
	if s.launch.Plain {
		s.resetOwnerEffort(params)
	}
	if len(prompt.Schema) > 0 {
		params["outputSchema"] = prompt.Schema
	}
	return params, nil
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
	_, err := s.run("thread/compact/start", table{"threadId": s.threadID}, host, func(string) {})
	return err
}

// run makes a call that starts a turn, and follows the turn to its end.
func (s *codexSession) run(method string, params table, host plugin.Host, onStart func(turnID string)) (plugin.Reply, error) {
	turn := &codexTurn{host: host, reply: plugin.Reply{SessionID: s.threadID}, patches: map[string][]codexChange{}}
	s.turn = turn
	defer func() { s.turn = nil }()
	var started struct {
		Turn struct {
			ID string `json:"id"`
		} `json:"turn"`
	}
	err := s.call(method, params, &started)
	if err == nil {
		onStart(started.Turn.ID)
	}
	for err == nil && !turn.ended {
		_, err = s.next()
	}
	if err == nil && turn.failure != nil && !s.checkpoints.wasInterrupted() {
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
