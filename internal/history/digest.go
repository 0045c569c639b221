package history

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash"
	"strings"

	"example.com/pinch/plugin"
)

// Hash returns a digest of the values, in which their boundaries count.
func Hash(values ...string) string {
	h := sha256.New()
	for _, value := range values {
		writeField(h, 's', value)
	}
	return sum(h)
}

// Digest identifies a message by what a client that resends it would keep. So
// it leaves out reasoning, cache markers and the white space around text.
func Digest(message plugin.Message) string { return ExtendDigest("", message) }

// ExtendDigest identifies a conversation from the digest of its start and its next message.
func ExtendDigest(before string, message plugin.Message) string {
	h := sha256.New()
	writeField(h, 'b', before)
	writeField(h, 'm', string(message.Role))
	if message.Role == plugin.Assistant {
		writeParts(h, withTextJoined(message.Parts))
	} else {
		writeParts(h, message.Parts)
	}
	return sum(h)
}

// withTextJoined undoes the blocks into which a client API splits an answer's text,
// around reasoning and calls.
func withTextJoined(parts []plugin.Part) []plugin.Part {
	var texts []string
	joined := []plugin.Part{{}}
	for _, part := range parts {
		if part.IsText() {
			texts = append(texts, part.Text)
		} else {
			joined = append(joined, part)
		}
	}
	joined[0].Text = strings.Join(texts, "")
	return joined
}

func writeParts(h hash.Hash, parts []plugin.Part) {
	for _, part := range parts {
		switch {
		case part.Image != nil:
			writeHeader(h, 'i', len(part.Image.Data))
			h.Write(part.Image.Data)
		case part.Call != nil:
			writeField(h, 'c', part.Call.ID)
			writeField(h, 'n', part.Call.Name)
			writeField(h, 'a', CanonicalArgs(part.Call))
		case part.Result != nil:
			writeField(h, 'r', part.Result.CallID)
			writeParts(h, part.Result.Parts)
			writeHeader(h, 'e', 0)
		case part.IsText():
			if text := strings.TrimSpace(part.Text); text != "" {
				writeField(h, 't', text)
			}
		}
	}
}

func writeHeader(h hash.Hash, kind byte, size int) {
	h.Write(binary.AppendUvarint([]byte{kind}, uint64(size)))
}

func writeField(h hash.Hash, kind byte, value string) {
	writeHeader(h, kind, len(value))
	// In steps, as a hash takes only bytes and a copy of a long text is as long.
	step := make([]byte, min(len(value), 512))
	for value != "" {
		n := copy(step, value)
		h.Write(step[:n])
		value = value[n:]
	}
}

func sum(h hash.Hash) string { return hex.EncodeToString(h.Sum(nil)[:16]) }

// CanonicalArgs returns a call's arguments in a form that is equal for equal values.
func CanonicalArgs(call *plugin.ToolCall) string {
	if len(call.Args) == 0 {
		return "{}"
	}
	args := call.Args.Clone()
	if args.Canonicalize() != nil {
		return string(call.Args)
	}
	return string(args)
}
