// Package plugins lists the plugins that pinch ships with.
package plugins

import (
	"example.com/pinch/plugin"
	"example.com/pinch/plugins/acp"
	"example.com/pinch/plugins/anthropic"
	"example.com/pinch/plugins/echo"
	"example.com/pinch/plugins/google"
	"example.com/pinch/plugins/openai"
)

// Standard returns the bundled plugins. A custom build appends its own.
func Standard() []plugin.Plugin {
	return []plugin.Plugin{anthropic.Plugin, google.Plugin, openai.Plugin, acp.PluginWith(google.ACPQuirks()), echo.Plugin}
}
