package conformance_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"example.com/pinch/conformance"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

func ExampleRun() {
	var myPlugin plugin.Plugin // registers the backend my-cli

	// The body of a test in the plugin's package:
	_ = func(t *testing.T) {
		conformance.Run(t, conformance.Backend{
			Plugins: []plugin.Plugin{myPlugin},
			Model:   "my-cli/some-model",
			Connect: func(_, url string) ([]string, error) {
				return []string{"MY_CLI_BASE_URL=" + url + "/v1", "MY_CLI_KEY=test"}, nil
			},
			LoseSessions: func(home, _ string) error {
				return os.RemoveAll(filepath.Join(home, ".my-cli", "sessions"))
			},
			Shell: func(command string) modeltest.Reply {
				return modeltest.Call("shell", fmt.Sprintf(`{"command":%q}`, command))
			},
		})
	}
}
