// Package service runs a program as the user's own background service, under
// systemd or launchd.
package service

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"example.com/pinch/internal/proc"
	"example.com/pinch/internal/textfile"
	"example.com/pinch/plugin"
)

const (
	// marker tells our file from one that a person wrote under the same name.
	marker = "Written by pinch gateway install, which replaces it."
	// stopSeconds leaves the gateway its minute to finish running turns.
	stopSeconds = 90
	// controlTime covers a restart that waits for that.
	controlTime = (stopSeconds + 30) * time.Second
)

// A Spec is what to run. Its file is no place for secrets.
type Spec struct {
	// Argv starts with an absolute path.
	Argv []string
	Env  map[string]string
	// Log takes the output where the system keeps no journal.
	Log string
}

// A Manager is this user's service manager.
type Manager struct {
	// Path is the service's file.
	Path string
	// LogHint says how to read the output, or is empty if that is in Spec.Log.
	LogHint string
	// Advice is worth telling someone who has just installed the service.
	Advice string

	env     plugin.Env
	program string
	render  func(Spec) (string, error)
	// Each step is the arguments of program. unloadOld comes before start, and fails
	// if nothing was loaded. afterRemoval comes once the file is gone.
	unloadOld, start, stop, afterRemoval [][]string
	query                                []string
	// state reads the output of query.
	state func(output string, err error) string
}

// For returns the manager of an operating system, for the user of an environment.
func For(goos string, env plugin.Env) (*Manager, error) {
	switch {
	case !filepath.IsAbs(env["HOME"]):
		return nil, errors.New("HOME is not set, so there is no place for the service's file")
	case goos == "darwin":
		return launchd(env), nil
	}
	return systemd(env), nil
}

// Render returns the text of the service's file.
func (m *Manager) Render(spec Spec) (string, error) {
	for _, value := range slices.Concat(spec.Argv, slices.Collect(maps.Values(spec.Env)), []string{spec.Log}) {
		if !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl) {
			return "", fmt.Errorf("%q cannot go into a service's file; use a path of printable text", value)
		}
	}
	return m.render(spec)
}

// installed returns the file's text, or "" if there is none.
func (m *Manager) installed() (string, error) {
	text, err := textfile.Read(m.Path, 1<<20)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case err == nil && !strings.Contains(text, marker):
		return "", fmt.Errorf("%s was not written by pinch, which leaves it alone\nhint: move it away first", m.Path)
	}
	return text, err
}

// Install writes the file and starts the service, or restarts it. If that
// fails, the file is put back as it was.
func (m *Manager) Install(ctx context.Context, spec Spec) error {
	text, err := m.Render(spec)
	if err != nil {
		return err
	}
	old, err := m.installed()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(m.Path), 0o700); err != nil {
		return err
	}
	if err := textfile.Replace(m.Path, []byte(text)); err != nil {
		return err
	}
	_ = m.runAll(ctx, m.unloadOld)
	switch err := m.runAll(ctx, m.start); {
	case err == nil:
		return nil
	case old == "":
		_ = m.runAll(ctx, m.stop)
		return errors.Join(err, os.Remove(m.Path))
	default:
		return errors.Join(err, textfile.Replace(m.Path, []byte(old)))
	}
}

// Uninstall stops the service and removes its file. It reports whether there was one.
func (m *Manager) Uninstall(ctx context.Context) (removed bool, err error) {
	if text, err := m.installed(); text == "" {
		return false, err
	}
	if err := m.runAll(ctx, m.stop); err != nil && m.State(ctx) != Stopped {
		return false, err
	}
	if err := os.Remove(m.Path); err != nil {
		return false, err
	}
	return true, m.runAll(ctx, m.afterRemoval)
}

// The states that every manager has. It may name others, such as "failed".
const (
	NotInstalled = "not installed"
	Running      = "running"
	Stopped      = "stopped"
	Unknown      = "unknown"
)

// State asks the manager only if the service's file exists.
func (m *Manager) State(ctx context.Context) string {
	if _, err := os.Stat(m.Path); err != nil {
		return NotInstalled
	}
	return m.state(m.run(ctx, m.query))
}

func (m *Manager) runAll(ctx context.Context, steps [][]string) error {
	for _, args := range steps {
		if _, err := m.run(ctx, args); err != nil {
			return err
		}
	}
	return nil
}

func (m *Manager) run(ctx context.Context, args []string) (string, error) {
	program, _, err := proc.Find(m.program, m.env["PATH"])
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, controlTime)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.WaitDelay = m.env.List(), time.Second
	output, err := cmd.CombinedOutput()
	said := strings.TrimSpace(string(output))
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %.500s", m.program, strings.Join(args, " "), err, said)
	}
	return said, err
}
