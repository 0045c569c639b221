package command

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"example.com/pinch/internal/gatewayapi"
	"example.com/pinch/internal/proc"
)

func (a *app) dashboardCommand() *cobra.Command {
	var noOpen bool
	cmd := &cobra.Command{
		Use: "dashboard", Short: "Open the gateway's web page", Args: cobra.NoArgs,
		Long: `Open the running gateway's web page: health, sessions, usage, approvals and chat.

It signs you in with a link that works once, for two minutes. $BROWSER or the
desktop's browser gets it in a private file. With neither, the link is printed.`,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.dashboard(cmd.Context(), noOpen) },
	}
	cmd.Flags().BoolVar(&noOpen, "no-open", false, "print the link and open no browser")
	return cmd
}

func (a *app) dashboard(ctx context.Context, noOpen bool) error {
	client, _, err := a.runningGateway(ctx)
	if err != nil {
		return err
	}
	if !noOpen {
		err := a.openPage(ctx, client)
		if err == nil {
			a.notice("opened " + client.URL + " in your browser; if the page does not appear, run pinch dashboard --no-open")
			return nil
		}
		a.notice("cannot open a browser: " + err.Error())
	}
	link, err := client.PageLink(ctx)
	if err != nil {
		return err
	}
	a.notice("this link signs one browser in, within two minutes")
	return a.println(link)
}

// openPage gives the browser a private file and not the link, since every user
// of the machine can read a program's arguments.
func (a *app) openPage(ctx context.Context, client *gatewayapi.Client) error {
	argv := a.browserCommand()
	if len(argv) == 0 {
		return errors.New("there is no desktop here, and BROWSER is not set")
	}
	program, _, err := proc.Find(argv[0], a.getenv("PATH"))
	if err != nil {
		return err
	}
	path, err := client.PageFile(ctx)
	if err != nil {
		return err
	}
	address, err := a.fileAddress(ctx, program, path)
	if err != nil {
		return err
	}
	args := argv[1:]
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "%s", address)
	}
	return a.startBrowser(program, args)
}

// browserCommand is a command line with %s for the address, as in BROWSER's convention, or nil.
func (a *app) browserCommand() []string {
	preferred, _, _ := strings.Cut(a.getenv("BROWSER"), ":")
	// A program's path may hold spaces, as those under Program Files do.
	_, _, notProgram := proc.Find(preferred, a.getenv("PATH"))
	switch {
	case strings.Contains(preferred, "%s"):
		return strings.Fields(preferred)
	case preferred != "" && notProgram == nil:
		return []string{preferred, "%s"}
	case strings.TrimSpace(preferred) != "":
		return append(strings.Fields(preferred), "%s")
	case runtime.GOOS == "darwin" && a.getenv("SSH_CONNECTION") == "":
		return []string{"open", "%s"}
	case a.getenv("DISPLAY") != "" || a.getenv("WAYLAND_DISPLAY") != "":
		return []string{"xdg-open", "%s"}
	}
	return nil
}

// fileAddress names a file as a browser can open it. Under WSL, a Windows
// program needs the path by which Windows knows the file.
func (a *app) fileAddress(ctx context.Context, browser, path string) (string, error) {
	browser, err := filepath.EvalSymlinks(browser)
	if err != nil {
		return "", err
	}
	if !strings.EqualFold(filepath.Ext(browser), ".exe") {
		return (&url.URL{Scheme: "file", Path: path}).String(), nil
	}
	wslpath, _, err := proc.Find("wslpath", a.getenv("PATH"))
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, wslpath, "-w", path)
	cmd.Env = a.Environ
	windowsPath, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("wslpath: %w", err)
	}
	return strings.TrimSpace(string(windowsPath)), nil
}

func (a *app) startBrowser(program string, args []string) error {
	// An opener fails at once. What runs longer is the browser itself, and outlives us.
	const startTime = 2 * time.Second
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.SysProcAttr = a.Environ, &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	select {
	case err := <-ended:
		return err
	case <-time.After(startTime):
		return nil
	}
}
