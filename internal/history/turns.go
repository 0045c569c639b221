package history

import (
	"slices"
	"strconv"
	"strings"
	"uuid"

	"example.com/pinch/plugin"
)

const (
	// maxCallIDBytes is the longest id of a call that every vendor takes.
	maxCallIDBytes = 64
	// randomCallIDBytes is the length from which an id is taken to be random. A shorter one may be a count, such as call_0.
	randomCallIDBytes = 20
)

// A Mark is a user's message in a live process, back to which its session can be cut.
type Mark struct {
	// ID is the one that the CLI was given with the message.
	ID string
	// Cursor counts the conversation's messages before it, and Head is their digest.
	Cursor int
	Head   string
	// answers names the calls that it answered. The session keeps those, and no other open ones.
	answers string
}

func answersOf(message plugin.Message) string {
	var ids []string
	for _, result := range ResultsOf(message) {
		ids = append(ids, result.CallID)
	}
	slices.Sort(ids)
	return strings.Join(ids, "\x00")
}

// A turn is a message on its way into a CLI's session.
type turn struct {
	plugin.Message
	// cursor counts the conversation's messages before it. It is noMark if the session
	// would not hold exactly those, were it cut here.
	cursor  int
	answers string
	// held says that the session has it already.
	held bool
}

const noMark = -1

// Turns writes a CLI's prompt with the excerpt as real turns, and returns the marks
// that the session gains by it. Input is the plan's [Plan.Message].
func Turns(plan Plan, input plugin.Message, offered func(tool string) bool) (plugin.Prompt, []Mark) {
	turns := plan.turns(input, offered)
	ids := callIDs{used: map[string]bool{}}
	if plan.Resumes() && plan.held == nil {
		ids.unseenBefore = plan.conversation.Record.Last
	}
	pairUp(turns, offered, ids)
	turns = alternating(slices.DeleteFunc(turns, func(t turn) bool { return t.held }))

	var history []plugin.PastMessage
	var marks []Mark
	for _, t := range turns {
		past := plugin.PastMessage{ID: uuid.NewV7().String(), Message: t.Message}
		history = append(history, past)
		if t.Role == plugin.User && t.cursor != noMark && !plan.Context.Truncated {
			marks = append(marks, Mark{ID: past.ID, Cursor: t.cursor, Head: plan.conversation.headAt(t.cursor), answers: t.answers})
		}
	}
	last := len(history) - 1
	prompt := promptOf(history[last].Parts)
	prompt.ID, prompt.History, prompt.Replaces = history[last].ID, history[:last], plan.Replaces
	return prompt, marks
}

func promptOf(parts []plugin.Part) (prompt plugin.Prompt) {
	for _, part := range parts {
		switch {
		case part.Result != nil:
			prompt.Results = append(prompt.Results, *part.Result)
		case part.Image != nil:
			prompt.Images = append(prompt.Images, *part.Image)
		}
	}
	prompt.Text = plugin.TextOf(parts)
	return prompt
}

// turns lists what a plan sends, after what its session holds.
func (p Plan) turns(input plugin.Message, offered func(tool string) bool) (turns []turn) {
	add := func(message plugin.Message, cursor int, held bool) {
		for _, step := range appendSteps(nil, message, offered) {
			turns = append(turns, turn{step, cursor, answersOf(step), held})
			cursor = noMark
		}
	}
	for _, message := range p.held {
		add(message, noMark, true)
	}
	for _, note := range p.opening() {
		add(note, noMark, false)
	}
	last := p.conversation.Record.Last
	for i, message := range p.Excerpt.Messages {
		// Only a client can change anything before the last prompt.
		if p.conversation.Resent {
			add(message, last-len(p.Excerpt.Messages)+i, false)
		} else {
			add(message, noMark, false)
		}
	}
	if p.InputHeld || !p.conversation.Resent && answersOf(input) != "" {
		last = noMark
	}
	add(input, last, false)
	return turns
}

// pairUp leaves only the calls that any vendor takes: each to a tool that is offered,
// with an id of its own, and answered in order at the start of the next message.
func pairUp(turns []turn, offered func(tool string) bool, ids callIDs) {
	messages := make([]plugin.Message, len(turns))
	for i, t := range turns {
		messages[i] = t.Message
	}
	resultOf := PairCalls(messages)
	answers := map[Place]bool{}
	// results belong to the last assistant's message, and open the next user's.
	var results []plugin.Part
	for i, message := range messages {
		var parts []plugin.Part
		if message.Role == plugin.User {
			parts, results = results, nil
		}
		for j, part := range message.Parts {
			place, isAnswered := resultOf[Place{i, j}]
			switch {
			case answers[Place{i, j}]:
			case isAnswered && offered(part.Call.Name):
				call, result := *part.Call, *messages[place.Message].Parts[place.Part].Result
				call.ID = ids.portable(call.ID)
				result.CallID, answers[place] = call.ID, true
				parts, results = append(parts, plugin.Part{Call: &call}), append(results, plugin.Part{Result: &result})
			case part.Call != nil || part.Result != nil:
				parts = append(parts, ToolAsText(part)...)
			case part.Image != nil && message.Role == plugin.Assistant:
				parts = append(parts, plugin.Part{Text: imageLeftOut})
			case part.Image != nil || strings.TrimSpace(part.Text) != "":
				parts = append(parts, plugin.Part{Text: part.Text, Image: part.Image})
			}
		}
		turns[i].Parts = parts
	}
}

// callIDs hands out the ids of a session's calls.
type callIDs struct {
	used map[string]bool
	// unseenBefore is zero unless the session holds calls that are not in used. It then tells this prompt from others.
	unseenBefore int
}

// portable keeps an id unless it may be taken, or some vendor would refuse it. The same
// conversation always gives the same ids, since a session may hold its start already.
func (c callIDs) portable(id string) string {
	isOdd := func(r rune) bool {
		return r != '_' && r != '-' && (r < '0' || r > '9') && (r|0x20 < 'a' || r|0x20 > 'z')
	}
	mayBeTaken := c.used[id] || c.unseenBefore > 0 && len(id) < randomCallIDBytes
	if id == "" || mayBeTaken || len(id) > maxCallIDBytes || strings.ContainsFunc(id, isOdd) {
		id = "call_" + Hash(id, strconv.Itoa(len(c.used)), strconv.Itoa(c.unseenBefore))
	}
	c.used[id] = true
	return id
}

// alternating drops empty messages, and joins those that then follow one of the same role.
func alternating(turns []turn) (joined []turn) {
	for i, t := range turns {
		last := len(joined) - 1
		switch isInput := i == len(turns)-1; {
		case last >= 0 && joined[last].Role == t.Role:
			joined[last].Parts = append(joined[last].Parts, t.Parts...)
		case len(t.Parts) > 0 || isInput:
			joined = append(joined, t)
		}
	}
	return joined
}
