package service

import (
	"fmt"
	"html"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"example.com/pinch/plugin"
)

const label = "local.pinch.gateway"

func launchd(env plugin.Env) *Manager {
	path := filepath.Join(env["HOME"], "Library", "LaunchAgents", label+".plist")
	// The login session's domain, in which the CLIs can reach the keychain.
	domain := "gui/" + strconv.Itoa(os.Getuid())
	target := domain + "/" + label
	unload := [][]string{{"bootout", target}}
	return &Manager{
		Path: path, env: env, program: "launchctl", render: renderPlist,
		unloadOld: unload, stop: unload,
		start: [][]string{{"enable", target}, {"bootstrap", domain, path}},
		query: []string{"print", target},
		state: func(output string, _ error) string {
			if strings.Contains(output, "state = running") {
				return Running
			}
			return Stopped
		},
	}
}

func renderPlist(spec Spec) (string, error) {
	var args, variables strings.Builder
	for _, arg := range spec.Argv {
		fmt.Fprintf(&args, "\t\t<string>%s</string>\n", html.EscapeString(arg))
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Env)) {
		fmt.Fprintf(&variables, "\t\t<key>%s</key><string>%s</string>\n", html.EscapeString(name), html.EscapeString(spec.Env[name]))
	}
	return fmt.Sprintf(`<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<!-- %s Keys belong in the state folder's .env. -->
<plist version="1.0">
<dict>
	<key>Label</key><string>%s</string>
	<key>ProgramArguments</key>
	<array>
%s	</array>
	<key>EnvironmentVariables</key>
	<dict>
%s	</dict>
	<key>RunAtLoad</key><true/>
	<key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
	<key>ProcessType</key><string>Interactive</string>
	<key>ExitTimeOut</key><integer>%d</integer>
	<key>StandardOutPath</key><string>%[6]s</string>
	<key>StandardErrorPath</key><string>%[6]s</string>
</dict>
</plist>
`, marker, label, &args, &variables, stopSeconds, html.EscapeString(spec.Log)), nil
}
