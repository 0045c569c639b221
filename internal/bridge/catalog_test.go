package bridge

import (
	"encoding/json/jsontext"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/pinch/plugin"
)

func noPrefix(string) string { return "" }

func FuzzEveryToolHasItsOwnSafeName(f *testing.F) {
	long := strings.Repeat("long", 20)
	for _, pair := range [][2]string{{"a.b", "a b"}, {"a-b", "a_b"}, {"天気", "時間"}, {"same", "same"}, {long + "a" + long, long + "b" + long}, {"", "\x00"}} {
		f.Add(pair[0], pair[1])
	}
	safe := regexp.MustCompile(`^[\w-]{1,49}$`)
	f.Fuzz(func(t *testing.T, first, second string) {
		catalog := NewCatalog([]plugin.ToolSpec{{Name: first, Description: "One."}, {Name: second, Description: "Two."}}, noPrefix)
		specs := catalog.Specs()
		for i, name := range []string{first, second} {
			if alias := specs[i].Name; !safe.MatchString(alias) || catalog.FromBridge(plugin.ToolCall{Name: alias}).Name != name {
				t.Errorf("%q is listed as %q", name, alias)
			}
		}
		if strings.ReplaceAll(specs[0].Name, "-", "_") == strings.ReplaceAll(specs[1].Name, "-", "_") {
			t.Errorf("%q clashes with %q", specs[0].Name, specs[1].Name)
		}
		if alias := catalog.Alias(first); alias != specs[0].Name || safe.MatchString(first) && alias != first {
			t.Errorf("%q has the alias %q", first, alias)
		}
	})
}

func TestOddArgumentsAreRenamedBothWays(t *testing.T) {
	schema := jsontext.Value(`{"properties":{"$filter":{},"a.b":{},"wait_for_previous":{}},"required":["$filter"]}`)
	catalog := NewCatalog([]plugin.ToolSpec{{Name: "list", Schema: schema}}, noPrefix)
	own := plugin.ToolCall{Name: "list", Args: jsontext.Value(`{"$filter":{"$filter":1},"a.b":2,"wait_for_previous":true}`)}
	call, listed := catalog.ToBridge(own), objectOf(catalog.Specs()[0].Schema)
	names := objectOf(call.Args).names
	if !slices.Equal(names, objectOf(listed.get("properties")).names) || !slices.Equal(names[:1], stringsOf(listed.get("required"))) {
		t.Errorf("%s does not fit %s", call.Args, listed.encode())
	}
	if !strings.HasPrefix(names[0], "_filter_") || names[1] != "a.b" || names[2] == reservedArgument {
		t.Errorf("the arguments are named %q", names)
	}
	call.Args = append([]byte(`{"wait_for_previous":false,`), call.Args[1:]...)
	if got := catalog.FromBridge(call); string(got.Args) != string(own.Args) {
		t.Errorf("got %s, want %s", got.Args, own.Args)
	}
}
