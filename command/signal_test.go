package command_test

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"example.com/pinch"
	"example.com/pinch/command"
)

// pinchProcess returns pinch with a backend "sh" that runs a script.
func pinchProcess(t *testing.T, dir, script string) *exec.Cmd {
	config := `{agents:{defaults:{model:"sh",cliBackends:{sh:{command:"sh",input:"stdin",systemPromptFileArg:"--file",args:["-c",` + strconv.Quote(script) + `]}}}}}`
	if err := errors.Join(os.WriteFile(dir+"/pinch.json5", []byte(config), 0o600), os.MkdirAll(dir+"/tmp", 0o700)); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "pinch", "agent", "-m", "hi")
	cmd.Env = []string{"HOME=" + dir, "PINCH_HOME=" + dir, "TMPDIR=" + dir + "/tmp", "PATH=" + toolPath(t)}
	cmd.Stderr = t.Output()
	return cmd
}

func TestSignalsCleanUpAndLeaveTheSessionUsable(t *testing.T) {
	for signal, want := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGTERM: 143, syscall.SIGHUP: 129} {
		dir := t.TempDir()
		started := filepath.Join(dir, "started")
		if err := syscall.Mkfifo(started, 0o600); err != nil {
			t.Fatal(err)
		}
		cmd := pinchProcess(t, dir, `echo $$ "$1" >~/started; exec sleep 600`)
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		report, _ := os.ReadFile(started)
		pid, promptFile, _ := strings.Cut(strings.TrimSpace(string(report)), " ")
		if _, err := os.Stat(promptFile); err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(cmd.Process.Signal(signal), cmd.Wait()); cmd.ProcessState.ExitCode() != want {
			t.Errorf("%v: got %v, want exit status %d", signal, err, want)
		}
		if child, _ := strconv.Atoi(pid); syscall.Kill(child, 0) == nil {
			t.Errorf("%v left the CLI running", signal)
		}
		if _, err := os.Stat(promptFile); err == nil {
			t.Errorf("%v left %s", signal, promptFile)
		}
		if answer, err := pinchProcess(t, dir, "echo again").Output(); string(answer) != "again\n" {
			t.Errorf("after %v: got %q, %v", signal, answer, err)
		}
	}
}

func TestClosedStdoutEndsQuietly(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	reader.Close()
	defer writer.Close()
	var stderr strings.Builder
	cmd := pinchProcess(t, t.TempDir(), "echo answer")
	cmd.Stdout, cmd.Stderr = writer, &stderr
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != 141 || stderr.Len() > 0 {
		t.Errorf("got %v and %q, want exit status 141 and silence", err, stderr.String())
	}
}

func TestStdin(t *testing.T) {
	silent, writer := io.Pipe()
	defer writer.Close()
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range []struct {
		ctx    context.Context
		stdin  io.Reader
		status int
		stderr string
	}{
		{cancelled, silent, 130, "pinch: interrupted\n"},
		{t.Context(), strings.NewReader(strings.Repeat("a", pinch.MaxMessageBytes+1)), 2, "pinch: stdin is too large: the limit is 33554432 bytes\n"},
	} {
		var output strings.Builder
		status := command.Run(c.ctx, command.Process{Args: []string{"agent"}, Stdin: c.stdin, Stdout: &output, Stderr: &output})
		if status != c.status || output.String() != c.stderr {
			t.Errorf("got %d and %q, want %d and %q", status, output.String(), c.status, c.stderr)
		}
	}
}
