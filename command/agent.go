package command

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/pinch"
	"example.com/pinch/internal/textfile"
	"example.com/pinch/plugin"
)

// turnFlags are the flags that say who answers a turn, and how.
type turnFlags struct {
	turn     pinch.Turn
	thinking string
	timeout  float64
	local    bool
}

func (f *turnFlags) addTo(cmd *cobra.Command) {
	var levels []string
	for _, level := range plugin.ThinkingLevels() {
		levels = append(levels, string(level))
	}
	flags := cmd.Flags()
	flags.StringVar(&f.turn.Agent, "agent", "", "the agent's `id` (default: the config's default agent)")
	flags.StringVar(&f.turn.SessionKey, "session-key", "", "`name` of the conversation to continue or start (default main)")
	flags.StringVar(&f.turn.Model, "model", "", "use this model alone: a provider/model `ref`, an alias or a backend id")
	flags.StringArrayVar(&f.turn.Fallbacks, "fallback", nil, "try this `ref` if those before it fail (repeatable)")
	flags.StringVar(&f.thinking, "thinking", "", "thinking `level`: "+strings.Join(levels, ", "))
	flags.StringVar(&f.turn.AuthProfile, "auth-profile", "", "use the auth profile with this `id`")
	flags.Float64Var(&f.timeout, "timeout", 0, "give up after this many `seconds`; 0 is never (default: the agent's, 600)")
	flags.BoolVar(&f.local, "local", false, "run in this process, even if a gateway is running")
	// This fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("thinking", cobra.FixedCompletions(levels, cobra.ShellCompDirectiveNoFileComp))
}

func (f *turnFlags) build(cmd *cobra.Command) (pinch.Turn, error) {
	turn := f.turn
	turn.Channel, turn.Thinking = "cli", plugin.ThinkingLevel(strings.ToLower(f.thinking))
	if err := refuseEmpty(cmd, nil, "agent", "session-key", "model", "auth-profile"); err != nil {
		return turn, err
	}
	switch {
	case math.IsNaN(f.timeout) || f.timeout < 0:
		return turn, usagef("--timeout must be a number of seconds, or 0 for none")
	case f.timeout > math.MaxInt32, f.timeout == 0 && cmd.Flags().Changed("timeout"):
		turn.Timeout = -1
	default:
		turn.Timeout = time.Duration(math.Ceil(f.timeout * float64(time.Second)))
	}
	return turn, nil
}

type agentFlags struct {
	turnFlags
	messageFile string
	images      []string
	dryRun      bool
}

func (a *app) agentCommand() *cobra.Command {
	var f agentFlags
	cmd := &cobra.Command{
		Use:   "agent [-m TEXT | --message-file FILE]",
		Short: "Send one message and print the answer",
		Long: `Send one message and print the answer. The conversation goes on from the last
message with the same --session-key, whichever model answered that.

Piped or redirected text is added after the message. In a script, a stdin that is
silent for 3 seconds is left out, with a notice; --message-file - waits for it, and
</dev/null keeps pinch from reading it, as a "while read" loop needs.

On a terminal the answer streams; a pipe gets it whole, once a model has finished it.
The messages /new, /reset, /status, /model, /think and /compact are commands.`,
		Example: `  pinch agent -m "What is a monad?"
  pinch agent -m hi --model claude-cli/sonnet --fallback google-gemini-cli
  git diff | pinch agent -m "Review this:" --session-key review
  pinch agent -m "What is wrong here?" --image screenshot.png --json`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf(`unexpected argument %q; give the message as -m "in quotes"`, args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return a.agent(cmd, &f) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&f.turn.Message, "message", "m", "", "the message `text`")
	flags.StringVar(&f.messageFile, "message-file", "", "read the message from a `file`; - waits for stdin, also beside -m")
	flags.StringArrayVar(&f.images, "image", nil, "attach an image `file` (repeatable)")
	f.addTo(cmd)
	flags.BoolVar(&f.dryRun, "dry-run", false, "show what would run, and run nothing")
	return a.jsonFlag(cmd)
}

func (a *app) agent(cmd *cobra.Command, f *agentFlags) error {
	ctx := cmd.Context()
	turn, err := f.build(cmd)
	if err != nil {
		return err
	}
	if turn.Images, err = readImages(ctx, f.images); err != nil {
		return err
	}
	message, err := a.readMessage(ctx, f, cmd.Flags().Changed("message"), cmd.Flags().Changed("message-file"))
	if err != nil {
		return err
	}
	turn.Message = message.text
	if strings.TrimSpace(turn.Message) == "" && len(turn.Images) == 0 {
		if !f.dryRun {
			return usagef("there is no message\nhint: give one with -m TEXT or --message-file FILE, or pipe it in")
		}
		turn.Message = "(the message)"
	}
	if f.dryRun {
		return a.withEngine(func(engine *pinch.Engine) error { return a.dryRun(ctx, engine, turn) })
	}
	err = a.withRunner(f.local, a.engineOptions(), func(r runner) error { return a.runTurn(ctx, r, turn) })
	return errors.Join(err, message.lateText())
}

// readText reads a file that the user named, which may be a pipe, or stdin for "-".
func (a *app) readText(ctx context.Context, path string, limit int64) (string, error) {
	return readInput(ctx, func() (string, error) {
		if path == "-" {
			return textfile.ReadFrom(a.Stdin, "stdin", limit)
		}
		file, err := os.Open(path)
		if err != nil {
			return "", err
		}
		defer file.Close()
		return textfile.ReadFrom(file, path, limit)
	})
}

func readImages(ctx context.Context, paths []string) ([]plugin.Image, error) {
	if len(paths) > pinch.MaxImages {
		return nil, usagef("%d images are too many; the limit is %d a turn", len(paths), pinch.MaxImages)
	}
	var images []plugin.Image
	for _, path := range paths {
		data, err := readInput(ctx, func() ([]byte, error) { return readImage(path) })
		if err != nil {
			return nil, err
		}
		images = append(images, plugin.Image{Data: data})
	}
	return images, nil
}

func readImage(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		if strings.Contains(path, "://") {
			return nil, errors.New("--image takes a file, not a URL; download the image first")
		}
		return nil, err
	}
	defer file.Close()
	var data bytes.Buffer
	if info, err := file.Stat(); err == nil {
		data.Grow(int(min(info.Size(), pinch.MaxImageBytes)) + bytes.MinRead)
	}
	_, err = data.ReadFrom(io.LimitReader(file, pinch.MaxImageBytes+1))
	if data.Len() > pinch.MaxImageBytes {
		return nil, fmt.Errorf("%s is too large: the limit is %d MiB an image", path, pinch.MaxImageBytes>>20)
	}
	return data.Bytes(), err
}

// readInput lets Ctrl-C end a read from a pipe that stays silent. Such a read
// cannot be cancelled, so it is left to end with the process.
func readInput[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return none, ctx.Err()
	case err := <-done:
		if err != nil {
			return none, usageError{err}
		}
		return value, nil
	}
}
