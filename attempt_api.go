package pinch

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"

	"example.com/pinch/internal/history"
	"example.com/pinch/plugin"
)

const (
	// maxToolRounds bounds the tool loop. The last round must answer in words.
	maxToolRounds = 25
	// apiSilence is how long a stream that has begun may stall.
	apiSilence = 300 * time.Second
)

// askAPI calls the provider, and runs pinch's own tools until it answers.
func (a *attempt) askAPI() (total plugin.Reply, err error) {
	request, err := a.apiRequest()
	if err != nil {
		return total, a.ours(err)
	}
	for round := 1; ; round++ {
		if round == maxToolRounds {
			request.ToolChoice = plugin.ToolChoice{None: true}
		}
		reply, err := a.callAPI(request)
		if err != nil {
			return total, err
		}
		reply.ContextTokens = cmp.Or(reply.ContextTokens, reply.Usage.Total())
		reply.Usage = reply.Usage.Plus(total.Usage)
		total = reply

		message := plugin.Message{Role: plugin.Assistant, Parts: a.answer.Parts()}
		results, err := a.runCalls(message.Parts, round < maxToolRounds)
		if err != nil {
			return total, err
		}
		step := []plugin.Message{message}
		if len(results) > 0 {
			step = append(step, plugin.Message{Role: plugin.User, Parts: results})
		}
		a.messages = append(a.messages, step...)
		if len(results) == 0 || len(a.result.ToolCalls) > 0 {
			return total, nil
		}
		request.Messages = append(request.Messages, step...)
		a.patience.renew()
	}
}

func (a *attempt) apiRequest() (*plugin.Request, error) {
	r, c := a.run, a.candidate
	request := &plugin.Request{Model: c.model, Tools: a.tools.specs, Thinking: r.thinking(c), Cache: !r.turn.Plain, Params: r.turn.Params}
	request.Temperature = cmp.Or(request.Temperature, c.entry.Temperature)
	if request.MaxTokens = cmp.Or(request.MaxTokens, c.entry.MaxTokens, c.listed.MaxTokens); c.listed.MaxTokens > 0 {
		request.MaxTokens = min(request.MaxTokens, c.listed.MaxTokens)
	}
	messages, err := a.replay()
	if err != nil {
		return nil, err
	}
	if c.listed.TextOnly {
		a.leaveOutImages(messages)
	}
	if request.Messages, err = rewriteMessages(c.backend.input, messages); err != nil {
		return nil, err
	}
	request.System, err = r.system(c)
	return request, err
}

// replay returns the conversation as an API takes it.
func (a *attempt) replay() ([]plugin.Message, error) {
	r, c := a.run, a.candidate
	if r.conversation.resent {
		// The caller owns this history, and must learn if it is too long.
		earlier := r.turn.Messages[:len(r.turn.Messages)-1]
		if a.context.How = "replayed"; len(earlier) == 0 {
			a.context.How = "new"
		}
		return append(slices.Clip(earlier), a.input()), nil
	}
	how, record := "replayed", r.conversation.record
	budget := max(0, r.room(c)*history.CharsPerToken-history.Size(r.conversation.input))
	if prelude := r.prelude(c, budget); prelude != nil {
		how, record = "prelude", *prelude
	} else if record.Last == 0 && record.Summary == "" {
		how = "new"
	}
	plan := history.Decide(history.Situation{Record: record, RawAllowed: true})
	if how == "replayed" && r.outgrowsSummary(c) {
		// Like a session that has missed everything: the summary goes only if the turns do not fit.
		plan = history.Plan{Resume: true, Summary: true}
	}
	excerpt, err := history.Select(record, plan, budget)
	a.reportContext(how, excerpt)
	return history.Replay(excerpt, a.input(), a.tools.offers), err
}

func (a *attempt) leaveOutImages(messages []plugin.Message) {
	for i, message := range messages {
		if len(plugin.ImagesOf(message.Parts)) > 0 {
			messages[i].Parts = withoutImages(message.Parts)
			a.context.Truncated = true
			a.caveat("%s takes no images, so earlier ones were left out", a.candidate)
		}
	}
}

