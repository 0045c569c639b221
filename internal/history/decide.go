package history

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"example.com/pinch/plugin"
)

// AnyImages is the image limit of a backend that has none.
const AnyImages = math.MaxInt

// A Backend holds the facts about a backend that decide what it is sent.
type Backend struct {
	// Stateless says that it keeps nothing between requests, as an API does. It
	// needs only Room and Images besides.
	Stateless bool
	// Window is its context window in tokens, or zero if that is unknown. Room is
	// how many tokens of conversation it can take.
	Window, Room int
	// Images is how many images a prompt may carry before those of the history are left out.
	Images int

	// RawAllowed is reseedFromRawTranscriptWhenUncompacted.
	RawAllowed bool
	// CompactsItself says that a summary of ours is no reason to end its session.
	CompactsItself bool
	// Can says how far its sessions can be shaped.
	Can plugin.SessionAbilities

	// Binding is as stored, and Now is what a session would be started under today.
	Binding Binding
	Now     Fingerprint
	// Lost is why its session is known to be unusable, if it is.
	Lost string
	// Inspectable says that its session's files can be read. If so, KeptPrompt says
	// whether they hold the prompt of the unfinished turn that Binding.Sent records.
	Inspectable, KeptPrompt bool
	// CanFinishCall says that the process with the open call is alive, and that
	// the input answers that call.
	CanFinishCall bool
	// Marks are where its live process can be cut back, the oldest first.
	Marks []Mark
}

// A Context says how the earlier conversation reaches a backend. Its JSON form is
// the stored one, and pinch.Context describes the fields.
type Context struct {
	How       string `json:"how,omitzero"`
	Reason    string `json:"reason,omitzero"`
	Summary   bool   `json:"summary,omitzero"`
	Truncated bool   `json:"truncated,omitzero"`
	Withheld  bool   `json:"withheld,omitzero"`
}

// A Plan is what a backend is sent, and what is then known of its session.
type Plan struct {
	Context Context
	// ResumeID is the session to continue. It is empty for a new one.
	ResumeID string
	// Replaces is the id of the mark back to which that session is first cut, or empty.
	Replaces string
	// Excerpt goes before Input, and Draft after it.
	Excerpt Excerpt
	Input   plugin.Message
	Draft   []plugin.Part
	// Verbatim says that the excerpt is a client's own, to be passed on as it is.
	Verbatim bool
	// InputHeld says that the session already ends with the input, unanswered.
	InputHeld bool

	// NeedsOptIn says that history is withheld only for want of RawAllowed.
	NeedsOptIn bool
	// ImagesLeftOut says that some images became text, and ResultsCut that long tool results were shortened.
	ImagesLeftOut, ResultsCut bool

	// WhileSending, unless nil, is the binding to store before the prompt goes out,
	// so that a later turn knows of the prompt whatever becomes of this one. Its
	// Sent lacks the time.
	WhileSending *Binding
	// Answered is the binding to store with the answer. It lacks what only the
	// answer tells: the session's id, and the new cursor.
	Answered Binding

	conversation Conversation
	// held is what a resumed session has of a resent history, if the calls in it matter to what follows.
	held []plugin.Message
}

// Resumes reports whether the backend's own session is continued.
func (p Plan) Resumes() bool { return p.ResumeID != "" }

// Decide returns what a backend is sent, and why. Every prompt and request comes
// from its plan, and nothing else chooses among a conversation's messages.
func Decide(c Conversation, b Backend) (plan Plan, err error) {
	if c.Input.Role == plugin.Assistant && !b.Stateless {
		// No CLI continues a message, but any can be told how its answer began.
		if c, err = c.withInputAsDraft(); err != nil {
			return Plan{}, err
		}
	}
	if !slices.ContainsFunc(c.Draft, IsToolRun) && strings.TrimSpace(plugin.TextOf(c.Draft)) == "" {
		c.Draft = nil
	}
	var draftCut bool
	c.Draft, draftCut = fitDraft(c.Draft, b.Room*bytesPerToken-Size(c.Input))
	if b.Stateless {
		plan, err = replay(c, b)
	} else {
		plan, err = resumeOrSeed(c, b)
	}
	if err != nil {
		return Plan{}, err
	}
	plan.Input, plan.Draft, plan.ResultsCut = c.Input, c.Draft, draftCut || plan.Excerpt.resultsCut
	plan.conversation = c
	plan.limitImages(b)
	plan.Context.Summary = plan.Excerpt.Summary != ""
	plan.Context.Truncated = plan.Excerpt.Truncated || plan.ImagesLeftOut || plan.ResultsCut
	plan.Answered.Partial = plan.Answered.Partial || plan.Context.Truncated || plan.Context.Withheld
	return plan, nil
}

