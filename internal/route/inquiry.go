package route

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"time"

	"example.com/pinch/internal/clirun"
	"example.com/pinch/internal/history"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

const (
	// inquiryTimeout is ample for a CLI to start and print one line on a busy machine.
	inquiryTimeout = 45 * time.Second
	// outdatedRecheck is how long a release that is too old is taken to be still
	// there. An update behind a wrapper script does not change the file that we see.
	outdatedRecheck = 10 * time.Minute
)

// An inquiry is a question that takes starting a CLI, so its answer is stored.
type inquiry struct {
	question string
	// stamp is a digest of what the answer depends on.
	stamp string
	// expired, if set, doubts a stored answer even though its stamp holds.
	expired func(store.CLIAnswer) bool
	ask     func(context.Context) (string, error)
}

// recall returns the stored answer, and whether it still holds.
func (r Router) recall(q inquiry) (answer string, holds bool) {
	// An answer that cannot be read is merely asked for again.
	stored, _ := r.Store.CLIAnswer(q.question)
	return stored.Answer, stored.Stamp == q.stamp && (q.expired == nil || !q.expired(stored))
}

// answer returns the stored answer if it holds, and else asks the CLI. Of the
// turns and processes that need it at once, one asks.
func (r Router) answer(ctx context.Context, q inquiry) (string, error) {
	if answer, holds := r.recall(q); holds {
		return answer, nil
	}
	leave, err := r.Lanes.Enter(ctx, "inquiry\x00"+q.question, nil)
	if err != nil {
		return "", err
	}
	defer leave()
	if answer, holds := r.recall(q); holds {
		return answer, nil
	}
	return r.askAfresh(ctx, q)
}

func (r Router) askAfresh(ctx context.Context, q inquiry) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, inquiryTimeout, fmt.Errorf("no reply within %s", inquiryTimeout))
	defer cancel()
	answer, err := q.ask(ctx)
	if err == nil {
		// On a full disk it is asked for again.
		_ = r.Store.SetCLIAnswer(store.CLIAnswer{Question: q.question, Stamp: q.stamp, Answer: answer, At: time.Now()})
	}
	return answer, err
}

func versionInquiry(program clirun.Program, binary fs.FileInfo) inquiry {
	return inquiry{
		question: history.Hash("version", program.Path),
		stamp:    history.Hash(fmt.Sprint(binary.Size(), binary.ModTime().UnixNano(), binary.Sys().(*syscall.Stat_t).Ino)),
		expired: func(stored store.CLIAnswer) bool {
			return program.TooOld(stored.Answer) != nil && time.Since(stored.At) > outdatedRecheck
		},
		ask: program.Version,
	}
}

// Version asks a CLI for its release now, and stores the answer for later turns.
func (r Router) Version(ctx context.Context, access *Access) (string, error) {
	return r.askAfresh(ctx, versionInquiry(access.Program, access.binary))
}

// checkVersion returns a CLI's release, if its backend has a floor. It fails for one that
// must be sent no prompt, and for one that does not say which it is.
func (r Router) checkVersion(ctx context.Context, program clirun.Program, binary fs.FileInfo) (version string, err error) {
	if program.Backend.OldestVersion == "" {
		return "", nil
	}
	q := versionInquiry(program, binary)
	version, known := r.recall(q)
	if !known && r.Passive {
		return "", nil
	}
	if !known {
		version, err = r.answer(ctx, q)
	}
	if err != nil {
		return "", &plugin.Failure{
			Reason: plugin.Unavailable, Message: "its version cannot be checked: " + err.Error(),
			Hint: "try `" + program.Path + " --version`, and install it again if that fails",
		}
	}
	if failure := program.TooOld(version); failure != nil {
		return "", failure
	}
	return version, nil
}

// account returns a digest of the account that a CLI would use, or "" if it does not tell.
func (r Router) account(ctx context.Context, program clirun.Program, profile string) (string, error) {
	backend := program.Backend
	if backend.AccountQuery == nil {
		if backend.Login == nil {
			return "", nil
		}
		return digestUnlessEmpty(backend.Login.Account(program.Env)), nil
	}
	q := inquiry{
		question: history.Hash("account", backend.ID, profile),
		stamp:    digestUnlessEmpty(backend.AccountQuery.Stamp(program.ForPlugin())),
		ask: func(ctx context.Context) (string, error) {
			account, err := backend.AccountQuery.Ask(ctx, program.ForPlugin())
			return digestUnlessEmpty(account), err
		},
	}
	switch {
	case q.stamp == "":
		return "", nil
	case r.Passive:
		// A new stamp is mostly a renewed token, so the last account is the best guess.
		last, _ := r.recall(q)
		return last, nil
	}
	account, err := r.answer(ctx, q)
	if failure, classified := errors.AsType[*plugin.Failure](err); classified {
		return "", failure
	} else if err != nil {
		return "", &plugin.Failure{Reason: plugin.Unavailable, Message: "its account cannot be checked: " + err.Error()}
	}
	return account, nil
}

func digestUnlessEmpty(value string) string {
	if value == "" {
		return ""
	}
	return history.Hash(value)
}
