package plugin

import "example.com/pinch/internal/textfile"

// ReadText returns a text file that a person may have edited, such as a CLI's
// settings, without its byte order mark. It refuses one that is not a regular
// file, is not UTF-8, or has more than limit bytes.
func ReadText(path string, limit int64) (string, error) { return textfile.Read(path, limit) }
