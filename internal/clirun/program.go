package clirun

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"syscall"

	"example.com/pinch/internal/proc"
	"example.com/pinch/plugin"
)

// Label lets any pinch end this process with [proc.Supervisor.EndLabelled].
func (p *Process) Label(label string) error { return p.child.process.Label(label) }

// A Program is a backend's installed CLI, for work outside any turn.
type Program struct {
	Supervisor *proc.Supervisor
	Backend    *Backend
	Path       string
	Env        plugin.Env
	StateDir   string
}

// ForPlugin returns the program as a plugin's hooks see it.
func (p Program) ForPlugin() plugin.Program {
	return plugin.Program{Config: p.Backend.Config, Env: maps.Clone(p.Env), StateDir: p.StateDir, Talk: p.talk}
}

// Run runs the program to its end, for a question such as its version.
func (p Program) Run(ctx context.Context, args ...string) (stdout string, exit plugin.Exit, err error) {
	err = p.withChild(ctx, args, p.Env, func(c *child) error {
		c.process.CloseStdin()
		printed, _ := io.ReadAll(io.LimitReader(c.process, stderrTail))
		stdout, exit = string(printed), c.Wait()
		return nil
	})
	return stdout, exit, err
}

func (p Program) talk(ctx context.Context, args []string, env plugin.Env, converse func(plugin.Child) error) error {
	return p.withChild(ctx, args, env, func(c *child) error {
		c.reader = bufio.NewReaderSize(c, readBuffer)
		err := converse(c)
		if errors.Is(err, io.EOF) || errors.Is(err, syscall.EPIPE) || errors.Is(err, os.ErrClosed) {
			c.process.CloseStdin()
			return c.Wait().Failure()
		}
		return err
	})
}

// withChild runs the program in a scratch folder for as long as use takes.
func (p Program) withChild(ctx context.Context, args []string, env plugin.Env, use func(*child) error) error {
	scratch, err := p.Supervisor.NewScratch()
	if err != nil {
		return err
	}
	c := &child{backend: p.Backend}
	c.process, err = proc.Start(proc.Spec{
		Path: p.Path, Args: args, Env: withProgramDir(maps.Clone(env), p.Path).List(), Dir: scratch, Scratch: scratch,
		ReadStderr: func(r io.Reader) { c.readStderr(r, func(string) {}) },
	})
	if err != nil {
		return errors.Join(err, os.RemoveAll(scratch))
	}
	defer c.process.Close()
	defer context.AfterFunc(ctx, c.process.Terminate)()
	err = use(c)
	return cmp.Or(context.Cause(ctx), err)
}
