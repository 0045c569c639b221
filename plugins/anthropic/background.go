package anthropic

// backgroundAgents follows the subagents that outlast the turn that started
// them. claude-cli allows none, but a backend defined in config may. Claude takes
// up their reports in further turns of its own, which are part of our answer.
type backgroundAgents struct {
	// running is nil until one has started.
	running map[string]bool
	// openTurns counts Claude's turns whose results are still to come.
	openTurns int
	// requesting says that the model has been sent a request, and reportWaits that
	// a report came too late to go with it.
	requesting, reportWaits bool
}

func (b *backgroundAgents) used() bool { return b.running != nil }

func (b *backgroundAgents) taskStarted(e *event) {
	// A background command, such as a server, may never end.
	if !e.Background || e.TaskType != "local_agent" {
		return
	}
	if !b.used() {
		b.running, b.openTurns = map[string]bool{}, 1
	}
	b.running[e.TaskID] = true
}

func (b *backgroundAgents) taskEnded(id string) {
	if b.running[id] && b.requesting {
		b.reportWaits = true
	}
	delete(b.running, id)
}

func (b *backgroundAgents) requestSent() { b.requesting = true }

// requestDue notes that a new request will follow, which carries every report so far.
func (b *backgroundAgents) requestDue() { b.requesting, b.reportWaits = false, false }

func (b *backgroundAgents) turnStarted() {
	b.openTurns++
	b.requestDue()
}

func (b *backgroundAgents) turnEnded() { b.openTurns-- }

// unfinished reports whether another result will follow.
func (b *backgroundAgents) unfinished() bool {
	return b.used() && (len(b.running) > 0 || b.openTurns > 0 || b.reportWaits)
}
