// Package echo provides echo-cli, a backend that repeats what it is sent. It
// needs no login, so it shows how sessions and failover work on any machine.
package echo

import (
	"os"
	"path/filepath"
	"time"

	"example.com/pinch/plugin"
)

// script is the whole CLI. It is a fixed text: the prompt reaches it on stdin
// only. A session is a file that counts its turns.
const script = `
mode=$1 session=$ECHO_SESSIONS/$2 turn=0
[ "$mode" = new ] || read -r turn <"$session" || { echo "session not found" >&2; exit 1; }
turn=$((turn + 1))
echo "[echo-cli is not a model. This is turn $turn of its session, and it was sent:]"
command -p cat && umask 077 && echo "$turn" >"$session"
`

// Plugin registers echo-cli.
func Plugin(r plugin.Registry) {
	r.RegisterCLIBackend(plugin.CLIBackend{
		ID: "echo-cli",
		Defaults: plugin.CLIConfig{
			Command:       "/bin/sh",
			Args:          []string{"-c", script, "echo-cli", "new"},
			SessionArgs:   []string{"{sessionId}"},
			ResumeArgs:    []string{"-c", script, "echo-cli", "resume", "{sessionId}"},
			Input:         "stdin",
			ReseedFromRaw: new(true),
			Variables:     []string{},
		},
		DefaultModel: "demo",
		// It has no tools, so it keeps to any policy.
		EnforcesPolicy: true,
		Prepare: func(launch *plugin.Launch) error {
			launch.Env["ECHO_SESSIONS"] = launch.StateDir
			return nil
		},
		Sessions: sessions{},
	})
}

type sessions struct{}

func (sessions) Check(ref plugin.SessionRef) error {
	_, err := os.Stat(filepath.Join(ref.StateDir, ref.ID))
	return err
}

// Received is false because a session keeps no prompts.
func (sessions) Received(plugin.SessionRef, time.Time) bool { return false }
