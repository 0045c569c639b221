package transform

import (
	"encoding/json/jsontext"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"example.com/pinch/plugin"
)

func compile(t testing.TB, fromTo ...string) *Rules {
	t.Helper()
	var transforms []plugin.Transform
	for i := 0; i < len(fromTo); i += 2 {
		transforms = append(transforms, plugin.Transform{From: fromTo[i], To: fromTo[i+1]})
	}
	rules, err := Compile(transforms)
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

func TestApply(t *testing.T) {
	for _, c := range []struct{ from, to, text, want string }{
		{"a.b", "$1", "a.b axb a.b", "$1 axb $1"},
		{"/usr/bin", "X", "/usr/bin/x", "X/x"},
		{"/usr/bin/", "X", "/usr/bin/x", "Xx"},
		{"/", "|", "a/b", "a|b"},
		{"//", "|", "a//b", "a|b"},
		{"/a/", "b", "aaa", "baa"},
		{"/red basket/gi", "blue", "Red Basket, red basket", "blue, blue"},
		{`/(\w+)@(?<host>\w+)/g`, "$<host>:$1:$2:$&", "me@home", "home:me:home:me@home"},
		{"/(a)/g", "$$ $0 $01 $2 $02 $10 $_ $+ ${1} $", "a", "$ $0 a $2 $02 a0 $_ $+ ${1} $"},
		{"/b/", "$'$`", "abc", "acac"},
		{`/(?<=é)\d(?!x)/g`, "#", "é1 é2x ٣", "é# é2x ٣"},
		{"/^a$/gm", "b", "a\r\na\n", "b\r\nb\n"},
		{"/a$/g", "b", "a\n", "a\n"},
		{"/<t>.*?</t>/gs", "", "<t>a\nb</t>c", "c"},
		{"/x*/g", "-", "ab", "-a-b-"},
		{`/\p{Emoji_Presentation}/gu`, "", "a😀b", "ab"},
		{`/<(.|\n)*>/g`, "", "<" + strings.Repeat("a\n", 50_000) + ">b", "b"},
	} {
		if got, err := compile(t, c.from, c.to).Apply(c.text); got != c.want || err != nil {
			t.Errorf("%s to %q: got %.80q, %v; want %q", c.from, c.to, got, err, c.want)
		}
	}
}

func TestCompileNamesTheFault(t *testing.T) {
	for bad, want := range map[plugin.Transform]string{
		{From: ""}:                      `empty "from"`,
		{From: "/(a/g"}:                 "/(a/g",
		{From: "/a/y"}:                  "flag y",
		{From: "/(a)/", To: "$<other>"}: "$<other>",
	} {
		if _, err := Compile([]plugin.Transform{bad}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", bad, err, want)
		}
	}
}

func TestNoRulesCostNothing(t *testing.T) {
	rules, value := compile(t), jsontext.Value(`{"a": "b"}`)
	allocations := testing.AllocsPerRun(10, func() {
		stream := rules.Stream()
		whole, _ := rules.Apply("a")
		piece, _ := stream.Write("b")
		rest, _ := stream.Flush()
		same, _ := rules.ApplyJSON(value)
		if whole != "a" || piece != "b" || rest != "" || len(same) != len(value) {
			t.Errorf("got %q, %q, %q, %s", whole, piece, rest, same)
		}
	})
	if rules != nil || allocations != 0 {
		t.Errorf("rules %v, %v allocations", rules, allocations)
	}
}

func TestApplyJSONRewritesOnlyStringValues(t *testing.T) {
	rules := compile(t, "red", `"blue"`, "1", "2")
	got, err := rules.ApplyJSON(jsontext.Value(`{"red":"r\u0065d","n":12345678901234567890.10,"l":["red",{"red":["a red"]},"red",null]}`))
	want := `{"red":"\"blue\"","n":12345678901234567890.10,"l":["\"blue\"",{"red":["a \"blue\""]},"\"blue\"",null]}`
	if string(got) != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
	if got, err := rules.ApplyJSON(jsontext.Value(`{"a":`)); err == nil {
		t.Errorf("cut JSON gave %s", got)
	}
}

func TestRunawayPatternFailsWithoutQuotingTheText(t *testing.T) {
	rules := compile(t, `/^(\w+\s?)*$/g`, "")
	rules.rules[0].(*pattern).re.MatchTimeout = time.Millisecond
	_, err := rules.Apply("private" + strings.Repeat("a", 80) + "!")
	if err == nil || strings.Contains(err.Error(), "private") {
		t.Errorf("got %v", err)
	}
}

func TestStreamHoldsBackNoMoreThanItMust(t *testing.T) {
	for from, want := range map[string]string{
		"red basket":  "a red\nb ",
		"zebra":       "a red\nb red",
		"/red/g":      "a X\n",
		`/\br.d$/gm`:  "a X\n",
		`/r[^\n]+/g`:  "a X\n",
		"/red/":       "",
		`/red\s/g`:    "",
		"/^a/g":       "",
		"/r[^x]/g":    "",
		`/d(?=\nb)/g`: "",
	} {
		if got, err := compile(t, from, "X").Stream().Write("a red\nb red"); got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", from, got, err, want)
		}
	}
}

