package command

import (
	"context"
	"errors"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

func (a *app) dashboardCommand() *cobra.Command {
	var noOpen bool
	cmd := &cobra.Command{
		Use: "dashboard", Short: "Open the gateway's web page", Args: cobra.NoArgs,
		Long: `Open the running gateway's web page: health, sessions, usage, approvals and chat.

It signs you in with a link that works once, for two minutes. The link is opened
with $BROWSER or the desktop's browser, and printed if there is neither.`,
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
	link, err := client.PageLink(ctx)
	if err != nil {
		return err
	}
	if !noOpen {
		if err = a.browse(link); err == nil {
			a.notice("opened " + client.URL + " in your browser; if nothing appears, run pinch dashboard --no-open")
			return nil
		}
		a.notice("cannot open a browser: " + err.Error())
	}
	a.notice("this link signs one browser in, within two minutes")
	return a.println(link)
}

// browserCommand is a command line with %s for the link, as in BROWSER's convention, or "".
func (a *app) browserCommand() string {
	switch preferred, _, _ := strings.Cut(a.getenv("BROWSER"), ":"); {
	case strings.Contains(preferred, "%s"):
		return preferred
	case strings.TrimSpace(preferred) != "":
		return preferred + " %s"
	case runtime.GOOS == "darwin" && a.getenv("SSH_CONNECTION") == "":
		return "open %s"
	case a.getenv("DISPLAY") != "" || a.getenv("WAYLAND_DISPLAY") != "":
		return "xdg-open %s"
	}
	return ""
}

func (a *app) browse(link string) error {
	// An opener fails at once. What runs longer is the browser itself, and outlives us.
	const startTime = 2 * time.Second
	argv := strings.Fields(strings.ReplaceAll(a.browserCommand(), "%s", link))
	if len(argv) == 0 {
		return errors.New("there is no desktop here, and BROWSER is not set")
	}
	cmd := exec.Command(argv[0], argv[1:]...)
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
