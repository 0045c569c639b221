package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"example.com/pinch/internal/json5"
	"example.com/pinch/internal/textfile"
	"example.com/pinch/plugin"
)

// An Edit sets one value in the config file.
type Edit struct {
	// Keys lead to the value; see [SplitKey].
	Keys []string
	// Value is a [Typed], or anything that encodes as JSON.
	Value any
}

// Typed is a value as a person types it: JSON5, or a string without quotes.
type Typed string

// Set makes all the edits or none, and returns the new configuration. It keeps
// the rest of the file byte for byte, and creates the file if there is none.
// It refuses edits whose result does not load or fails check, which may be nil,
// and those that belong in an included file.
func Set(source Source, check func(*Config) error, edits ...Edit) (*Config, error) {
	l, err := newLoader(source)
	if err != nil {
		return nil, err
	}
	if err := l.misnamed(); err != nil {
		return nil, err
	}
	path := l.Path
	// Replacing a link would cut the file off from the dotfiles that it lives in.
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	// The folder is locked, since the file itself is about to be replaced.
	lock := flock.New(filepath.Dir(path), flock.SetFlag(os.O_RDONLY))
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer lock.Close()

	text, err := readForEdit(path)
	if err != nil {
		return nil, err
	}
	for _, edit := range edits {
		if text, err = l.apply(text, edit); err != nil {
			return nil, err
		}
	}
	cfg, err := Parse([]byte(text), source)
	if err == nil && check != nil {
		err = check(cfg)
	}
	if err != nil {
		return nil, err
	}
	if err := textfile.Replace(path, []byte(text)); err != nil {
		return nil, fmt.Errorf("writing %s: %w", path, err)
	}
	return cfg, nil
}

// readForEdit returns the file's own bytes, byte order mark included.
func readForEdit(path string) (string, error) {
	switch _, err := textfile.Read(path, maxFileBytes); {
	case errors.Is(err, fs.ErrNotExist):
		return "{}\n", nil
	case err != nil:
		return "", asError(err)
	}
	if info, err := os.Stat(path); err == nil && info.Mode()&0o200 == 0 {
		return "", &Error{File: path, Problem: "is read-only; run chmod u+w on it first"}
	}
	data, err := os.ReadFile(path)
	switch text := string(data); {
	case err != nil:
		return "", err
	case !textfile.IsText(text):
		return "", &Error{File: path, Problem: "is not UTF-8; save it as UTF-8, or edit it by hand"}
	case json5.IsBlank(text) && strings.Contains(text, "\r\n"):
		return text + "\r\n{}\r\n", nil
	case json5.IsBlank(text):
		return text + "\n{}\n", nil
	default:
		return text, nil
	}
}

func (l *loader) apply(text string, edit Edit) (string, error) {
	root, err := json5.Parse(l.Path, text)
	if err != nil {
		return "", asError(err)
	}
	at := origin{value: root}.find(edit.Keys...)
	if err := l.checkNotIncluded(root, edit.Keys); err != nil {
		return "", err
	}
	// A model that was written as a string needs its long form to take fallbacks.
	if i := slices.Index(edit.Keys, "model"); i >= 0 && i < len(edit.Keys)-1 {
		if model := lookUp(root, edit.Keys[:i+1]); model != nil && model.Kind == json5.String {
			if text, err = json5.Set(root, edit.Keys[:i+1], "null"); err != nil {
				return "", err
			}
			primary := Edit{append(slices.Clone(edit.Keys[:i+1]), "primary"), model.String}
			if text, err = l.apply(text, primary); err != nil {
				return "", err
			}
			return l.apply(text, edit)
		}
	}
	literal, err := edit.literal()
	if err == nil {
		text, err = json5.Set(root, edit.Keys, literal)
	}
	if err != nil {
		return "", &Error{Key: at.path, Problem: err.Error()}
	}
	return text, nil
}

func (e Edit) literal() (string, error) {
	typed, ok := e.Value.(Typed)
	if !ok {
		encoded, err := plugin.EncodeJSON(e.Value)
		return string(encoded), err
	}
	text := string(typed)
	if err := textfile.Check("the value", text); err != nil {
		return "", err
	}
	value, err := json5.Parse("the value", text)
	wanted := typeAt(e.Keys)
	_, takesString := reflect.New(wanted).Interface().(shorthand)
	switch compound := strings.IndexAny(strings.TrimSpace(text), "{[") == 0; {
	case err == nil && (value.Kind == json5.String || value.Kind == json5.Null):
		return value.Raw(), nil
	case wanted.Kind() == reflect.String, !compound && (takesString || err != nil):
		return json5.Quote(text), nil
	case err != nil:
		return "", err
	}
	return value.Raw(), nil
}

// checkNotIncluded refuses keys whose value comes, even in part, from another file.
func (l *loader) checkNotIncluded(own *json5.Value, keys []string) error {
	// Includes are resolved in place, so they get a tree of their own.
	merged, err := json5.Parse(l.Path, own.File.Text)
	if err != nil {
		return err
	}
	l.includes = 0
	merged = l.resolveIncludes(origin{value: merged}, []string{l.Path})
	if l.err != nil {
		return l.err
	}
	at := origin{value: merged}.find(keys...)
	for _, key := range keys {
		next := merged.Child(key)
		if merged.File.Name != l.Path || own == nil || len(merged.Array) != len(own.Array) {
			break
		}
		if next == nil {
			return nil
		}
		merged, own = next, own.Child(key)
	}
	for part := range (origin{value: merged}).walk {
		if part.value.File.Name != l.Path {
			at.value = part.value
			return at.errorf("belongs in this included file; edit it there")
		}
	}
	return nil
}
