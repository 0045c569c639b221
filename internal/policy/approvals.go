package policy

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"example.com/pinch/internal/textfile"
	"example.com/pinch/plugin"
)

const (
	maxApprovalsBytes = 2 << 20
	lockWait          = 10 * time.Second
)

// EveryAgent is the agent id under which an entry holds for all agents.
const EveryAgent = "*"

// approvals is OpenClaw's exec-approvals.json. Each Rest keeps the fields that
// pinch does not use, so that an edit loses none.
type approvals struct {
	Version  int              `json:"version"`
	Defaults scope            `json:"defaults,omitzero"`
	Agents   map[string]scope `json:"agents"`
	Rest     jsontext.Value   `json:",embed"`
}

type scope struct {
	Security  plugin.Security `json:"security,omitzero"`
	Ask       plugin.Ask      `json:"ask,omitzero"`
	Allowlist []fileEntry     `json:"allowlist,omitzero"`
	Rest      jsontext.Value  `json:",embed"`
}

type fileEntry struct {
	Pattern    string         `json:"pattern"`
	ArgPattern string         `json:"argPattern,omitzero"`
	Rest       jsontext.Value `json:",embed"`
}

// UnmarshalJSONFrom also takes a bare pattern, as older files have it.
func (e *fileEntry) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() == '"' {
		return json.UnmarshalDecode(decoder, &e.Pattern)
	}
	type object fileEntry
	return json.UnmarshalDecode(decoder, (*object)(e))
}

// keysFor returns the keys of Agents that apply to an agent, its own first.
func (a *approvals) keysFor(agent string) []string {
	var keys []string
	for _, name := range []string{agent, "default", EveryAgent} {
		if name == "default" && agent != "main" {
			continue // "default" is the main agent's old name.
		}
		for _, key := range slices.Sorted(maps.Keys(a.Agents)) {
			if strings.EqualFold(key, name) && !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

func brokenFile(path string, err error) error {
	return fmt.Errorf("%s: %w; fix the file or remove it", path, err)
}

// readApprovals returns an empty file's worth if there is none.
func readApprovals(path string) (*approvals, error) {
	text, err := textfile.Read(path, maxApprovalsBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return &approvals{Version: 1}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the exec approvals: %w", err)
	}
	file, err := parseApprovals(text)
	if err != nil {
		return nil, brokenFile(path, err)
	}
	return file, nil
}

func parseApprovals(text string) (*approvals, error) {
	file := &approvals{Version: 1}
	// A restriction in the wrong letter case must not pass for an unknown field.
	err := json.Unmarshal([]byte(text), file, json.MatchCaseInsensitiveNames(true))
	line := func(offset int64) int { return 1 + strings.Count(text[:min(int(offset), len(text))], "\n") }
	if bad, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return nil, fmt.Errorf("line %d is not valid JSON: %w", line(bad.ByteOffset), bad.Err)
	}
	if bad, ok := errors.AsType[*json.SemanticError](err); ok {
		return nil, fmt.Errorf("line %d: the value at %q has the wrong type", line(bad.ByteOffset), bad.JSONPointer)
	}
	if err != nil {
		return nil, err
	}
	if file.Version != 1 {
		return nil, fmt.Errorf("version is %d, and pinch reads version 1", file.Version)
	}
	if err := file.Defaults.check("defaults"); err != nil {
		return nil, err
	}
	for key, scope := range file.Agents {
		if err := scope.check(fmt.Sprintf("agents[%q]", key)); err != nil {
			return nil, err
		}
	}
	return file, nil
}

func (s scope) check(key string) error {
	if s.Security != "" && !slices.Contains(securityLevels(), s.Security) {
		return fmt.Errorf("%s.security is %q, not one of %v", key, s.Security, securityLevels())
	}
	if s.Ask != "" && !slices.Contains(askModes(), s.Ask) {
		return fmt.Errorf("%s.ask is %q, not one of %v", key, s.Ask, askModes())
	}
	return nil
}

// An Entry is one item of an allowlist.
type Entry struct {
	// Agent is an agent's id, or [EveryAgent].
	Agent string `json:"agent"`
	// Pattern is a glob for a program's name or path.
	Pattern string `json:"pattern"`
	// ArgPattern is a JavaScript regular expression for its arguments, or empty.
	ArgPattern string `json:"argPattern,omitzero"`
}

// List returns a file's entries that apply to an agent; for "", all of them.
func List(path, agent string) ([]Entry, error) {
	file, err := readApprovals(path)
	if err != nil {
		return nil, err
	}
	keys := slices.Sorted(maps.Keys(file.Agents))
	if agent != "" {
		keys = file.keysFor(agent)
	}
	var entries []Entry
	for _, key := range keys {
		for _, entry := range file.Agents[key].Allowlist {
			entries = append(entries, Entry{key, entry.Pattern, entry.ArgPattern})
		}
	}
	return entries, nil
}

// Check returns an error if the entry's patterns cannot be matched.
func (e Entry) Check() error {
	_, err := compileRule(e.Pattern, e.ArgPattern)
	return err
}

// Add puts an entry in a file, which it creates if need be, and reports
// whether the entry is new.
func Add(ctx context.Context, path string, entry Entry) (added bool, err error) {
	if err := entry.Check(); err != nil {
		return false, err
	}
	return editAllowlist(ctx, path, entry.Agent, func(list []fileEntry) []fileEntry {
		if slices.ContainsFunc(list, func(e fileEntry) bool { return e.Pattern == entry.Pattern && e.ArgPattern == entry.ArgPattern }) {
			return list
		}
		return append(list, fileEntry{Pattern: entry.Pattern, ArgPattern: entry.ArgPattern})
	})
}

// Remove takes an entry out of a file and reports whether it was there. With
// no ArgPattern it removes each of the agent's entries of that Pattern.
func Remove(ctx context.Context, path string, entry Entry) (removed bool, err error) {
	return editAllowlist(ctx, path, entry.Agent, func(list []fileEntry) []fileEntry {
		return slices.DeleteFunc(list, func(e fileEntry) bool {
			return e.Pattern == entry.Pattern && (entry.ArgPattern == "" || e.ArgPattern == entry.ArgPattern)
		})
	})
}

// editAllowlist rewrites the file, under a lock, if edit changes the list's length.
func editAllowlist(ctx context.Context, path, agent string, edit func([]fileEntry) []fileEntry) (changed bool, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return false, err
	}
	path = realPath(path) // A linked file stays linked.
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	lock := flock.New(path + ".lock")
	if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		return false, fmt.Errorf("locking %s: %w", path, err)
	}
	defer lock.Close()

	file, err := readApprovals(path)
	if err != nil {
		return false, err
	}
	own := file.Agents[agent]
	before := len(own.Allowlist)
	own.Allowlist = edit(own.Allowlist)
	if len(own.Allowlist) == before {
		return false, nil
	}
	if file.Agents == nil {
		file.Agents = make(map[string]scope)
	}
	file.Agents[agent] = own
	data, err := json.Marshal(file, json.Deterministic(true), jsontext.WithIndent("  "))
	if err != nil {
		return false, err
	}
	if len(data) >= maxApprovalsBytes {
		return false, fmt.Errorf("%s would pass its limit of %d bytes: remove some entries", path, maxApprovalsBytes)
	}
	return true, textfile.Replace(path, append(data, '\n'))
}
