//go:build e2e

package e2e

import (
	"cmp"
	"encoding/json/v2"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

// A chaosSession is a conversation as its client knows it.
type chaosSession struct {
	id    int
	agent string
	// resent says that the client sends the whole history, and names no session.
	resent bool

	mu    sync.Mutex
	turns []*chaosTurn
}

// A chaosTurn has a prompt like ask-7-12. for turn 12 of session 7. Each model
// call gives an answer of its own, like say-7-12-345.
type chaosTurn struct {
	session *chaosSession
	number  int
	// route is "local", "command", "http" or "stream".
	route string
	// faults are what the flaky server does before it answers.
	faults []modeltest.Reply
	// hopeless says that every model refuses it.
	hopeless bool
	// answer is set once the turn is acknowledged, and story when it has ended.
	answer, story string
}

var chaosMark = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?:ask|say)-\d+-\d+(?:-\d+)?\.`) })

// quotedDraft matches where pinch quotes an answer that broke off, and captures the words to repeat.
var quotedDraft = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`<answer_so_far>\s*\S*\s*</answer_so_far>|Those last words are:\)\s*(say[-.\d]*)`)
})

func (t *chaosTurn) prompt() string { return fmt.Sprintf("ask-%d-%d.", t.session.id, t.number) }

func (t *chaosTurn) isAnswer(text string) bool {
	return strings.HasPrefix(text, fmt.Sprintf("say-%d-%d-", t.session.id, t.number)) && chaosMark().FindString(text) == text
}

func (s *chaosSession) key() string { return fmt.Sprint("session-", s.id) }

func (s *chaosSession) plan(random *rand.Rand) *chaosTurn {
	s.mu.Lock()
	defer s.mu.Unlock()
	routes := []string{"http", "stream", "http", "stream", "command", "local"}
	if s.resent {
		routes = routes[:2]
	}
	turn := &chaosTurn{session: s, number: len(s.turns), route: routes[random.IntN(len(routes))], hopeless: random.IntN(40) == 0}
	// Retry-After keeps the cooldowns short, and so the CLIs in play.
	brief := func(status int) modeltest.Reply {
		return modeltest.Reply{Fault: &modeltest.Fault{Status: status, RetryAfter: time.Second}}
	}
	half := modeltest.Text(fmt.Sprintf("say-%d-", s.id), fmt.Sprintf("%d-", turn.number))
	faults := []modeltest.Reply{
		{}, {}, modeltest.Status(400), modeltest.Status(400), brief(429), brief(529), modeltest.Cut(),
		half.Then(modeltest.Cut()), half.Then(modeltest.StreamError(500)),
	}
	for random.IntN(7) == 0 {
		turn.faults = append(turn.faults, faults[random.IntN(len(faults))])
	}
	s.turns = append(s.turns, turn)
	return turn
}

// acknowledged lists the prompts and answers before a turn. It needs s.mu.
func (s *chaosSession) acknowledged(before int) (texts []string) {
	for _, turn := range s.turns[:before] {
		if turn.answer != "" {
			texts = append(texts, turn.prompt(), turn.answer)
		}
	}
	return texts
}

// judge returns what is wrong with the marks in a request or a transcript, which
// must hold the wanted ones in order, none twice, and none of another session.
func (s *chaosSession) judge(marks, wanted []string) error {
	seen := map[string]bool{}
	for _, mark := range marks {
		switch {
		case !strings.HasPrefix(mark[3:], fmt.Sprintf("-%d-", s.id)):
			return fmt.Errorf("%s crossed into session %d", mark, s.id)
		case seen[mark]:
			return fmt.Errorf("%s is doubled", mark)
		case len(wanted) > 0 && mark == wanted[0]:
			wanted = wanted[1:]
		}
		seen[mark] = true
	}
	if len(wanted) > 0 {
		return fmt.Errorf("%s is lost or out of order", wanted[0])
	}
	return nil
}

// story tells how the latest turns went. It needs s.mu.
func (s *chaosSession) story(through int) (text string) {
	for _, turn := range s.turns[max(0, through-8) : through+1] {
		text += fmt.Sprintf("\n%s by %s: %.700s", turn.prompt(), turn.route, turn.story)
	}
	return text
}

// reply checks what has reached a model, and answers as the turn was planned.
func (c *chaos) reply(request *modeltest.Request, steady bool) modeltest.Reply {
	marks := chaosMark().FindAllString(quotedDraft().ReplaceAllString(request.Text(), ""), -1)
	var id, number int
	for _, mark := range marks {
		var n int
		if _, err := fmt.Sscanf(mark, "ask-%d-%d.", &id, &n); err == nil {
			number = max(number, n)
		}
	}
	if len(marks) == 0 {
		c.t.Errorf("a model was called with no prompt: %.2000s", toJSON(request.Messages))
		return modeltest.Status(400)
	}
	s := c.sessions[id]
	s.mu.Lock()
	defer s.mu.Unlock()
	turn, call := s.turns[number], c.calls.Add(1)
	if err := s.judge(marks, append(s.acknowledged(number), turn.prompt())); err != nil {
		sent := toJSON(request.Messages)
		c.t.Errorf("at %s for %s: %v%s\nthe request ends: %s", turn.prompt(), request.Model, err, s.story(number), sent[max(0, len(sent)-2500):])
	}
	if steady {
		c.detours.Add(1)
	}
	switch {
	case turn.hopeless:
		return modeltest.Status(400)
	case !steady && len(turn.faults) > 0:
		fault := turn.faults[0]
		turn.faults = turn.faults[1:]
		c.count("fault: refuse or cut a stream")
		return fault
	}
	for _, quoted := range quotedDraft().FindAllStringSubmatch(request.Prompt(), -1) {
		// The stream broke after the whole answer, which leaves nothing to add to it.
		if turn.isAnswer(quoted[1]) {
			return modeltest.Text(quoted[1])
		}
	}
	return modeltest.Reply{Chunks: []string{fmt.Sprintf("say-%d-", id), fmt.Sprintf("%d-%d.", number, call)}, Delay: 5 * time.Millisecond}
}

// A delivery is what a client got. With err, text is what had been streamed.
type delivery struct {
	text, provider, trace string
	err                   error
	killed                bool
}

// take sends a turn, and fails the test unless it is answered or has an excuse.
func (c *chaos) take(turn *chaosTurn) {
	c.restarting.RLock()
	gateway, gatewayDied, diskFilled := c.gateway, c.gatewayDown.watch(), c.diskFull.watch()
	c.restarting.RUnlock()
	c.started.Add(1)
	if c.t.Failed() {
		return
	}
	var got delivery
	if turn.route == "local" || turn.route == "command" {
		got = c.byCommand(turn)
	} else {
		got = c.byHTTP(gateway, turn)
	}

	s := turn.session
	s.mu.Lock()
	defer s.mu.Unlock()
	turn.story = fmt.Sprintf("%q %v %s", got.text, got.err, got.trace)
	switch problem := fmt.Sprint(got.err); {
	case got.err == nil && turn.isAnswer(got.text):
		turn.answer = got.text
		c.count("answered by " + got.provider)
	case got.err == nil:
		c.t.Errorf("%s was answered with %q%s", turn.prompt(), got.text, s.story(turn.number))
	case got.killed || turn.route != "local" && gatewayDied():
		c.count("unanswered: pinch was killed")
	case diskFilled() && (strings.Contains(problem, "store") || strings.Contains(problem, "no space")):
		c.count("unanswered: the disk was full")
	case turn.hopeless:
		c.count("unanswered: no model would")
	default:
		c.t.Errorf("%s had a healthy candidate, but: %v%s", turn.prompt(), got.err, s.story(turn.number))
	}
}

func (c *chaos) byCommand(turn *chaosTurn) (got delivery) {
	cmd := c.pinchCommand("agent", "--json", "--agent", turn.session.agent, "--session-key", turn.session.key(),
		"--message", turn.prompt(), "--timeout", "100", fmt.Sprint("--local=", turn.route == "local"))
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if got.err = cmd.Start(); got.err != nil {
		return got
	}
	c.commands.Store(cmd.Process, nil)
	defer c.commands.Delete(cmd.Process)
	if err := cmd.Wait(); err != nil {
		return delivery{err: fmt.Errorf("%w: %s", err, stderr.String()), killed: err.Error() == "signal: killed"}
	}
	var r report
	got.err = json.Unmarshal([]byte(stdout.String()), &r)
	got.text, got.provider, got.trace = r.text(), r.Meta.Agent.Provider, toJSON(r.Meta.Trace.Attempts)
	return got
}

func (c *chaos) byHTTP(gateway *runningGateway, turn *chaosTurn) delivery {
	s := turn.session
	texts, headers := []string{turn.prompt()}, []string{"X-Pinch-Session", s.key()}
	if s.resent {
		s.mu.Lock()
		texts, headers = append(s.acknowledged(turn.number), turn.prompt()), nil
		s.mu.Unlock()
	}
	return readChat(gateway.send("/v1/chat/completions", chatOf("pinch/"+s.agent, turn.route == "stream", texts), headers...))
}

// chatOf is a request in which the user and the assistant take turns at texts.
func chatOf(model string, stream bool, texts []string) string {
	var messages []object
	for i, text := range texts {
		messages = append(messages, object{"role": []string{"user", "assistant"}[i%2], "content": text})
	}
	return toJSON(object{"model": model, "stream": stream, "messages": messages})
}

// readChat reads a chat completion, whole or streamed.
func readChat(reply httpReply) (got delivery) {
	if reply.status != http.StatusOK {
		return delivery{err: fmt.Errorf("status %d: %s", reply.status, reply.body)}
	}
	if notice := reply.header.Get("X-Pinch-Notice"); strings.Contains(notice, pinch.ErrNotStored.Error()) {
		return delivery{err: errors.New(notice)}
	}
	got.provider, _, _ = strings.Cut(reply.header.Get("X-Pinch-Model"), "/")
	got.trace, got.err = got.provider, errors.New("the answer has no end")
	for line := range strings.Lines(reply.body) {
		type content struct{ Content string }
		var chunk struct {
			Error   *struct{ Message string }
			Choices []struct {
				Message, Delta content
				FinishReason   string `json:"finish_reason"`
			}
		}
		if json.Unmarshal([]byte(strings.TrimPrefix(line, "data:")), &chunk, json.MatchCaseInsensitiveNames(true)) != nil {
			continue
		}
		if chunk.Error != nil {
			got.err = errors.New(chunk.Error.Message)
			return got
		}
		for _, choice := range chunk.Choices {
			if got.text += cmp.Or(choice.Message.Content, choice.Delta.Content); choice.FinishReason != "" {
				got.err = nil
			}
		}
	}
	return got
}

// auditStore reads every stored session. One may also hold a turn whose
// acknowledgement was lost, but only whole.
func (c *chaos) auditStore() {
	engine := c.engine(pinch.Options{})
	stored, err := engine.Sessions(pinch.SessionFilter{Ended: true})
	c.must(err)
	unseen := slices.DeleteFunc(slices.Clone(c.sessions), func(s *chaosSession) bool { return s.resent || s.acknowledged(len(s.turns)) == nil })
	for _, info := range stored {
		transcript, err := engine.Transcript(info.Agent, info.ID, 0)
		c.must(err)
		var marks []string
		var s *chaosSession
		for pair := range slices.Chunk(transcript.Entries, 2) {
			prompt, answer := plugin.TextOf(pair[0].Parts), plugin.TextOf(pair[len(pair)-1].Parts)
			var id, number int
			_, err := fmt.Sscanf(prompt, "ask-%d-%d.", &id, &number)
			if s = cmp.Or(s, c.sessions[id]); err != nil || !c.sessions[id].turns[number].isAnswer(answer) {
				c.t.Errorf("the store holds %q, answered with %q", prompt, answer)
				return
			}
			marks = append(marks, prompt, answer)
		}
		if s == nil {
			continue
		}
		var wanted []string
		if info.Key == s.key() {
			wanted, unseen = s.acknowledged(len(s.turns)), slices.DeleteFunc(unseen, func(other *chaosSession) bool { return other == s })
		}
		if err := s.judge(marks, wanted); err != nil {
			c.t.Errorf("in the store: %v", err)
		}
	}
	for _, s := range unseen {
		c.t.Errorf("the store has lost %s", s.key())
	}
}
