package session

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/pinch/internal/request"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

var (
	steps     = flag.Int("steps", 150, "how many requests each client of the size test makes")
	stepBytes = flag.Int("step-bytes", 6000, "about how much new text each of them brings")
)

// A loop is a client in a tool loop, which counts the text that it has seen.
type loop struct {
	step        int
	kept        []plugin.Message
	uniqueBytes int
}

func (l *loop) text(size int) string {
	text := fmt.Sprintf("text from byte %d: %s.", l.uniqueBytes, strings.Repeat("x", size))
	l.uniqueBytes += len(text)
	return text
}

// result answers the call with which the history ends.
func (l *loop) result() plugin.Message {
	call := l.kept[len(l.kept)-1].Parts[1].Call
	// The sizes vary, so that no lucky one fills the store's pages.
	size := *stepBytes * (30 + l.step*37%101) / 100
	return plugin.Message{Role: plugin.User, Parts: []plugin.Part{{Result: &plugin.ToolResult{CallID: call.ID, Parts: []plugin.Part{{Text: l.text(size)}}}}}}
}

func (l *loop) reply() plugin.Message {
	call := &plugin.ToolCall{ID: fmt.Sprintf("toolu_%024d", l.step), Name: "read", Args: []byte(`{}`)}
	return plugin.Message{Role: plugin.Assistant, Parts: []plugin.Part{{Text: l.text(*stepBytes / 6)}, {Call: call}}}
}

func window(size int) func(*loop, *request.Request) {
	return func(_ *loop, req *request.Request) { req.Messages = req.Messages[max(0, len(req.Messages)-size-1):] }
}

func addNote(req *request.Request, note string) {
	input := &req.Messages[len(req.Messages)-1]
	input.Parts = append(slices.Clone(input.Parts), plugin.Part{Text: note})
}

// rewriteParts replaces the calls and results of all but a request's newest messages.
func rewriteParts(req *request.Request, spared int, rewrite func(plugin.Part) plugin.Part) {
	for i := range len(req.Messages) - spared {
		parts := slices.Clone(req.Messages[i].Parts)
		for j := range parts {
			parts[j] = rewrite(parts[j])
		}
		req.Messages[i].Parts = parts
	}
}

// clients turn the history that a loop has kept into its request.
var clients = map[string]func(*loop, *request.Request){
	"a clock in the system prompt": func(l *loop, req *request.Request) { req.System = []plugin.Part{{Text: fmt.Sprint("It is ", l.step)}} },
	"a window of 10":               window(10),
	"a window of 200":              window(200),
	"masked results": func(_ *loop, req *request.Request) {
		rewriteParts(req, 3, func(part plugin.Part) plugin.Part {
			if part.Result != nil {
				part.Result = &plugin.ToolResult{CallID: part.Result.CallID, Parts: []plugin.Part{{Text: "(cleared)"}}}
			}
			return part
		})
	},
	"a reminder": func(_ *loop, req *request.Request) {
		addNote(req, "<reminder>Keep your list of tasks current.</reminder>")
	},
	"a last message that is never kept, and rewritten ids": func(l *loop, req *request.Request) {
		addNote(req, fmt.Sprint("The runtime's context at step ", l.step))
		rewriteParts(req, 0, func(part plugin.Part) plugin.Part {
			if part.Call != nil {
				part.Call = &plugin.ToolCall{ID: strings.ReplaceAll(part.Call.ID, "_", ""), Name: part.Call.Name, Args: part.Call.Args}
			} else if part.Result != nil {
				part.Result = &plugin.ToolResult{CallID: strings.ReplaceAll(part.Result.CallID, "_", ""), Parts: part.Result.Parts}
			}
			return part
		})
	},
	"regenerates and edits": nil,
}

func TestTheStoreGrowsWithWhatIsNew(t *testing.T) {
	t.Parallel()
	for name, shape := range clients {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, l := newWorld(t), &loop{}
			var lastTenth time.Duration
			for ; l.step < *steps; l.step++ {
				switch redoes := shape == nil && l.step > 1; {
				case l.step == 0:
					l.kept = append(l.kept, user("start"))
				case redoes && l.step%3 == 1:
					l.kept = l.kept[:len(l.kept)-1]
				case redoes && l.step%3 == 2:
					l.kept = l.kept[:len(l.kept)-2]
					fallthrough
				default:
					l.kept = append(l.kept, l.result())
				}
				req := &request.Request{Messages: slices.Clone(l.kept)}
				if shape != nil {
					shape(l, req)
				}
				l.kept = append(l.kept, l.reply())
				start := time.Now()
				w.finish(w.open(req), l.kept[len(l.kept)-1])
				if l.step >= *steps*9/10 {
					lastTenth += time.Since(start)
				}
			}

			sessions, err := w.List(store.Filter{})
			w.must(err)
			w.must(w.Store.Close())
			file, err := os.Stat(w.path)
			w.must(err)
			ratio := float64(file.Size()) / float64(l.uniqueBytes)
			t.Logf("%d bytes for %d of text, %.2fx; a late step took %v", file.Size(), l.uniqueBytes, ratio, lastTenth*10/time.Duration(*steps))
			if len(sessions) != 1 || ratio > 3 {
				t.Errorf("%d conversations take %.2f times their text", len(sessions), ratio)
			}
		})
	}
}