// replay plans for a backend that is sent the whole conversation every time.
func replay(c Conversation, b Backend) (Plan, error) {
	record, how := c.Record, "replayed"
	budget := b.roomFor(c)
	wanted := span{after: record.SummarySeq, summary: summaryFirst}
	room := budget.Limit
	switch prelude := c.prelude(0, budget); {
	case prelude != nil:
		record, how, wanted = prelude.record, "prelude", span{summary: summaryFirst}
	case record.Last == 0 && record.Summary == "":
		how = "new"
	case c.Resent:
		// The client owns this history, and must learn if it is too long.
		budget.Limit = math.MaxInt
	case c.Outgrows(b.Room):
		wanted = span{summary: summaryIfNeeded}
	}
	excerpt, err := wanted.take(record, budget)
	if c.Resent {
		// The tool runs in it are ours, and the client cannot shorten them.
		excerpt.shortenToolRuns(room)
	}
	return Plan{Context: Context{How: how}, Excerpt: excerpt, Verbatim: c.Resent}, err
}

// resumeOrSeed plans for a backend that keeps a session of its own.
func resumeOrSeed(c Conversation, b Backend) (Plan, error) {
	if c.Resent {
		// The client sends this history itself, so there is nothing to withhold.
		b.RawAllowed = true
		if b.Binding.Fingerprint.IdentityChange(b.Now) != "" {
			b.Binding = Binding{}
		}
	}
	mayHoldPrompt := b.Binding.Sent != Sent{} && !b.Inspectable
	if b.Binding.Sent.AfterTurns && !b.KeptPrompt {
		b.Lost = cmp.Or(b.Lost, "unfinished-turn")
	}
	b.Binding = b.Binding.Settle(b.KeptPrompt)

	if reason, ended := whyEnded(c, b); ended {
		return seed(c, b, reason)
	}
	if reason := whyDiverged(c, b); reason != "" {
		return revise(c, b, reason)
	}
	if mayHoldPrompt {
		// A prompt that it sees twice is a smaller harm than history that it loses.
		fresh, err := seed(c, b, "unfinished-turn")
		if err != nil || !fresh.Excerpt.Truncated && !fresh.Context.Withheld {
			return fresh, err
		}
	}
	return resume(c, b)
}

// whyEnded reports whether the backend's session cannot be resumed. The reason is
// empty if there was none.
func whyEnded(c Conversation, b Backend) (reason string, ended bool) {
	binding := b.Binding
	identityChange := binding.Fingerprint.IdentityChange(b.Now)
	if b.Can.ChangesSystemPrompt {
		binding.Fingerprint.System = b.Now.System
	}
	settingChange := binding.Fingerprint.settingChange(b.Now)
	outlivesSummary := b.CompactsItself || c.Outgrows(b.Room)
	prelude := c.prelude(binding.Floor, b.budget(c))
	switch {
	case identityChange != "":
		return identityChange, true
	case binding.SessionID == "":
		return "", true
	case settingChange != "":
		return settingChange, true
	case b.Lost != "":
		return b.Lost, true
	case binding.SummarySeq != c.Record.SummarySeq && !outlivesSummary:
		return "compacted", true
	case prelude != nil && prelude.foreign > binding.Foreign && b.RawAllowed:
		return "outside-turns", true
	}
	return "", false
}

// whyDiverged returns why a session ends with something that the conversation does not go on from, or "".
func whyDiverged(c Conversation, b Backend) string {
	switch binding := b.Binding; {
	case binding.Replaced || !c.startsWith(binding.Cursor, binding.Head):
		return "history-edited"
	case binding.OpenCall && (!b.CanFinishCall || binding.Cursor != c.Record.Last):
		return "orphaned-tool-use"
	}
	return ""
}

// revise plans to cut a live session back to the last mark that still holds, and to go
// on from there. It plans a new session if there is no such mark, or if that is quicker.
func revise(c Conversation, b Backend, reason string) (Plan, error) {
	for _, mark := range slices.Backward(b.Marks) {
		if !c.startsWith(mark.Cursor, mark.Head) {
			continue
		}
		if limit := b.Can.MaxLiveHistory; limit > 0 && c.Record.Last-mark.Cursor > limit {
			break
		}
		next, err := c.messageAfter(mark.Cursor)
		if err != nil {
			return Plan{}, err
		} else if answersOf(next) != mark.answers {
			continue
		}
		cut := b
		cut.Binding.Cursor, cut.Binding.Unanswered = mark.Cursor, ""
		// What the session holds already is not withheld from it.
		cut.RawAllowed = b.RawAllowed || b.Binding.Cursor >= c.Record.Last
		plan, err := resume(c, cut)
		// After a failure, nothing shows how much of the session is left.
		plan.WhileSending = new(b.Binding)
		plan.WhileSending.SessionID = ""
		plan.Replaces, plan.Context.How = mark.ID, "revised"
		return plan, err
	}
	return seed(c, b, reason)
}