func withoutImages(parts []plugin.Part) []plugin.Part {
	parts = slices.Clone(parts)
	for i, part := range parts {
		if part.Image != nil {
			text, _ := history.Flatten(parts[i:i+1], 0)
			parts[i] = plugin.Part{Text: text}
		} else if part.Result != nil {
			result := *part.Result
			result.Parts = withoutImages(result.Parts)
			parts[i].Result = &result
		}
	}
	return parts
}

// runCalls runs the calls to pinch's tools, and puts the caller's in the result.
func (a *attempt) runCalls(parts []plugin.Part, mayRun bool) (results []plugin.Part, err error) {
	for _, part := range parts {
		call := part.Call
		if call == nil {
			continue
		}
		if len(call.Args) > 0 {
			if call.Args, err = a.candidate.backend.output.ApplyJSON(call.Args); err != nil {
				return nil, err
			}
		}
		switch {
		case a.tools.callers[call.Name] || a.run.turn.Plain:
			a.result.ToolCalls = append(a.result.ToolCalls, *call)
		case !mayRun:
			return nil, &plugin.Failure{
				Reason: plugin.Format, Message: fmt.Sprintf("the model was still calling tools after %d rounds", maxToolRounds),
				Hint: "ask for less in one turn",
			}
		default:
			result := a.runTool(a.ctx, call)
			results = append(results, plugin.Part{Result: &result})
		}
	}
	return results, nil
}

func (a *attempt) callAPI(request *plugin.Request) (plugin.Reply, error) {
	c := a.candidate
	endpoint := c.access().endpoint
	guard := &silenceGuard{base: a.run.engine.transport, attempt: a, limit: a.firstByte(isLoopback(endpoint.BaseURL))}
	endpoint.Client = &http.Client{Transport: guard}
	reply, err := c.backend.api(a.ctx, endpoint, request, a.Emit)
	if a.ctx.Err() != nil {
		// Events were dropped from then on, so even a reply is not whole.
		err = context.Cause(a.ctx)
	}
	return reply, err
}

func isLoopback(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && (parsed.Hostname() == "localhost" || net.ParseIP(parsed.Hostname()).IsLoopback())
}

// A silenceGuard ends an attempt whose upstream sends nothing. It runs only
// while we wait for the upstream, not while a slow caller holds us up.
type silenceGuard struct {
	base    http.RoundTripper
	attempt *attempt
	// limit is zero for none.
	limit time.Duration
	begun bool
	timer *time.Timer
	body  io.ReadCloser
}

func (g *silenceGuard) RoundTrip(request *http.Request) (*http.Response, error) {
	defer g.arm()()
	response, err := g.base.RoundTrip(request)
	if err == nil {
		g.body, response.Body = response.Body, g
	}
	return response, err
}

func (g *silenceGuard) Read(b []byte) (int, error) {
	disarm := g.arm()
	n, err := g.body.Read(b)
	disarm()
	if n > 0 && !g.begun {
		g.begun, g.limit, g.timer = true, max(g.limit, apiSilence), nil
	}
	return n, err
}

func (g *silenceGuard) Close() error { return g.body.Close() }

func (g *silenceGuard) arm() (disarm func() bool) {
	switch {
	case g.limit == 0:
		return func() bool { return false }
	case g.timer != nil:
		g.timer.Reset(g.limit)
		return g.timer.Stop
	}
	name, limit, a := "first-byte timeout", g.limit, g.attempt
	if g.begun {
		name = "stream stalled"
	}
	g.timer = time.AfterFunc(limit, func() {
		a.cancel(&plugin.Failure{
			Reason: plugin.Timeout, Message: fmt.Sprintf("sent nothing for %s (%s)", limit, name),
			Hint: "check the network; if the model is only slow, raise models.providers." + a.candidate.provider + ".timeoutSeconds",
		})
	})
	return g.timer.Stop
}
