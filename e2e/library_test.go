//go:build e2e

package e2e

import (
	"testing"

	"example.com/pinch"
)

func TestLibraryAndCommandShareAConversation(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	server := w.connect(claudeCLI)
	w.chain(claudeCLI.ref())
	engine := w.engine(pinch.Options{KeepAlive: true})

	_, err := engine.Run(t.Context(), pinch.Turn{Message: "First, from the library."})
	w.must(err)
	// The engine's live Claude does not hear of this turn.
	w.ask("Second, from the command.")
	_, err = engine.Run(t.Context(), pinch.Turn{Message: "Third, from the library."})
	w.must(err)
	assertSeen(t, server.Last(), 1, "First, from the library.", "Second, from the command.", "Third, from the library.")

	w.must(engine.Close())
	w.assertNothingLeft()
}
