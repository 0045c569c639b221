package command_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"example.com/pinch/command"
	"example.com/pinch/plugin"
	"example.com/pinch/plugins"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"pinch": func() { os.Exit(command.Main(append(plugins.Standard(), actors)...)) },
	})
}

// TestScripts runs the sessions in testdata. Besides testscript's own commands
// they have "status N ARG...", which runs pinch and wants that exit status.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("PATH", toolPath(t))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"status": func(ts *testscript.TestScript, _ bool, args []string) {
				if err := ts.Exec("pinch", args[1:]...); fmt.Sprint(err) != "exit status "+args[0] {
					ts.Fatalf("got %v, want exit status %s", err, args[0])
				}
			},
		},
	})
}

// toolPath returns a PATH with pinch and a few shell tools, and so with no AI CLI.
func toolPath(t *testing.T) string {
	dir := t.TempDir()
	for _, name := range []string{"pinch", "sh", "cat", "sleep"} {
		path, err := exec.LookPath(name)
		if err == nil {
			err = os.Symlink(path, filepath.Join(dir, name))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// actors adds the provider "act", whose models do what their names say. Any other
// model repeats the message.
func actors(r plugin.Registry) {
	r.RegisterProvider(plugin.Provider{ID: "act", API: "act", BaseURL: "http://127.0.0.1:1"})
	r.RegisterAPI("act", func(ctx context.Context, _ plugin.Endpoint, request *plugin.Request, emit func(plugin.Event)) (plugin.Reply, error) {
		last := request.Messages[len(request.Messages)-1]
		text := plugin.TextOf(last.Parts)
		switch request.Model {
		case "count":
			text = fmt.Sprintf("%d messages, %d parts, thinking %q", len(request.Messages), len(last.Parts), request.Thinking)
		case "refuse":
			return plugin.Reply{}, &plugin.Failure{Reason: plugin.Billing, Message: "no credit \x1b[2J", Hint: "pay"}
		case "break":
			emit(plugin.Event{Kind: plugin.TextDelta, Text: strings.Repeat("half an answer ", 3)})
			return plugin.Reply{}, &plugin.Failure{Reason: plugin.Billing, Message: "cut off"}
		case "hang":
			<-ctx.Done()
			return plugin.Reply{}, ctx.Err()
		}
		emit(plugin.Event{Kind: plugin.TextDelta, Text: text})
		return plugin.Reply{Usage: plugin.Usage{Input: 3, Output: 2}}, nil
	})
}
