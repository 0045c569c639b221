package command

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/pinch"
	"example.com/pinch/internal/gatewayapi"
	"example.com/pinch/internal/textfile"
)

const chatHelp = `/new [MODEL]     start afresh; the old transcript is kept
/model [MODEL]   show the models, or pin one; "default" undoes that
/think [LEVEL]   show or set how hard the model thinks
/compact [NOTE]  summarise the older turns
/status          show the session, its models and its tokens
/exit            leave, as Ctrl-D does; Ctrl-C only stops a turn
`

// A chat is a conversation at the command line.
type chat struct {
	*app
	engine *pinch.Engine
	// turn holds what the flags said.
	turn pinch.Turn
	// standing are the notices that every turn would repeat.
	standing []string
}

func (a *app) chatCommand() *cobra.Command {
	var f turnFlags
	cmd := &cobra.Command{
		Use: "chat", Short: "Hold a conversation in the terminal",
		Long: `Hold a conversation in the terminal. It goes on from the session's last turn, and
the CLI stays running between turns. Up and Down recall earlier lines, and a paste
of several lines is one message. From a pipe, each line is a message, and the first
failure ends the chat.

` + indent("  ", chatHelp),
		Example: "  pinch chat\n  pinch chat --session-key review --model claude-cli/opus --fallback codex-cli",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			turn, err := f.build(cmd)
			if err != nil {
				return err
			}
			a.keepAlive = true
			return a.withEngine(func(engine *pinch.Engine) error {
				if err := gatewayapi.CheckInputs(cmd.Context(), engine.Config()); err != nil {
					return err
				}
				return (&chat{app: a, engine: engine, turn: turn}).run(cmd.Context())
			})
		},
	}
	cmd.Flags().SortFlags = false
	f.addTo(cmd)
	// A chat always runs in this process.
	cmd.Flag("local").Hidden = true
	return cmd
}

func (c *chat) run(ctx context.Context) error {
	// A wrong flag should show now, not after the first message has been typed.
	trial := c.turn
	trial.Message = "(the message)"
	plan, err := c.engine.Plan(ctx, trial)
	if err != nil {
		return err
	}
	c.engine.WarmFor(c.turn)
	c.standing = plan.Notices
	for _, notice := range c.standing {
		c.notice(notice)
	}
	read, attended := c.lineReader(), isTerminal(c.Stdin)
	if attended {
		c.greet(plan)
	}
	if attended && c.animated {
		editor := newEditor(c.Stdin.(*os.File), c.Stderr, &recall{engine: c.engine, agent: plan.Agent, key: plan.SessionKey})
		defer editor.close()
		// A second Ctrl-C may come between the end of a turn and the next prompt.
		restoreInterrupt := divertInterrupt(ctx, func() {})
		defer restoreInterrupt()
		read = editor.readMessage
	}
	for {
		message, err := read(ctx)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		switch strings.ToLower(strings.TrimSpace(message)) {
		case "":
		case "/exit", "/quit":
			return nil
		case "/help":
			err = c.print(chatHelp)
		default:
			if attended {
				err = c.sendAttended(ctx, message)
			} else {
				err = c.send(ctx, message)
			}
		}
		if err != nil {
			return err
		}
	}
}

func (c *chat) greet(plan *pinch.Plan) {
	var chain []string
	for _, step := range plan.Steps {
		chain = append(chain, step.Ref)
	}
	session := "new session " + plan.SessionKey
	if t, err := c.engine.Transcript(plan.Agent, plan.SessionKey, 1); err == nil && t.Messages > 0 {
		session = fmt.Sprintf("session %s, after %s", plan.SessionKey, plural(t.Messages, "message"))
	}
	c.notice(fmt.Sprintf("%s, with %s\n/help lists the commands, and Ctrl-D leaves", session, strings.Join(chain, ", then ")))
}

// lineReader reads messages where lines cannot be edited.
func (c *chat) lineReader() func(context.Context) (string, error) {
	// Linux cuts a line that is typed at such a terminal to this length.
	const cutLineBytes = 4095
	lines := bufio.NewScanner(textfile.NewReader(c.Stdin))
	lines.Buffer(nil, pinch.MaxMessageBytes)
	attended, number := isTerminal(c.Stdin), 0
	return func(ctx context.Context) (string, error) {
		return readInput(ctx, func() (string, error) {
			if attended {
				c.writeStderr(promptText)
			}
			if lines.Scan() {
				number++
				switch line := lines.Text(); {
				case !attended:
					return line, textfile.Check(fmt.Sprintf("line %d of stdin", number), line)
				case len(line) >= cutLineBytes:
					c.failed("the terminal has cut this line, so it was not sent\nhint: use pinch agent --message-file")
					return "", nil
				default:
					return line, nil
				}
			}
			if errors.Is(lines.Err(), bufio.ErrTooLong) {
				return "", fmt.Errorf("a line is over the limit of %d MiB; send less at a time", pinch.MaxMessageBytes>>20)
			}
			return "", cmp.Or(lines.Err(), io.EOF)
		})
	}
}

// sendAttended lets Ctrl-C and a failure end the turn, and not the chat.
func (c *chat) sendAttended(ctx context.Context, message string) error {
	turnCtx, stop := context.WithCancel(ctx)
	defer stop()
	defer divertInterrupt(ctx, func() {
		c.progress("stopping")
		stop()
	})()
	err := c.send(turnCtx, message)
	switch _, closed := c.stdoutState(); {
	case ctx.Err() != nil || closed:
		return cmp.Or(ctx.Err(), err)
	case err != nil && turnCtx.Err() != nil:
		c.notice("stopped")
	case err != nil:
		c.failed(err.Error())
	}
	c.writeStderr("\n")
	return nil
}

func (c *chat) send(ctx context.Context, message string) error {
	if err := textfile.Check("the message", message); err != nil {
		return usageError{err}
	}
	turn := c.turn
	turn.Message = message
	return c.runTurn(ctx, c, turn)
}

// Run is the engine's, with what carries over from turn to turn.
func (c *chat) Run(ctx context.Context, turn pinch.Turn) (*pinch.Result, error) {
	show := turn.OnEvent
	turn.OnEvent = func(event pinch.Event) {
		if event.Kind != pinch.Notice || !slices.Contains(c.standing, event.Text) {
			show(event)
		}
	}
	result, err := c.engine.Run(ctx, turn)
	// A chat command takes the place of a flag, which would otherwise outrank it.
	if words := strings.Fields(turn.Message); err == nil && len(words) > 1 && words[1] != "status" {
		switch result.Ref() {
		case "pinch/model", "pinch/new":
			c.turn.Model, c.turn.Fallbacks = "", nil
		case "pinch/think":
			c.turn.Thinking = ""
		}
	}
	return result, err
}
