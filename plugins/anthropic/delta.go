package anthropic

import (
	"bytes"
	"encoding/json/jsontext"
)

// A delta is the next piece of one of the model's blocks, or says why its message has ended.
type delta struct {
	Text       string `json:"text"`
	Thinking   string `json:"thinking"`
	JSON       string `json:"partial_json"`
	Signature  string `json:"signature"`
	StopReason string `json:"stop_reason"`
}

func (d *delta) size() int { return len(d.Text) + len(d.Thinking) + len(d.JSON) + len(d.Signature) }

// A deltaFrame reads deltas without decoding their lines, which would be most of the
// work of a turn. The lines of a block differ only in the piece, and in ids at their end
// that pinch does not read. So the frame keeps what is around the piece in one line, and
// looks for the same in the next.
type deltaFrame struct {
	before, after []byte
	delta         delta
	// piece is the field of delta that the block fills, or nil if there is no frame.
	piece    *string
	unquoted []byte
}

// learn takes the frame of a line of the main agent's, which has been decoded to d.
func (f *deltaFrame) learn(line []byte, d *delta) {
	const lastFieldRead = `"parent_tool_use_id":null`
	f.delta, f.piece = delta{}, nil
	var name string
	var piece *string
	switch {
	case d.Text != "":
		name, piece = `"text":`, &f.delta.Text
	case d.Thinking != "":
		name, piece = `"thinking":`, &f.delta.Thinking
	case d.JSON != "":
		name, piece = `"partial_json":`, &f.delta.JSON
	default:
		return
	}
	_, rest, _ := bytes.Cut(line, []byte(name))
	end := bytes.Index(rest, []byte(lastFieldRead))
	if end < 0 {
		return
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(rest[:end]))
	if decoder.SkipValue() != nil {
		return
	}
	f.before = append(f.before[:0], line[:len(line)-len(rest)]...)
	f.after = append(f.after[:0], rest[decoder.InputOffset():end+len(lastFieldRead)]...)
	f.piece = piece
	if again := f.match(line); again == nil || *again != *d {
		f.piece = nil
	}
}

// match returns the delta of a line that fits the frame, or nil. It is good until the next call.
func (f *deltaFrame) match(line []byte) *delta {
	rest, starts := bytes.CutPrefix(line, f.before)
	if f.piece == nil || !starts {
		return nil
	}
	quoted, _, ends := bytes.Cut(rest, f.after)
	if !ends {
		return nil
	}
	var err error
	if f.unquoted, err = jsontext.AppendUnquote(f.unquoted[:0], quoted); err != nil {
		return nil
	}
	*f.piece = string(f.unquoted)
	return &f.delta
}
