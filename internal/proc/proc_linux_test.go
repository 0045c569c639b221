package proc

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// TestMain doubles as a pinch that starts a child, and is then killed.
func TestMain(m *testing.M) {
	root := os.Getenv("SUPERVISE_IN")
	if root == "" {
		os.Exit(m.Run())
	}
	p, _ := start(NewSupervisor(root), `trap '' TERM; setsid sleep 60 >/dev/null 2>&1 & echo $$ $!; wait`)
	line, _ := bufio.NewReader(p).ReadString('\n')
	// The record is written just after the start.
	for recordedTree(p.scratch).leader != p.PID() {
		time.Sleep(time.Millisecond)
	}
	fmt.Print(line)
	time.Sleep(time.Minute)
}

func start(s *Supervisor, script string) (*Process, error) {
	scratch, err := s.NewScratch()
	if err != nil {
		return nil, err
	}
	return Start(Spec{Path: "/bin/sh", Args: []string{"-c", script}, Env: []string{"PATH=/usr/bin:/bin"}, Scratch: scratch})
}

func living(ids string) (alive []int) {
	for field := range strings.FieldsSeq(ids) {
		pid, _ := strconv.Atoi(field)
		if s, ok := readStatus(pid); ok && !s.dead {
			alive = append(alive, pid)
		}
	}
	return alive
}

func TestNoDescendantOutlivesTheChild(t *testing.T) {
	for name, script := range map[string]string{
		"in its group":                  `sleep 60 & echo $!`,
		"detached":                      `setsid sleep 60 >/dev/null 2>&1 & echo $!; sleep 0.1`,
		"detached, bare, with its pipe": `env -i setsid sleep 60 & echo $!; sleep 0.1`,
	} {
		s := NewSupervisor(t.TempDir())
		p, err := start(s, script)
		if err != nil {
			t.Fatal(err)
		}
		ids, _ := io.ReadAll(p)
		if err := p.Close(); err != nil || len(ids) == 0 || living(string(ids)) != nil {
			t.Errorf("%s: %v; of %s these live: %v", name, err, ids, living(string(ids)))
		}
		if left, _ := os.ReadDir(s.dir); len(left) > 0 {
			t.Errorf("%s: left %v", name, left)
		}
	}
}

func TestOutputWrittenBeforeTheExitIsRead(t *testing.T) {
	p, err := start(NewSupervisor(t.TempDir()), "echo last words; exit 3")
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	code := p.Wait()
	if output, _ := io.ReadAll(p); string(output) != "last words\n" || code != 3 {
		t.Errorf("got %q and status %d", output, code)
	}
}

func TestTheNextStartEndsTheSurvivorsOfAKilledPinch(t *testing.T) {
	t.Run("recorded", func(t *testing.T) { killAndRestart(t, false) })
	t.Run("unrecorded, as on a full disk", func(t *testing.T) { killAndRestart(t, true) })
}

func killAndRestart(t *testing.T, loseRecords bool) {
	root := t.TempDir()
	self, _ := os.Executable()
	killed := exec.Command(self)
	killed.Env = []string{"SUPERVISE_IN=" + root}
	stdout, _ := killed.StdoutPipe()
	if err := killed.Start(); err != nil {
		t.Fatal(err)
	}
	ids, _ := bufio.NewReader(stdout).ReadString('\n')
	NewSupervisor(root).EndSurvivors()
	if len(living(ids)) != 2 {
		t.Fatal("a living pinch's children were ended")
	}
	_ = killed.Process.Kill()
	_ = killed.Wait()
	if records, _ := filepath.Glob(root + "/*/*" + recordSuffix); loseRecords {
		for _, record := range records {
			_ = os.Remove(record)
		}
	}

	NewSupervisor(root).EndSurvivors()
	if left, _ := os.ReadDir(root); living(ids) != nil || len(left) > 0 {
		t.Errorf("alive: %v; left: %v", living(ids), left)
	}
}
