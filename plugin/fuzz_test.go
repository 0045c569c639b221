package plugin

import (
	"slices"
	"strings"
	"testing"
)

func FuzzExitFailure(f *testing.F) {
	f.Add(1, "Error: 401\n    at main.js:1\nrate limit")
	f.Fuzz(func(t *testing.T, code int, stderr string) {
		if failure := (Exit{Code: code, Stderr: stderr}).Failure(); failure.Reason == "" || failure.Message == "" {
			t.Errorf("got %+v", failure)
		}
	})
}

func FuzzCutFlag(f *testing.F) {
	f.Add("--mode a --mode=b --mode --mode -x --other")
	f.Fuzz(func(t *testing.T, line string) {
		args := strings.Split(line, " ")
		rest, _ := CutFlag(args, "--mode")
		if slices.ContainsFunc(append(rest, CutSwitch(args, "--mode")...), func(arg string) bool { return strings.HasPrefix(arg+"=", "--mode=") }) {
			t.Errorf("the flag survives in %q", args)
		}
	})
}
