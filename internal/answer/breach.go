package answer

import (
	"fmt"
	"strings"

	"example.com/pinch/plugin"
)

// A Breach is an answer that breaks a [Contract]. As an error it is a [*plugin.Failure]
// that quotes nothing of the answer, which must stay out of logs.
type Breach struct {
	what string
	// detail is the parser's or the validator's error, or nil. It may quote the answer.
	detail error
	text   string
	calls  []plugin.ToolCall
}

func (b *Breach) Error() string { return b.what }

func (b *Breach) Unwrap() error {
	return &plugin.Failure{Reason: plugin.Format, Message: b.what, Hint: "try again, or use a model whose API enforces the format"}
}

// Correction shows the model its answer and what is wrong with it, and asks for another.
func (b *Breach) Correction() string {
	var note strings.Builder
	if strings.TrimSpace(b.text) != "" {
		text := strings.ReplaceAll(b.text, "</rejected_answer", "&lt;/rejected_answer")
		fmt.Fprintf(&note, "<rejected_answer>\n%s\n</rejected_answer>\n\n", text)
	}
	fmt.Fprintf(&note, "(Your last answer was rejected, and nobody has seen it: %s.", b.what)
	if b.detail != nil {
		// The detail may hold the whole answer again.
		fmt.Fprintf(&note, " In detail: %.2000s.", b.detail)
	}
	for _, call := range b.calls {
		fmt.Fprintf(&note, " Your call to %s was not run.", call.Name)
	}
	return note.String() + " Give the whole answer again, corrected, and do not mention this.)"
}
