// Package proc starts child processes and sees to it that each one's whole tree
// ends, even if pinch itself was killed.
package proc

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"example.com/pinch/internal/lane"
)

const (
	recordSuffix = ".pid"
	// labelFile lies in a child's scratch folder.
	labelFile = ".pinch-label"
)

// A Supervisor owns a folder under root, locked for as long as it lives. It
// holds a scratch folder and a record for each child.
type Supervisor struct {
	root   string
	mu     sync.Mutex
	dir    string
	unlock func()
}

// NewSupervisor returns a supervisor under root, which must exist. It creates
// nothing until a child needs it.
func NewSupervisor(root string) *Supervisor { return &Supervisor{root: root} }

// NewScratch makes the private folder of a child about to start. The caller
// removes it unless [Start] succeeds.
func (s *Supervisor) NewScratch() (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.unlock == nil {
		s.dir = filepath.Join(s.root, shortID())
		unlock, err := lane.TryLock(s.dir + ".lock")
		if err != nil {
			return "", err
		}
		s.unlock = unlock
	}
	scratch := filepath.Join(s.dir, shortID())
	return scratch, os.MkdirAll(scratch, 0o700)
}

// shortID is short because CLIs put sockets, whose paths are limited, in their scratch.
func shortID() string { return rand.Text()[:10] }

// Close removes the folder. Every child must have ended.
func (s *Supervisor) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unlock == nil {
		return nil
	}
	defer s.unlock()
	s.unlock = nil
	return os.RemoveAll(s.dir)
}

// EndSurvivors ends the children of supervisors that were killed, and removes their files.
func (s *Supervisor) EndSurvivors() {
	entries, _ := os.ReadDir(s.root)
	for _, entry := range entries {
		name, isLock := strings.CutSuffix(entry.Name(), ".lock")
		if !isLock {
			continue
		}
		dir := filepath.Join(s.root, name)
		if unlock, _ := lane.TryLock(dir + ".lock"); unlock != nil {
			endRecorded(dir)
			_ = os.RemoveAll(dir)
			unlock()
		}
	}
}

// EndLabelled ends the children that carry one of the labels, whichever
// supervisor under the same root they belong to.
func (s *Supervisor) EndLabelled(labels ...string) {
	var ending sync.WaitGroup
	defer ending.Wait()
	files, _ := fs.Glob(os.DirFS(s.root), "*/*/"+labelFile)
	for _, file := range files {
		path := filepath.Join(s.root, file)
		if label, err := os.ReadFile(path); err == nil && slices.Contains(labels, string(label)) {
			ending.Go(recordedTree(filepath.Dir(path)).end)
		}
	}
}

func endRecorded(dir string) {
	var ending sync.WaitGroup
	defer ending.Wait()
	entries, _ := os.ReadDir(dir)
	for _, scratch := range entries {
		if scratch.IsDir() {
			ending.Go(recordedTree(filepath.Join(dir, scratch.Name())).end)
		}
	}
}

// recordedTree returns the tree of the child that has a scratch folder.
func recordedTree(scratch string) *tree {
	data, _ := os.ReadFile(scratch + recordSuffix)
	t := &tree{mark: filepath.Base(scratch), orphaned: true}
	if _, err := fmt.Sscan(string(data), &t.leader, &t.born); err != nil || t.leader <= 1 {
		// A full disk or a kill kept the record from being written. The mark remains.
		t.leader, t.born = math.MaxInt32, 1
	}
	return t
}

// Find returns the program that a command names on the given PATH. Relative
// entries are passed over, as they would run a file of the current folder.
func Find(command, path string) (string, fs.FileInfo, error) {
	if strings.Contains(command, "/") {
		absolute, err := filepath.Abs(command)
		if err != nil {
			return "", nil, err
		}
		return executable(absolute)
	}
	for _, dir := range filepath.SplitList(path) {
		if filepath.IsAbs(dir) {
			if program, info, err := executable(filepath.Join(dir, command)); err == nil {
				return program, info, nil
			}
		}
	}
	return "", nil, fmt.Errorf("%q was not found on PATH", command)
}

func executable(path string) (string, fs.FileInfo, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil, fmt.Errorf("%s was not found", path)
	case err != nil:
		return "", nil, err
	case !info.Mode().IsRegular() || info.Mode()&0o111 == 0:
		return "", nil, fmt.Errorf("%s is not an executable file", path)
	}
	return path, info, nil
}
