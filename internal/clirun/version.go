package clirun

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/mod/semver"

	"example.com/pinch/plugin"
)

var versionPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?`) })

// Version asks the program for its release, such as "2.1.0".
func (p Program) Version(ctx context.Context) (string, error) {
	home, err := p.Supervisor.NewScratch()
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(home)
	p.Env = maps.Clone(p.Env)
	for _, name := range p.Backend.VersionScratchVariables {
		p.Env[name] = home
	}
	stdout, exit, err := p.Run(ctx, "--version")
	if err != nil {
		return "", err
	}
	if exit.Code != 0 {
		return "", exit.Failure()
	}
	// A wrapper or a version manager has its say before the CLI does.
	for _, line := range slices.Backward(strings.Split(stdout, "\n")) {
		if version := versionPattern().FindString(line); version != "" {
			return version, nil
		}
	}
	return "", fmt.Errorf("it printed no version number, but %.80q", strings.TrimSpace(stdout))
}

// TooOld returns why a release must be sent no prompt, or nil.
func (p Program) TooOld(version string) *plugin.Failure {
	oldest := p.Backend.OldestVersion
	if oldest == "" || semver.Compare("v"+version, "v"+oldest) >= 0 {
		return nil
	}
	return &plugin.Failure{
		Reason:  plugin.Unavailable,
		Message: fmt.Sprintf("version %s is older than %s, the oldest that pinch can run safely", version, oldest),
		Hint:    "update " + p.Path + ", or " + cmp.Or(p.Backend.InstallHint, "install a newer release"),
	}
}

// TellsVersion reports whether the CLI is known to answer --version. Any other
// might take the flag for a prompt.
func (b *Backend) TellsVersion() bool { return b.AnswersVersion || b.OldestVersion != "" }
