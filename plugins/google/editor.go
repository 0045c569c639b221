package google

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"sync"

	"example.com/pinch/plugin"
)

// goOn is the least prompt that has the model answer tool results. The CLI would make
// an empty one "Please continue.", and forgets this one when it next loads the session.
const goOn = " "

// A recordEditor adds history to a record, and cuts it back. The CLI only ever appends
// to the file, so each earlier length of it is an earlier state of the session.
type recordEditor struct {
	path  string
	maker rowMaker
	// inherited says that the record ends with whatever an earlier process left.
	inherited bool

	mu sync.Mutex
	// starts has the record's length before each user's message, by the message's id.
	starts map[string]int64
}

func newRecordEditor(launch *plugin.Launch) (*recordEditor, error) {
	path, err := launchRecord(launch)
	return &recordEditor{
		path: path, inherited: launch.Resume, starts: map[string]int64{},
		maker: rowMaker{nestsImages: isModern(launch.Model), toolNames: map[string]string{}},
	}, err
}

// hasPast reports whether a prompt needs a change to the record.
func hasPast(prompt plugin.Prompt) bool {
	return len(prompt.History) > 0 || len(prompt.Results) > 0 || prompt.Replaces != ""
}

// apply puts a prompt's past into the record, and returns what is left to send.
func (e *recordEditor) apply(prompt plugin.Prompt) (plugin.Prompt, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.edit(prompt); err != nil {
		return prompt, fmt.Errorf("%w: %w", plugin.ErrHistoryRefused, err)
	}
	if len(prompt.Results) > 0 && prompt.Text == "" && len(prompt.Images) == 0 {
		prompt.Text = goOn
	}
	prompt.History, prompt.Results, prompt.Replaces = nil, nil, ""
	return prompt, nil
}

func (e *recordEditor) edit(prompt plugin.Prompt) error {
	var err error
	switch {
	case prompt.Replaces != "":
		err = e.cutBefore(prompt.Replaces)
	case e.inherited && hasPast(prompt):
		err = checkNoOpenCall(e.path)
	}
	e.inherited = false
	if err != nil {
		return err
	}
	lines, err := e.linesFor(prompt)
	if err != nil {
		return err
	}
	starts, err := appendLines(e.path, lines)
	if err != nil {
		return err
	}
	for i, message := range prompt.History {
		if message.Role == plugin.User {
			e.starts[message.ID] = starts[i]
		}
	}
	e.starts[prompt.ID] = starts[len(prompt.History)]
	return nil
}

// linesFor returns a line for each message of the history, and then those for the results.
func (e *recordEditor) linesFor(prompt plugin.Prompt) (lines []any, err error) {
	for _, message := range prompt.History {
		line, err := e.maker.row(message)
		if err != nil {
			return nil, err
		}
		lines = append(lines, line)
	}
	if len(prompt.Results) == 0 {
		return lines, nil
	}
	results := plugin.PastMessage{ID: prompt.ID, Role: plugin.User}
	for _, result := range prompt.Results {
		results.Parts = append(results.Parts, plugin.Part{Result: &result})
	}
	line, err := e.maker.row(results)
	return append(lines, line, resultsReceipt()), err
}

func (e *recordEditor) canCutBefore(id string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	_, known := e.starts[id]
	return known
}

func (e *recordEditor) cutBefore(id string) error {
	length, known := e.starts[id]
	if !known {
		return fmt.Errorf("the session has no message %s", id)
	}
	maps.DeleteFunc(e.starts, func(_ string, start int64) bool { return start >= length })
	return os.Truncate(e.path, length)
}

// checkNoOpenCall refuses a record that a process left in the middle of a tool. The API
// needs each call's result, and the CLI makes one up only for a call at the very end.
func checkNoOpenCall(record string) error {
	if messages := standing(record); len(messages) > 0 && messages[len(messages)-1].hasCalls {
		return errors.New("the session ends with a call that has no result")
	}
	return nil
}

// appendLines adds values to a record. It returns its length before each, and after all.
func appendLines(path string, values []any) (starts []int64, err error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	length, err := file.Seek(0, io.SeekEnd)
	if err == nil && length > 0 && len(values) > 0 {
		// A CLI that was killed may have left half a line.
		_, err = file.WriteString("\n")
	}
	for i := 0; err == nil; i++ {
		length, err = file.Seek(0, io.SeekEnd)
		starts = append(starts, length)
		if err != nil || i == len(values) {
			break
		}
		err = plugin.WriteJSONLine(file, values[i])
	}
	return starts, err
}
