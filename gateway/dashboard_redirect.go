package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"html"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"example.com/pinch/internal/config"
)

// Every user of a machine can read a browser's arguments, so a sign-in link is
// never one. The browser is given a private file that leads on to the link.
const (
	redirectPattern = "pinch-sign-in-*.html"
	redirectPage    = `<!doctype html>
<meta charset="utf-8">
<meta http-equiv="refresh" content="0; url=%[1]s">
<title>pinch</title>
<a href="%[1]s">Open pinch</a>
`
)

// redirectDir is the home folder itself, because a browser that is a snap can
// read neither hidden folders nor /tmp.
func redirectDir(cfg *config.Config) string { return cmp.Or(cfg.Env["HOME"], cfg.StateDir) }

// writeRedirectFile makes a file that only its owner can read.
func writeRedirectFile(dir, link string) (path string, err error) {
	file, err := os.CreateTemp(dir, redirectPattern)
	if err != nil {
		return "", err
	}
	_, err = fmt.Fprintf(file, redirectPage, html.EscapeString(link))
	if err := errors.Join(err, file.Close()); err != nil {
		removeRedirectFile(file.Name())
		return "", err
	}
	return file.Name(), nil
}

// removeRedirectFile may fail, since a file whose code has ended is only clutter.
func removeRedirectFile(path string) {
	if path != "" {
		_ = os.Remove(path)
	}
}

// sweepRedirectFiles removes what a killed gateway left. A newer file may be in
// use by the gateway of another state folder.
func sweepRedirectFiles(dir string) {
	names, _ := fs.Glob(os.DirFS(dir), redirectPattern)
	for _, name := range names {
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) > codeTime {
			removeRedirectFile(path)
		}
	}
}
