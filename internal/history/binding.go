// Package history decides what a backend must be told of a conversation, and
// writes it out. Our transcript is the truth, and a CLI's session is a cache of
// it with a cursor, so resuming, catching up, reseeding and failing over are
// all one function: [Decide]. Nothing here does I/O.
package history

// A Binding is what a session knows of one CLI's own session. Its JSON form is
// the stored one.
type Binding struct {
	// SessionID is the CLI's id. Empty means that there is nothing to resume.
	SessionID string `json:"sessionId,omitzero"`
	// Cursor is the last message that the CLI's session holds.
	Cursor int `json:"cursor,omitzero"`
	// Head is the digest of a resent history through Cursor, which counts the
	// client's messages and not the store's.
	Head string `json:"head,omitzero"`
	// Replaced says that the CLI's session ends with a turn that the conversation has in another
	// form: one that was regenerated or repaired, or that pinch added notes to.
	Replaced bool `json:"replaced,omitzero"`
	// Floor is the last message from before a change of identity. No message up to
	// it is ever given to this backend again, though a summary of them may be.
	Floor int `json:"floor,omitzero"`
	// SummarySeq is the session's summary when the CLI's session last answered.
	SummarySeq  int         `json:"summarySeq,omitzero"`
	Fingerprint Fingerprint `json:"fingerprint,omitzero"`
	// AnsweredMs is when the CLI was sent the last prompt that it answered.
	AnsweredMs int64 `json:"answered,omitzero"`
	// Stamp is made anew with each answer. A live process that has another has
	// been overtaken, or its answer was never stored.
	Stamp string `json:"stamp,omitzero"`
	// Foreign counts the prompts from outside pinch that the session was seeded with.
	Foreign int `json:"foreign,omitzero"`
	// Partial says that some history was cut or withheld from the CLI's session.
	Partial bool `json:"partial,omitzero"`
	// Unanswered is the digest of a prompt that the CLI holds after Cursor.
	Unanswered string `json:"unanswered,omitzero"`
	// Sent is written before a resumed turn starts, and cleared when it commits.
	Sent Sent `json:"sent,omitzero"`
	// OpenCall says that the CLI's session ends in a tool call, which only the
	// process that made it can finish.
	OpenCall bool `json:"openCall,omitzero"`
}

// A Fingerprint holds digests of what a CLI's session was started under.
type Fingerprint struct {
	Profile string `json:"profile,omitzero"`
	Keys    string `json:"keys,omitzero"`
	Account string `json:"account,omitzero"`
	// SettingsKeys covers the keys in the CLI's own settings, or that there are none.
	// It is empty if they were not looked at.
	SettingsKeys string `json:"settingsKeys,omitzero"`
	Policy       string `json:"policy,omitzero"`
	System       string `json:"system,omitzero"`
	Dir          string `json:"dir,omitzero"`
	MCP          string `json:"mcp,omitzero"`
}

// Sent records a prompt whose turn may not finish.
type Sent struct {
	AtMs int64 `json:"at"`
	// Through is the last message that went with it.
	Through int    `json:"through"`
	Prompt  string `json:"prompt"`
	// AfterTurns says that the history went before it as turns of their own, which the CLI may keep without it.
	AfterTurns bool `json:"afterTurns,omitzero"`
}

// ResumableID returns the CLI's id for the session, if a new process could resume it.
func (b Binding) ResumableID() string {
	if b.OpenCall || b.Replaced {
		return ""
	}
	return b.SessionID
}

// Settle resolves an unfinished turn, given whether the CLI kept its prompt.
func (b Binding) Settle(keptPrompt bool) Binding {
	if b.Sent != (Sent{}) && keptPrompt {
		b.Cursor, b.Unanswered = b.Sent.Through, b.Sent.Prompt
	}
	b.Sent = Sent{}
	return b
}

// HoldingInput returns the binding of a session that has been sent a whole conversation,
// and whose answer to it does not count.
func (b Binding) HoldingInput(c Conversation) Binding {
	b.Cursor, b.Head, b.Unanswered = c.Record.Last, c.headAt(c.Record.Last), Digest(c.Input)
	b.Replaced = false
	return b
}

// FloorUnder returns the last message that the backend may not read under the
// identity that it has now, in a conversation whose newest message is last.
func (b Binding) FloorUnder(now Fingerprint, last int) int {
	if b.Fingerprint.IdentityChange(now) != "" {
		return last
	}
	return b.Floor
}

// IdentityChange returns why now is another identity than f, or "". An account
// that cannot be read is no change: a CLI that is logged out answers nothing,
// and may log in again as the same person.
func (f Fingerprint) IdentityChange(now Fingerprint) string {
	switch {
	case f == Fingerprint{}:
		return ""
	case f.Profile != now.Profile:
		return "auth-profile"
	case f.Keys != now.Keys, knownToDiffer(f.Account, now.Account), knownToDiffer(f.SettingsKeys, now.SettingsKeys):
		return "auth-epoch"
	}
	return ""
}

func knownToDiffer(was, now string) bool { return was != "" && now != "" && was != now }

func (f Fingerprint) settingChange(now Fingerprint) string {
	switch {
	case f.Policy != now.Policy:
		return "message-policy"
	case f.Dir != now.Dir:
		return "cwd"
	case f.MCP != now.MCP:
		return "mcp"
	case f.System != now.System:
		return "system-prompt"
	}
	return ""
}
