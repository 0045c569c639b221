// Package api runs attempts on API providers: the request, the loop over pinch's
// own tools, and the deadlines for a silent upstream.
package api

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"example.com/pinch/internal/history"
	"example.com/pinch/internal/runner"
	"example.com/pinch/plugin"
)

// maxToolRounds bounds the tool loop. The last round must answer in words.
const maxToolRounds = 25

// A Runner implements [runner.Runner]. It owns the connections to the providers.
type Runner struct{ transport *http.Transport }

// New returns a runner with no connections yet.
func New() *Runner {
	return &Runner{transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second, IdleConnTimeout: 90 * time.Second, MaxIdleConnsPerHost: 128,
	}}
}

// Close ends the idle connections.
func (r *Runner) Close() { r.transport.CloseIdleConnections() }

// Preview implements [runner.Runner].
func (r *Runner) Preview(_ context.Context, in runner.Input) (runner.Preview, error) {
	plan, err := decide(in)
	return runner.Preview{Plan: plan}, err
}

func decide(in runner.Input) (history.Plan, error) {
	backend := history.Backend{Stateless: true, Room: in.Candidate.Room, Images: history.AnyImages}
	if in.Candidate.Listed.TextOnly {
		backend.Images = 0
	}
	return history.Decide(in.Conversation, backend)
}

// Run calls the provider, and runs pinch's own tools until the model answers or
// calls one of the caller's.
func (r *Runner) Run(ctx context.Context, in runner.Input, host runner.Host) (runner.Outcome, error) {
	var outcome runner.Outcome
	request, err := begin(in, host)
	if err != nil {
		return outcome, runner.Internal(err)
	}
	for round := 1; ; round++ {
		if round == maxToolRounds {
			request.ToolChoice = plugin.ToolChoice{None: true}
		}
		reply, err := r.call(ctx, in, request, host)
		if err != nil {
			return outcome, err
		}
		reply.ContextTokens = cmp.Or(reply.ContextTokens, reply.Usage.Total())
		reply.Usage = reply.Usage.Plus(outcome.Reply.Usage)
		outcome.Reply = reply

		response := plugin.Message{Role: plugin.Assistant, Parts: host.TakeStep()}
		ours, callers, err := sortCalls(in, response)
		if err != nil {
			return outcome, err
		}
		if len(ours) > 0 && round == maxToolRounds {
			return outcome, &plugin.Failure{
				Reason: plugin.Format, Message: fmt.Sprintf("the model was still calling tools after %d rounds", maxToolRounds),
				Hint: "ask for less in one turn",
			}
		}
		step := []plugin.Message{response}
		if len(ours) > 0 {
			step = append(step, runTools(ctx, ours, host))
		}
		outcome.ToolCalls = callers
		if len(ours) == 0 || len(callers) > 0 {
			return outcome, nil
		}
		if step, err = in.Candidate.Backend.Input.ApplyToMessages(step); err != nil {
			return outcome, err
		}
		request.Messages = append(request.Messages, step...)
		host.Emit(plugin.Event{Kind: plugin.StepEnded})
	}
}

// begin decides what is sent, tells the host, and returns the first request.
func begin(in runner.Input, host runner.Host) (*plugin.Request, error) {
	plan, err := decide(in)
	if err != nil {
		return nil, err
	}
	if err := host.Sending(runner.Dispatch{Plan: plan}); err != nil {
		return nil, err
	}
	c := in.Candidate
	request := &plugin.Request{Model: c.Model, System: in.System, Tools: in.Tools.Specs, Thinking: in.Thinking, Cache: !in.Plain, Params: in.Params}
	request.Temperature = cmp.Or(request.Temperature, c.Entry.Temperature)
	request.MaxTokens = cmp.Or(request.MaxTokens, c.Entry.MaxTokens, c.Listed.MaxTokens)
	if c.Listed.MaxTokens > 0 {
		request.MaxTokens = min(request.MaxTokens, c.Listed.MaxTokens)
	}
	request.Messages, err = c.Backend.Input.ApplyToMessages(history.Replay(plan, in.Notes, in.Tools.Offers))
	return request, err
}

// call makes one request.
func (r *Runner) call(ctx context.Context, in runner.Input, request *plugin.Request, host runner.Host) (plugin.Reply, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	endpoint := in.Candidate.Access().Endpoint
	guard := newSilenceGuard(r.transport, in, cancel)
	defer guard.pause()
	endpoint.Client = &http.Client{Transport: guard}
	reply, err := in.Candidate.Backend.Call(ctx, endpoint, request, func(event plugin.Event) {
		// A slow caller holds us up here, which is not the upstream's silence.
		guard.pause()
		defer guard.resume(event.Kind != plugin.Ignored)
		host.Emit(event)
		switch {
		case event.Kind == plugin.ThinkingEnd && event.Thinking != nil:
			host.Keep(plugin.Part{Thinking: event.Thinking})
		case event.Kind == plugin.ToolCalled:
			host.Keep(plugin.Part{Call: event.Call})
		}
	})
	if ctx.Err() != nil {
		// Events may have been dropped from then on, so even a reply is not whole.
		err = context.Cause(ctx)
	}
	return reply, err
}

// sortCalls applies the output transforms to a response's calls, and tells those
// that pinch answers from those that go to the caller.
func sortCalls(in runner.Input, response plugin.Message) (ours []*plugin.ToolCall, callers []plugin.ToolCall, err error) {
	for _, part := range response.Parts {
		call := part.Call
		if call == nil {
			continue
		}
		if len(call.Args) > 0 {
			if call.Args, err = in.Candidate.Backend.Output.ApplyJSON(call.Args); err != nil {
				return nil, nil, err
			}
		}
		if in.Plain || in.Tools.IsCallers(call.Name) {
			callers = append(callers, *call)
		} else {
			ours = append(ours, call)
		}
	}
	return ours, callers, nil
}

func runTools(ctx context.Context, calls []*plugin.ToolCall, host runner.Host) plugin.Message {
	results := plugin.Message{Role: plugin.User}
	for _, call := range calls {
		result := host.RunTool(ctx, call)
		results.Parts = append(results.Parts, plugin.Part{Result: &result})
	}
	return results
}
