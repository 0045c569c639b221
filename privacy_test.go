package pinch_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

func TestWhichSessionsTheToolsSee(t *testing.T) {
	t.Parallel()
	owners := map[string]pinch.Turn{
		"same":    {User: "ann", Channel: "http"},
		"channel": {User: "ann", Channel: "cli"},
		"user":    {User: "bob", Channel: "http"},
		"nobody":  {Channel: "http"},
		"account": {User: "ann", Channel: "http", Account: "other"},
		"shared":  {User: "ann", Channel: "http"},
	}
	for visibility, visible := range map[string]string{"": "", "self": "", "tree": "", "agent": "same", "all": "same channel"} {
		t.Run("visibility "+visibility, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.chain(api)
			if visibility != "" {
				w.set("tools.sessions.visibility", visibility)
			}
			calls := modeltest.Call("sessions_list", "{}")
			for key, turn := range owners {
				turn.SessionKey, turn.Message = "of-"+key, "words-of-"+key
				w.answer(turn)
				calls = calls.Then(modeltest.Call("sessions_history", fmt.Sprintf(`{"sessionKey":"of-%s"}`, key)))
			}
			w.answer(pinch.Turn{SessionKey: "of-shared", User: "bob", Channel: "http", Message: "bob joins"})

			w.api.Enqueue(calls)
			w.answer(pinch.Turn{SessionKey: "asking", User: "ann", Channel: "http", Message: "look around"})
			listed := w.api.Last().ToolResults()[0].Text
			for key := range owners {
				want := strings.Contains(visible, key)
				equal(t, key+" is listed", strings.Contains(listed, "of-"+key), want)
				equal(t, key+" is read", w.api.Last().Count("words-of-"+key) > 0, want)
			}
		})
	}
}

func TestUsersWithTheSameHistoryShareNoSession(t *testing.T) {
	t.Parallel()
	ann := newWorld(t).claudeClient()
	ann.turn.User = "ann"
	first := ann.say("opening")
	bob := ann.fork()
	bob.turn.User = "bob"
	if bob.say("second").SessionID == first.SessionID {
		t.Error("one user's request continued another's session")
	}
	equal(t, "the first user's session", ann.say("second").SessionID, first.SessionID)
}

func TestAPinOutlivesAnAutomaticReset(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.chain(claude)
	w.set("session.reset", object{"mode": "idle", "idleMinutes": 5})
	w.ask("/model " + api)
	w.ask("/think high")
	before := w.ask("old-words")
	w.age(time.Hour)

	after := w.ask("new-words")
	contains(t, notices(after), "reset by session.reset")
	if after.SessionID == before.SessionID {
		t.Error("the session was not reset")
	}
	equal(t, "who answered", after.Ref(), api)
	equal(t, "requests to the primary", w.claude.Count(), 0)
	seen(t, w.api, 0, "old-words")
	transcript, err := w.engine().Transcript("", "main", 0)
	w.must(err)
	equal(t, "thinking", transcript.Thinking, plugin.ThinkHigh)

	contains(t, w.ask("/new").Text, "/model "+api+" pins it again")
}
