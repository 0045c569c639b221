package openai

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	_ "modernc.org/sqlite" // The driver for Codex's databases.

	"example.com/pinch/plugin"
)

// removeCodexThreads has Codex delete the threads that are pinch's alone. Codex
// leaves their text in the free space of its databases, so an erasure then rewrites those.
// That makes every running Codex wait, and threads are retired too often for it.
func removeCodexThreads(ctx context.Context, program plugin.Program, threads []plugin.SessionRef) error {
	var errs []error
	// byHome holds each thread's first rollout, by home and thread id.
	byHome := map[string]map[string]rollout{}
	for _, thread := range threads {
		ours, err := threadsOfPinchAlone(thread)
		errs = append(errs, err)
		for _, found := range ours {
			if byHome[found.home] == nil {
				byHome[found.home] = map[string]rollout{}
			}
			byHome[found.home][found.id] = found
		}
	}
	for home, rollouts := range byHome {
		errs = append(errs, deleteThreadsIn(ctx, program, home, rollouts))
	}
	if slices.ContainsFunc(threads, func(thread plugin.SessionRef) bool { return !thread.Retired }) {
		errs = append(errs, rewriteDueDatabases(ctx, program.StateDir))
	}
	return errors.Join(errs...)
}

func deleteThreadsIn(ctx context.Context, program plugin.Program, home string, rollouts map[string]rollout) error {
	env := maps.Clone(program.Env)
	env[codexHomeVariable] = home
	return withAppServer(ctx, program, env, func(client *codexClient) error {
		config, err := client.readConfig()
		if err != nil {
			return err
		}
		databases := cmp.Or(config.Effective.SQLiteHome, env["CODEX_SQLITE_HOME"], home)
		if err := noteRewriteDue(program.StateDir, databases); err != nil {
			return err
		}
		var refusals []error
		for id, first := range rollouts {
			err := client.deleteThread(first)
			if err == nil {
				revertMarkOf(program.StateDir, id).clear()
			} else if !isRefusal(err) {
				return err
			}
			refusals = append(refusals, err)
		}
		return errors.Join(refusals...)
	})
}

// deleteThread passes over a thread that the user has named, forked, or rewound on a
// later day, none of which shows in the rollouts that were read.
func (c *codexClient) deleteThread(first rollout) error {
	var read struct {
		Thread struct {
			Name string `json:"name"`
			Path string `json:"path"`
		} `json:"thread"`
	}
	if err := c.call("thread/read", table{"threadId": first.id}, &read); err != nil {
		return err
	}
	// After a revert that was cut short, the current one need not be the latest.
	isCurrent := func(file rollout) bool { return filepath.Base(file.path) == filepath.Base(read.Thread.Path) }
	rewound := !slices.ContainsFunc(first.withSequels(), isCurrent)
	if read.Thread.Name != "" || rewound {
		return nil
	}
	err := c.call("thread/delete", table{"threadId": first.id}, nil)
	if isRefusal(err) && strings.Contains(err.Error(), "forked history") {
		return nil
	}
	return err
}

// rewriteDuePrefix starts the name of a file in the backend's state folder that
// holds the path of a folder of databases. It stays until they have been rewritten,
// as no rollout is left to show that this is due.
const rewriteDuePrefix = "rewrite-due-"

func noteRewriteDue(stateDir, databases string) error {
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return err
	}
	name := fmt.Sprintf("%s%.6x", rewriteDuePrefix, sha256.Sum256([]byte(databases)))
	return os.WriteFile(filepath.Join(stateDir, name), []byte(databases), 0o600)
}

func rewriteDueDatabases(ctx context.Context, stateDir string) error {
	notes, _ := fs.Glob(os.DirFS(stateDir), rewriteDuePrefix+"*")
	for _, note := range notes {
		folder, err := os.ReadFile(filepath.Join(stateDir, note))
		if err != nil {
			return err
		}
		names, _ := fs.Glob(os.DirFS(string(folder)), "*.sqlite")
		for _, name := range names {
			path := filepath.Join(string(folder), name)
			if err := rewriteDatabase(ctx, path); err != nil {
				return fmt.Errorf("deleted text may still be in %s: %w", path, err)
			}
		}
		if err := os.RemoveAll(filepath.Join(stateDir, note)); err != nil {
			return err
		}
	}
	return nil
}

// rewriteDatabase drops what was deleted from a database and its write-ahead log.
// It changes no row, and takes SQLite's locks, so Codex may be running.
func rewriteDatabase(ctx context.Context, path string) error {
	source := url.URL{Scheme: "file", Path: path, OmitHost: true, RawQuery: "mode=rw&_pragma=busy_timeout(5000)"}
	db, err := sql.Open("sqlite", source.String())
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, "VACUUM"); err != nil {
		return err
	}
	var busy bool
	var logPages, movedPages int
	if err := db.QueryRowContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)").Scan(&busy, &logPages, &movedPages); err != nil {
		return err
	}
	if busy {
		return errors.New("another program is reading it")
	}
	return nil
}
