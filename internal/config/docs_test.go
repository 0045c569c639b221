package config_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"example.com/pinch/internal/config"
)

func TestManualHasEveryKeyAndItsExamplesLoad(t *testing.T) {
	manual, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	var check func(*jsonschema.Schema)
	check = func(schema *jsonschema.Schema) {
		if schema == nil {
			return
		}
		for key, property := range schema.Properties {
			if !regexp.MustCompile("[`. ]" + regexp.QuoteMeta(key) + "[`.,: []").Match(manual) {
				t.Errorf("the manual lacks the key %s", key)
			}
			if key != "cliBackends" {
				check(property)
			}
		}
		check(schema.Items)
		check(schema.AdditionalProperties)
	}
	check(config.Schema())

	for _, rest := range strings.Split(string(manual), "```json5\n")[1:] {
		example, _, _ := strings.Cut(rest, "```")
		if cfg := parse(t, t.TempDir(), example); len(cfg.Ignored)+len(cfg.Warnings()) > 0 {
			t.Errorf("%s: ignored %q, warnings %q", example, cfg.Ignored, cfg.Warnings())
		}
	}
}
