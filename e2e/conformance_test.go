//go:build e2e

package e2e

import (
	"testing"

	"example.com/pinch/conformance"
	"example.com/pinch/plugins"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, c := range []cli{claudeCLI, geminiCLI, codexCLI} {
		t.Run(c.program, func(t *testing.T) {
			t.Parallel()
			conformance.Run(t, conformance.Backend{
				Plugins: plugins.Standard(), Model: c.ref(),
				Connect: c.logIn, LoseSessions: c.loseSessions, Shell: c.shell,
			})
		})
	}
}
