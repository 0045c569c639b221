// Package lookpath finds programs on a given PATH, where os/exec knows only
// the process's own.
package lookpath

import (
	"os"
	"path/filepath"
)

// Find returns the first executable file called name in the absolute folders
// of searchPath, or "".
func Find(name, searchPath string) string {
	for _, dir := range filepath.SplitList(searchPath) {
		if !filepath.IsAbs(dir) {
			continue
		}
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path
		}
	}
	return ""
}
