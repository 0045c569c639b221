package service

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"example.com/pinch/plugin"
)

const unitName = "pinch-gateway.service"

func systemd(env plugin.Env) *Manager {
	dir := env["XDG_CONFIG_HOME"]
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(env["HOME"], ".config")
	}
	reload := []string{"--user", "daemon-reload"}
	return &Manager{
		Path:    filepath.Join(dir, "systemd", "user", unitName),
		LogHint: "journalctl --user -u " + unitName,
		Advice:  "to keep it running while you are logged out, run `loginctl enable-linger`",
		env:     env, program: "systemctl", render: renderUnit,
		start:        [][]string{reload, {"--user", "enable", unitName}, {"--user", "restart", unitName}},
		stop:         [][]string{{"--user", "disable", "--now", unitName}},
		afterRemoval: [][]string{reload},
		query:        []string{"--user", "is-active", unitName},
		state: func(output string, _ error) string {
			switch output {
			case "active":
				return Running
			case "inactive":
				return Stopped
			case "failed", "activating", "deactivating":
				return output
			}
			return Unknown
		},
	}
}

func renderUnit(spec Spec) (string, error) {
	if strings.ContainsAny(spec.Argv[0], `"'\`) {
		return "", fmt.Errorf("systemd runs no program whose path has a quote or a backslash; move %s", spec.Argv[0])
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%")
	var words, variables strings.Builder
	for i, arg := range spec.Argv {
		// The colon keeps systemd from reading a $ as a variable.
		start := ` "`
		if i == 0 {
			start = `":`
		}
		words.WriteString(start + escape.Replace(arg) + `"`)
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Env)) {
		variables.WriteString(`Environment="` + escape.Replace(name+"="+spec.Env[name]) + "\"\n")
	}
	return fmt.Sprintf(`# %s
# Keys belong in the state folder's .env, and your own settings in a drop-in.
[Unit]
Description=pinch gateway

[Service]
ExecStart=%s
%sRestart=on-failure
RestartSec=5
# A config that does not load stays so until a person mends it.
RestartPreventExitStatus=2
# The gateway alone gets SIGTERM, so that its CLIs can finish their turns.
KillMode=mixed
TimeoutStopSec=%d

[Install]
WantedBy=default.target
`, marker, &words, &variables, stopSeconds), nil
}