// resume plans to send a session the messages that it has missed.
func resume(c Conversation, b Backend) (plan Plan, err error) {
	binding := b.Binding
	plan = Plan{ResumeID: binding.SessionID, WhileSending: whileSending(c, b), Answered: b.newBinding(c, binding.Floor)}
	plan.Answered.Partial, plan.Answered.Foreign = binding.Partial, binding.Foreign

	wanted := span{after: plan.withhold(c, b, binding.Cursor), heldPrompt: binding.Unanswered}
	if binding.Cursor < c.Record.SummarySeq {
		wanted.summary = summaryIfNeeded
	}
	plan.InputHeld = wanted.heldPrompt != "" && wanted.after == c.Record.Last && wanted.heldPrompt == Digest(c.Input)
	plan.Excerpt, err = wanted.take(c.Record, b.budget(c))
	plan.Context.How = "caught-up"
	if plan.Excerpt.Empty() {
		plan.Context.How = "resumed"
	}
	mayAnswerHeldCall := len(b.Marks) > 0 && !b.CanFinishCall && len(ResultsOf(c.Input)) > 0
	if err == nil && c.Resent && b.Can.TakesHistory && !plan.Excerpt.Truncated && (mayAnswerHeldCall || !plan.Excerpt.Empty()) {
		plan.held, err = c.first(binding.Cursor)
	}
	return plan, err
}

// seed plans a new session.
func seed(c Conversation, b Backend, reason string) (plan Plan, err error) {
	floor := b.Binding.FloorUnder(b.Now, c.Record.Last)
	plan = Plan{Context: Context{Reason: reason}, Answered: b.newBinding(c, floor)}
	if prelude := c.prelude(floor, b.budget(c)); prelude != nil && b.RawAllowed {
		plan.Context.How, plan.Answered.Foreign = "prelude", prelude.foreign
		plan.Excerpt, err = span{summary: summaryFirst}.take(prelude.record, b.budget(c))
		return plan, err
	}
	wanted := span{after: plan.withhold(c, b, c.Record.SummarySeq), summary: summaryFirst}
	plan.Excerpt, err = wanted.take(c.Record, b.budget(c))
	switch {
	case !plan.Excerpt.Empty():
		plan.Context.How = "reseeded"
	case plan.Context.Withheld:
		plan.Context.How = "withheld"
	default:
		plan.Context.How = "new"
	}
	return plan, err
}

// withhold returns the Seq after which messages may be sent to a backend that
// needs all those after held, and notes in the plan if that leaves any out.
func (p *Plan) withhold(c Conversation, b Backend, held int) (after int) {
	after = max(held, p.Answered.Floor)
	if !b.RawAllowed && c.Record.Summary == "" && after < c.Record.Last {
		after, p.NeedsOptIn = c.Record.Last, true
	}
	p.Context.Withheld = after > held
	return after
}

// whileSending returns what to store before a resumed session is sent the input.
func whileSending(c Conversation, b Backend) *Binding {
	binding := b.Binding
	switch {
	case binding.OpenCall:
		// Only its process can continue it, and a failure ends that.
		return nil
	case c.Resent:
		// If this turn fails or is not stored, nothing will show whether the client's next
		// history holds the prompt, or even the CLI's answer. A new session is given it all.
		binding.SessionID = ""
	default:
		binding.Sent = Sent{Through: c.Record.Last, Prompt: Digest(c.Input), AfterTurns: b.Can.TakesHistory && binding.Cursor < c.Record.Last}
	}
	return &binding
}

func (b Backend) newBinding(c Conversation, floor int) Binding {
	now := b.Now
	if floor == b.Binding.Floor {
		// An account that cannot be read just now is still the same one.
		now.Account = cmp.Or(now.Account, b.Binding.Fingerprint.Account)
	}
	return Binding{Floor: floor, SummarySeq: c.Record.SummarySeq, Fingerprint: now}
}

// roomFor returns what the input and the draft leave of the backend's room.
func (b Backend) roomFor(c Conversation) Budget {
	return Budget{Limit: max(0, b.Room*bytesPerToken-Size(c.Input)-Budget{}.sizeOfParts(c.Draft))}
}

// budget returns how much history goes into one prompt of a session.
func (b Backend) budget(c Conversation) Budget {
	// After an overflow the estimate has proved too low, so less is sent. A client must shorten its own history.
	if b.Can.TakesHistory && (b.Lost != "context-overflow" || c.Resent) {
		return b.roomFor(c)
	}
	const least, most = 12_288, 1 << 20
	if c.Resent {
		return Budget{Limit: cmp.Or(b.Window, DefaultWindow) * bytesPerToken}
	}
	if third := b.Window * bytesPerToken / 3; third > least {
		return Budget{Limit: min(third, most)}
	}
	return Budget{Limit: least, InCharacters: true}
}

// limitImages turns the images that the backend cannot be sent into text, the oldest first.
func (p *Plan) limitImages(b Backend) {
	allowed := max(0, b.Images-len(plugin.ImagesOf(p.Input.Parts)))
	limit := func(parts []plugin.Part) []plugin.Part {
		count := len(plugin.ImagesOf(parts))
		keep := min(count, allowed)
		allowed -= keep
		if keep < count {
			parts, _ = withoutImages(parts, count-keep)
			p.ImagesLeftOut = true
		}
		return parts
	}
	p.Draft = limit(p.Draft)
	for i, message := range slices.Backward(p.Excerpt.Messages) {
		p.Excerpt.Messages[i].Parts = limit(message.Parts)
	}
}
