package mcpclient

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"example.com/pinch/internal/bridge"
	"example.com/pinch/internal/textfile"
	"example.com/pinch/plugin"
)

const (
	// maxServerLength leaves room for the tool's own name.
	maxServerLength = 24
	// maxResultBytes keeps one result from filling a model's window.
	maxResultBytes = 256 << 10
)

// toolName returns "server__tool" in the letters that every vendor accepts,
// ending in a hash if it is too long or is taken.
func toolName(server, tool string, taken map[string]bool) string {
	prefix := bridge.ValidLetters(server)
	if prefix == "" || prefix[0] == '-' || '0' <= prefix[0] && prefix[0] <= '9' {
		prefix = "_" + prefix
	}
	plain := prefix[:min(len(prefix), maxServerLength)] + "__" + bridge.ValidLetters(tool)
	name := plain
	for n := 0; len(name) > bridge.MaxNameLength || taken[name]; n++ {
		suffix := "_" + hash(server + "\x00" + tool + "\x00" + strconv.Itoa(n))[:6]
		name = plain[:min(len(plain), bridge.MaxNameLength-len(suffix))] + suffix
	}
	taken[name] = true
	return name
}

// matchesAny matches toolFilter's patterns, in which only "*" is special and
// matches a slash too.
func matchesAny(patterns []string, name string) bool {
	literal := strings.NewReplacer(`\`, `\\`, "?", `\?`, "[", `\[`, "/", "\x00")
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(literal.Replace(pattern), strings.ReplaceAll(name, "/", "\x00"))
		return matched
	})
}

// fromMCP keeps text and images, and names whatever a model cannot take.
func fromMCP(result *mcp.CallToolResult) ([]plugin.Part, error) {
	var parts []plugin.Part
	for _, content := range result.Content {
		parts = append(parts, fromContent(content))
	}
	if len(parts) == 0 && result.StructuredContent != nil {
		text, err := plugin.EncodeJSON(result.StructuredContent)
		if err != nil {
			return nil, err
		}
		parts = []plugin.Part{{Text: string(text)}}
	}
	room := maxResultBytes
	for i, part := range parts {
		parts[i].Text = clip(part.Text, room)
		room -= len(part.Text)
		if room < 0 {
			parts = parts[:i+1]
			break
		}
	}
	if result.IsError {
		if text := plugin.TextOf(parts); text != "" {
			return nil, errors.New(text)
		}
		return nil, errors.New("the tool failed and gave no reason")
	}
	return parts, nil
}

func fromContent(content mcp.Content) plugin.Part {
	switch content := content.(type) {
	case *mcp.TextContent:
		return plugin.Part{Text: content.Text}
	case *mcp.ImageContent:
		return fromBytes(content.MIMEType, content.Data)
	case *mcp.AudioContent:
		return fromBytes(content.MIMEType, content.Data)
	case *mcp.ResourceLink:
		return plugin.Part{Text: strings.TrimSpace(fmt.Sprintf("Resource %s: %s %s", content.Name, content.URI, content.Description))}
	case *mcp.EmbeddedResource:
		if resource := content.Resource; resource != nil {
			if len(resource.Blob) > 0 {
				return fromBytes(resource.MIMEType, resource.Blob)
			}
			return plugin.Part{Text: resource.Text}
		}
	}
	return plugin.Part{Text: "(content of an unknown kind, left out)"}
}

func fromBytes(mediaType string, data []byte) plugin.Part {
	switch {
	case slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, mediaType):
		return plugin.Part{Image: &plugin.Image{MediaType: mediaType, Data: data}}
	case strings.HasPrefix(mediaType, "text/"):
		text, err := textfile.ReadFrom(bytes.NewReader(data), mediaType, int64(len(data)))
		if err != nil {
			return plugin.Part{Text: fmt.Sprintf("(%d bytes of %s that are not UTF-8, left out)", len(data), mediaType)}
		}
		return plugin.Part{Text: text}
	}
	return plugin.Part{Text: fmt.Sprintf("(%d bytes of %s, left out)", len(data), mediaType)}
}

func clip(text string, room int) string {
	if len(text) <= room {
		return text
	}
	return fmt.Sprintf("%s\n(truncated: a result may hold %d KiB of text)", strings.ToValidUTF8(text[:room], ""), maxResultBytes>>10)
}
