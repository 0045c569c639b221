package pinch

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"example.com/pinch/internal/clirun"
	"example.com/pinch/internal/history"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

const (
	inquiryTimeout  = 45 * time.Second
	outdatedRecheck = 10 * time.Minute
)

// An inquirer finds out a CLI's version and account, and remembers them.
type inquirer struct {
	engine     *Engine
	db         *store.Store
	mayStart   bool
	anyVersion bool
}

func (r *run) inquirer() inquirer { return inquirer{engine: r.engine, db: r.db, mayStart: !r.dry} }

func (e *Engine) program(cli *clirun.Backend, path string, env plugin.Env) clirun.Program {
	return clirun.Program{Supervisor: e.supervisor, Backend: cli, Path: path, Env: env, StateDir: e.backendDir(cli.ID)}
}

func binaryStamp(info fs.FileInfo) string {
	return history.Hash(fmt.Sprint(info.Size(), info.ModTime().UnixNano(), info.Sys().(*syscall.Stat_t).Ino))
}

func (in inquirer) checkVersion(ctx context.Context, program clirun.Program, info fs.FileInfo) error {
	if program.Backend.OldestVersion == "" || in.anyVersion {
		return nil
	}
	recall := func() (store.CLIAnswer, bool) {
		known, _ := in.db.CLIAnswer(history.Hash("version", program.Path))
		return known, known.Stamp == binaryStamp(info) && (program.TooOld(known.Answer) == nil || time.Since(known.At) < outdatedRecheck)
	}
	known, current := recall()
	if !current && !in.mayStart {
		return nil
	}
	if !current {
		in.engine.asking.Lock()
		defer in.engine.asking.Unlock()
		known, current = recall()
	}
	if !current {
		var err error
		if known.Answer, err = in.askVersion(ctx, program); err != nil {
			return &plugin.Failure{Reason: plugin.Unavailable, Message: "its version cannot be checked: " + err.Error(), Hint: "try `" + program.Path + " --version`, and install it again if that fails"}
		}
	}
	if failure := program.TooOld(known.Answer); failure != nil {
		return failure
	}
	return nil
}

func (in inquirer) askVersion(ctx context.Context, program clirun.Program) (string, error) {
	info, err := os.Stat(program.Path)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, inquiryTimeout)
	defer cancel()
	version, err := program.Version(ctx)
	if err == nil {
		_ = in.db.SetCLIAnswer(store.CLIAnswer{Question: history.Hash("version", program.Path), Stamp: binaryStamp(info), Answer: version, At: time.Now()})
	}
	return version, err
}

func (in inquirer) account(ctx context.Context, program clirun.Program, profile string) (string, error) {
	digest := func(account string) string {
		if account == "" {
			return ""
		}
		return history.Hash(account)
	}
	cli := program.Backend
	if cli.AccountQuery == nil {
		if cli.Login == nil {
			return "", nil
		}
		return digest(cli.Login.Account(program.Env)), nil
	}
	stamp := digest(cli.AccountQuery.Stamp(program.ForPlugin()))
	if stamp == "" {
		return "", nil
	}
	known, _ := in.db.CLIAnswer(history.Hash("account", cli.ID, profile))
	if known.Stamp == stamp || !in.mayStart {
		return known.Answer, nil
	}
	ctx, cancel := context.WithTimeout(ctx, inquiryTimeout)
	defer cancel()
	account, err := cli.AccountQuery.Ask(ctx, program.ForPlugin())
	if err != nil {
		return "", &plugin.Failure{Reason: plugin.Unavailable, Message: "its account cannot be checked: " + err.Error()}
	}
	known.Stamp, known.Answer, known.At = stamp, digest(account), time.Now()
	_ = in.db.SetCLIAnswer(known)
	return known.Answer, nil
}
