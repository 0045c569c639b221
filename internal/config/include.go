package config

import (
	"path/filepath"
	"slices"

	"example.com/pinch/internal/json5"
	"example.com/pinch/internal/textfile"
)

const (
	includeKey      = "$include"
	maxIncludeDepth = 10
	// maxIncludes stops a few files that include each other many times from
	// multiplying without end.
	maxIncludes = 256
)

// resolveIncludes returns a value with each $include replaced by what it
// names. The chain lists the files that led here.
func (l *loader) resolveIncludes(at origin, chain []string) *json5.Value {
	value := at.value
	for i := range value.Array {
		value.Array[i] = l.resolveIncludes(at.item(i), chain)
	}
	var included *json5.Value
	own := value.Object[:0]
	for _, m := range value.Object {
		if m.Key.String != includeKey {
			own = append(own, json5.Member{Key: m.Key, Value: l.resolveIncludes(at.member(m), chain)})
			continue
		}
		names := []*json5.Value{m.Value}
		if m.Value.Kind == json5.Array {
			names = m.Value.Array
		}
		for _, name := range names {
			included = merge(included, l.include(origin{name, at.path}, chain))
		}
	}
	value.Object = own
	switch {
	case included == nil:
		return value
	case len(own) == 0:
		return included
	case included.Kind != json5.Object:
		l.fail(at.errorf("has keys beside $include, so the included file must hold an object"))
	}
	return merge(included, value)
}

// include reads the file that a value names, or fails and returns nil.
func (l *loader) include(at origin, chain []string) *json5.Value {
	path := at.value.String
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(chain[len(chain)-1]), path)
	}
	l.includes++
	switch {
	case at.value.String == "":
		l.fail(at.errorf("$include must be a path or a list of paths"))
	case slices.Contains(chain, path):
		l.fail(at.errorf("$include goes in a circle: %s includes itself", path))
	case len(chain) > maxIncludeDepth:
		l.fail(at.errorf("$include is nested more than %d files deep", maxIncludeDepth))
	case l.includes > maxIncludes:
		l.fail(at.errorf("$include is used for more than %d files", maxIncludes))
	case !isInside(filepath.Dir(l.Path), path):
		l.fail(at.errorf("$include must stay inside %s; move %s there", filepath.Dir(l.Path), at.value.String))
	}
	if l.err != nil {
		return nil
	}
	if !slices.Contains(l.Files, path) {
		l.Files = append(l.Files, path)
	}
	text, err := textfile.Read(path, maxFileBytes)
	if err != nil {
		l.fail(at.errorf("$include: %v", err))
		return nil
	}
	value, err := json5.Parse(path, text)
	if err != nil {
		l.fail(asError(err))
		return nil
	}
	return l.resolveIncludes(origin{value, at.path}, append(slices.Clip(chain), path))
}

// isInside reports whether path lies under dir once links are followed. A path
// that does not exist is judged by its name.
func isInside(dir, path string) bool {
	realDir, dirErr := filepath.EvalSymlinks(dir)
	if realPath, err := filepath.EvalSymlinks(path); err == nil && dirErr == nil {
		dir, path = realDir, realPath
	}
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}

// merge lays over on base as OpenClaw does: objects by key, lists end to end.
// It may change both.
func merge(base, over *json5.Value) *json5.Value {
	if base == nil || over == nil || base.Kind != over.Kind {
		return over
	}
	over.Array = append(base.Array, over.Array...)
	index := make(map[string]int, len(base.Object))
	for i, m := range base.Object {
		index[m.Key.String] = i
	}
	for _, m := range over.Object {
		if i, ok := index[m.Key.String]; ok {
			base.Object[i].Value = merge(base.Object[i].Value, m.Value)
		} else {
			base.Object = append(base.Object, m)
		}
	}
	over.Object = base.Object
	return over
}
