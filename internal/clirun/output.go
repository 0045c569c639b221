package clirun

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/pinch/plugin"
)

// eachLine reads to the end of output.
func eachLine(child plugin.Child, handle func(line []byte)) error {
	for {
		line, err := child.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		handle(bytes.TrimPrefix(line, []byte("\ufeff")))
	}
}

// exitFailure returns nil if the CLI exited well. A CLI may explain itself on
// stdout, so that counts when stderr is empty.
func exitFailure(child plugin.Child, stdout string, answered bool) error {
	exit := child.Wait()
	// In these formats, a line that is no JSON need not be astray.
	exit.Stray = ""
	if exit.Code == 0 && (answered || strings.TrimSpace(exit.Stderr) == "") {
		return nil
	}
	if strings.TrimSpace(exit.Stderr) == "" {
		exit.Stderr = stripEscapes(stdout)
	}
	// Some CLIs end stderr with the error as JSON.
	for record := range records([]byte(exit.Stderr)) {
		if failure := record.failure(); failure != nil {
			return failure
		}
	}
	return exit.Failure()
}

func emitText(host plugin.Host, text string) {
	if text != "" {
		host.Emit(plugin.Event{Kind: plugin.TextDelta, Text: text})
	}
}

func garbage(what string) *plugin.Failure {
	return &plugin.Failure{
		Reason: plugin.Format, Message: what,
		Hint: "run the CLI by hand with the arguments that `pinch agent --dry-run` shows, and check the backend's args and output",
	}
}

func isText(line []byte) bool { return utf8.Valid(line) && bytes.IndexByte(line, 0) < 0 }

// readText takes stdout, less the blank lines around it, as the answer.
func readText(child plugin.Child, host plugin.Host) (plugin.Reply, error) {
	var last string
	breaks, binary := 0, false
	err := eachLine(child, func(line []byte) {
		child.CountAsDelta(len(line) + 1)
		binary = binary || !isText(line)
		text := stripEscapes(string(line))
		if binary || strings.TrimSpace(text) == "" {
			breaks++
			return
		}
		if last != "" {
			emitText(host, strings.Repeat("\n", breaks+1))
		}
		emitText(host, text)
		last, breaks = text, 0
	})
	if err == nil {
		err = exitFailure(child, last, last != "" || binary)
	}
	if err == nil && binary {
		err = garbage("printed bytes that are not UTF-8 text")
	}
	return plugin.Reply{}, err
}

// readJSON takes the last text, id and usage of the JSON objects in stdout.
func readJSON(child plugin.Child, host plugin.Host, c plugin.CLIConfig) (reply plugin.Reply, err error) {
	var stdout []byte
	if err := eachLine(child, func(line []byte) {
		child.CountAsDelta(len(line) + 1)
		stdout = append(append(stdout, line...), '\n')
	}); err != nil {
		return reply, err
	}
	text, found := "", false
	var failure *plugin.Failure
	for record := range envelopes(stdout, c) {
		found = true
		failure = cmp.Or(record.failure(), failure)
		text = cmp.Or(record.answer(c.OutputPaths), text)
		reply.SessionID = cmp.Or(record.sessionID(c.SessionIDFields), reply.SessionID)
		reply.Usage = cmp.Or(record.usage(c.OutputPaths), reply.Usage)
	}
	if failure != nil {
		return reply, failure
	}
	if err := exitFailure(child, string(stdout), len(stdout) > 0); err != nil {
		return reply, err
	}
	if plain := strings.TrimSpace(stripEscapes(string(stdout))); !found {
		if !isText(stdout) || strings.HasPrefix(plain, "{") {
			return reply, garbage("printed neither whole JSON nor text")
		}
		text = plain
	}
	emitText(host, text)
	return reply, nil
}

