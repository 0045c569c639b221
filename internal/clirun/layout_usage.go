package clirun

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"example.com/pinch/plugin"
)

func (l layout) hasUsagePaths() bool { return l.paths.Input != "" || l.paths.Output != "" }

// endsResponse reports whether usageWhen is set and picks the record.
func (l layout) endsResponse(r record) bool {
	return len(l.paths.UsageWhen) > 0 && r.matches(l.paths.UsageWhen)
}

// usage returns the tokens that one record counts.
func (l layout) usage(r record) plugin.Usage {
	if !r.matches(l.paths.UsageWhen) {
		return plugin.Usage{}
	}
	if l.hasUsagePaths() {
		return l.configuredUsage(r)
	}
	for _, path := range l.usual.Usage {
		if usage := l.usageAt(r, path); usage != (plugin.Usage{}) {
			return usage
		}
	}
	return plugin.Usage{}
}

func (l layout) configuredUsage(r record) plugin.Usage {
	usage := plugin.Usage{
		Input:      r.count(l.paths.Input),
		Output:     r.count(l.paths.Output) + r.count(l.paths.Reasoning),
		CacheRead:  r.count(l.paths.CacheRead),
		CacheWrite: r.count(l.paths.CacheWrite),
	}
	if l.paths.InputIncludesCache {
		usage.Input = max(0, usage.Input-usage.CacheRead-usage.CacheWrite)
	}
	return usage
}

// usageAt reads the usage object at a path, or adds up those that a "*" stands for.
func (l layout) usageAt(r record, path string) (total plugin.Usage) {
	parent, rest, hasStar := strings.Cut(path, ".*")
	if !hasStar {
		return l.tokens(r.at(path))
	}
	r.at(parent).ForEach(func(_, member gjson.Result) bool {
		if rest != "" {
			member = record{member}.at(strings.TrimPrefix(rest, "."))
		}
		total = total.Plus(l.tokens(member))
		return true
	})
	return total
}

// tokens reads a usage object by the usual names.
func (l layout) tokens(object gjson.Result) plugin.Usage {
	if !object.IsObject() {
		return plugin.Usage{}
	}
	r, names := record{object}, l.usual.Tokens
	cachedInInput := r.count(names.CacheReadInInput...)
	// A count that is named just "input" leaves the cached tokens out.
	input, found := r.firstCount("input")
	if !found {
		input = max(0, r.count(names.Input...)-cachedInInput)
	}
	return plugin.Usage{
		Input:      input,
		Output:     r.count(names.Output...) + r.count(names.Reasoning...),
		CacheRead:  cmp.Or(r.count(names.CacheRead...), cachedInInput),
		CacheWrite: r.count(names.CacheWrite...),
	}
}

// A usageTally finds a turn's usage in its records.
type usageTally struct {
	// adds says that each record counts one response, and not the turn so far.
	adds   bool
	byType map[string]plugin.Usage
	total  plugin.Usage
}

func (t *usageTally) note(r record, usage plugin.Usage) {
	if usage == (plugin.Usage{}) {
		return
	}
	if !t.adds {
		t.total = usage
		return
	}
	// A CLI may repeat a response's counts in several types of event. So each type
	// has a sum of its own, and a count comes from the last type that had it.
	if t.byType == nil {
		t.byType = map[string]plugin.Usage{}
	}
	eventType := r.firstString("type")
	sum := t.byType[eventType].Plus(usage)
	t.byType[eventType] = sum
	t.total = plugin.Usage{
		Input:      cmp.Or(sum.Input, t.total.Input),
		Output:     cmp.Or(sum.Output, t.total.Output),
		CacheRead:  cmp.Or(sum.CacheRead, t.total.CacheRead),
		CacheWrite: cmp.Or(sum.CacheWrite, t.total.CacheWrite),
	}
}
