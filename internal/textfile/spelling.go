package textfile

import (
	"io/fs"
	"strings"
)

// Spelling returns the entry that is called name in any letter case, or "".
// The exact spelling wins over others.
func Spelling(entries []fs.DirEntry, name string) string {
	found := ""
	for _, entry := range entries {
		if entry.Name() == name || found == "" && strings.EqualFold(entry.Name(), name) {
			found = entry.Name()
		}
	}
	return found
}