func checkStream(t *testing.T, transforms []plugin.Transform, text string, random *rand.Rand) {
	t.Helper()
	rules, err := Compile(transforms)
	if err != nil {
		return
	}
	want, err := rules.Apply(text)
	if err != nil {
		return
	}
	stream, got := rules.Stream(), ""
	for rest := text; rest != ""; {
		size := random.IntN(min(len(rest), 5) + 1)
		ready, err := stream.Write(rest[:size])
		if err != nil {
			t.Fatal(err)
		}
		got, rest = got+ready, rest[size:]
	}
	if last, err := stream.Flush(); got+last != want || err != nil {
		t.Fatalf("%q on %q: streamed %q, %v; whole %q", transforms, text, got+last, err, want)
	}
}

func TestStreamEqualsApply(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	join := func(most int, pieces ...string) (text string) {
		for range 1 + random.IntN(most) {
			text += pieces[random.IntN(len(pieces))]
		}
		return text
	}
	letters := []string{"a", "a", "b", "é", " ", "\n", "\r\n"}
	for range 20_000 {
		var transforms []plugin.Transform
		for range 1 + random.IntN(3) {
			from := join(3, letters...)
			if random.IntN(3) > 0 {
				from = "/" + join(4, "a", "b", "é", ".", "a*", ".*", "b+?", `\s`, `\S`, `\n`, `\W`, "[^a]", "[^]", `[^\n]`, `[\0-z]`, "^", "$", "|",
					`\b`, `\B`, "(a|)", `\1`, "(?=a)", `(?!\s)`, "(?<!b)", "(?<=^a)", "(?!$)") + "/" + join(1, "g", "g", "gm", "gm", "gs", "")
			}
			transforms = append(transforms, plugin.Transform{From: from, To: join(2, "", "a", "b", "X", "\n", "$&", "$1", "$`")})
		}
		checkStream(t, transforms, join(10, append(letters, "")...), random)
	}
}

func FuzzStream(f *testing.F) {
	f.Add("/(?<n>a+)$/gm", "$<n>$0", "baa\na\n")
	f.Add("aab", "\n", "aaabaa")
	f.Fuzz(func(t *testing.T, from, to, text string) {
		checkStream(t, []plugin.Transform{{From: from, To: to}}, strings.ToValidUTF8(text, "?"), rand.New(rand.NewPCG(3, 4)))
	})
}

func BenchmarkStream(b *testing.B) {
	rules := compile(b, "red basket", "blue", `/ticket (\d+)/g`, "#$1")
	for b.Loop() {
		stream := rules.Stream()
		for range 1000 {
			for _, delta := range []string{"a red", " basket and tic", "ket 12\n"} {
				if _, err := stream.Write(delta); err != nil {
					b.Fatal(err)
				}
			}
		}
	}
}