// envelopes yields the objects that are a CLI's own report, and not those that
// an answer in prose quotes.
func envelopes(stdout []byte, c plugin.CLIConfig) iter.Seq[record] {
	return func(yield func(record) bool) {
		end, fenced, startsLine, amidWords := 0, false, true, false
		for r, at := range records(stdout) {
			gap := stripEscapes(string(stdout[end:at.start]))
			fenced = fenced != (strings.Count(gap, "```")%2 == 1)
			// Some CLIs print a list of objects.
			amidWords = amidWords || strings.Trim(gap, "[], \t\r\n") != ""
			lineStart := strings.LastIndexByte(gap, '\n')
			startsLine = (startsLine || lineStart >= 0) && strings.Trim(gap[lineStart+1:], "[, \t") == ""
			end = at.end
			rest := bytes.TrimLeft(stdout[end:], " \t\r")
			endsLine := len(rest) == 0 || bytes.IndexByte([]byte("\n{],\x1b"), rest[0]) >= 0
			signed := r.sessionID(c.SessionIDFields) != "" || r.usage(c.OutputPaths) != plugin.Usage{}
			own := !amidWords || signed || endsLine && (r.failure() != nil || startsLine && r.answer(c.OutputPaths) != "")
			if own && !fenced && !yield(r) {
				return
			}
		}
	}
}

type span struct{ start, end int }

// records yields the JSON objects in text, and where each lies. It goes on from where a broken one
// failed, so the time is linear whatever the text.
func records(text []byte) iter.Seq2[record, span] {
	return func(yield func(record, span) bool) {
		size := len(text)
		for {
			start := bytes.IndexByte(text, '{')
			if start < 0 {
				return
			}
			text = text[start:]
			decoder := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
			value, err := decoder.ReadValue()
			if err != nil {
				var syntax *jsontext.SyntacticError
				if !errors.As(err, &syntax) || errors.Is(err, io.ErrUnexpectedEOF) {
					return
				}
				text = text[min(max(1, int(syntax.ByteOffset)), len(text)):]
				continue
			}
			var r record
			at := span{size - len(text), size - len(text) + int(decoder.InputOffset())}
			if plugin.DecodeJSON(value, &r) == nil && !yield(r, at) {
				return
			}
			text = text[decoder.InputOffset():]
		}
	}
}

// readJSONL streams the text of each event that has some.
func readJSONL(child plugin.Child, host plugin.Host, c plugin.CLIConfig) (reply plugin.Reply, err error) {
	var failure *plugin.Failure
	var stray, thread string
	answered, sawJSON := false, false
	err = eachLine(child, func(line []byte) {
		var r record
		if plugin.DecodeJSON(line, &r) != nil || r == nil {
			stray = cmp.Or(strings.TrimSpace(string(line[:min(len(line), 200)])), stray)
			return
		}
		sawJSON = true
		reply.SessionID = cmp.Or(r.sessionID(c.SessionIDFields), reply.SessionID)
		thread = cmp.Or(r.sessionID([]string{"thread_id"}), thread)
		if usage := r.usage(c.OutputPaths); c.OutputPaths.Input+c.OutputPaths.Output != "" {
			reply.Usage = reply.Usage.Plus(usage)
		} else {
			reply.Usage = cmp.Or(usage, reply.Usage)
		}
		if f := r.failure(); f != nil {
			failure = f
		} else if text := r.piece(c.OutputPaths); text != "" {
			if c.OutputPaths.TextIsDelta {
				child.CountAsDelta(len(text))
			} else if answered {
				text = "\n" + text
			}
			emitText(host, text)
			// An error that more text follows was one that the CLI got over.
			answered, failure = true, nil
		}
	})
	reply.SessionID = cmp.Or(reply.SessionID, thread)
	if err != nil {
		return reply, err
	} else if failure != nil {
		return reply, failure
	}
	if err = exitFailure(child, stray, answered || stray != ""); err == nil && !sawJSON && stray != "" {
		err = garbage("printed no JSON events, but: " + stray)
	}
	return reply, err
}
