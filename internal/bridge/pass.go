package bridge

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json/jsontext"
	"math"
	"net/http"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"example.com/pinch/plugin"
)

const maxRequestBytes = 32 << 20

// A Pass is one child's way in. It is safe for concurrent use.
type Pass struct {
	URL   string
	Token string
	// ToolMeta is listed as each tool's _meta. Set it before the child starts.
	ToolMeta map[string]any

	bridge *Bridge
	hash   tokenHash
	// handler is built on first use, while the child is already starting.
	handler func() http.Handler

	mu     sync.Mutex
	grant  *grant
	closed bool
}

type grant struct {
	call   func(ctx context.Context, name string, args jsontext.Value) plugin.ToolResult
	ctx    context.Context
	cancel context.CancelFunc
}

func newPass(bridge *Bridge, tools []plugin.ToolSpec) *Pass {
	token := rand.Text()
	pass := &Pass{Token: token, bridge: bridge, hash: sha256.Sum256([]byte(token))}
	listed := describe(tools)
	pass.handler = sync.OnceValue(func() http.Handler { return pass.newHandler(listed) })
	return pass
}

// Grant sends tool calls to call, possibly several at once, until revoke is
// called or another grant takes its place. Either cancels the context of the
// calls still running, without waiting for them. Revoke may be called twice.
//
// The name is always one of the pass's tools, and args is a JSON object.
func (p *Pass) Grant(call func(ctx context.Context, name string, args jsontext.Value) plugin.ToolResult) (revoke func()) {
	ctx, cancel := context.WithCancel(context.Background())
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.grant != nil {
		p.grant.cancel()
	}
	if p.closed {
		cancel()
	}
	p.grant = &grant{call: call, ctx: ctx, cancel: cancel}
	return cancel
}

// Close revokes the grant and makes the token worthless. It may be called twice.
func (p *Pass) Close() {
	p.bridge.forget(p)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	if p.grant != nil {
		p.grant.cancel()
	}
}

func describe(tools []plugin.ToolSpec) []*mcp.Tool {
	listed := make([]*mcp.Tool, 0, len(tools))
	seen := map[string]bool{}
	for _, tool := range tools {
		if !seen[tool.Name] {
			seen[tool.Name] = true
			listed = append(listed, &mcp.Tool{Name: tool.Name, Description: tool.Description, InputSchema: ObjectSchema(tool.Schema)})
		}
	}
	return listed
}

func (p *Pass) newHandler(listed []*mcp.Tool) http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: Name, Version: "1"}, &mcp.ServerOptions{
		// Without listChanged, a client opens no stream to listen on.
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
		PageSize:     math.MaxInt32,
	})
	// The SDK sorts tools and panics at schemas that it dislikes, so it is told
	// only their names, and the list is put right on its way out.
	for _, tool := range listed {
		tool.Meta = p.ToolMeta
		server.AddTool(&mcp.Tool{Name: tool.Name, InputSchema: jsontext.Value(anyObject)}, p.callTool)
	}
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, request)
			if list, ok := result.(*mcp.ListToolsResult); ok && list != nil {
				list.Tools = listed
			}
			return result, err
		}
	})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true, MaxRequestBodyBytes: maxRequestBytes})
}

// requestKey finds the HTTP request's context. The SDK keeps that context's
// values for a handler but not its cancellation.
type requestKey struct{}

func (p *Pass) serve(w http.ResponseWriter, r *http.Request) {
	reply := newPatientReply(w, p.bridge.heartbeat)
	defer reply.finish()
	p.handler().ServeHTTP(reply, r.WithContext(context.WithValue(r.Context(), requestKey{}, exchange{r.Context(), reply})))
}

// An exchange is the HTTP request that carries a call.
type exchange struct {
	ctx   context.Context
	reply *patientReply
}

// callTool refuses with a tool error. After a 401 a CLI would give up on the
// server for the rest of its life.
func (p *Pass) callTool(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	p.mu.Lock()
	grant := p.grant
	p.mu.Unlock()
	if grant == nil || grant.ctx.Err() != nil {
		return refusal("Tools can be called only while a turn is running."), nil
	}
	args := request.Params.Arguments
	switch args.Kind() {
	case '{':
	case 0, 'n':
		args = jsontext.Value("{}")
	default:
		return refusal("The arguments must be a JSON object."), nil
	}

	callCtx, cancel := context.WithCancel(grant.ctx)
	defer cancel()
	if exchange, ok := ctx.Value(requestKey{}).(exchange); ok {
		defer context.AfterFunc(exchange.ctx, cancel)()
		stopKeepAlive := exchange.reply.keepAlive()
		defer stopKeepAlive()
	}
	return toMCP(grant.call(callCtx, request.Params.Name, args)), nil
}

func refusal(why string) *mcp.CallToolResult {
	return toMCP(plugin.ToolResult{Parts: []plugin.Part{{Text: why}}, IsError: true})
}

func toMCP(result plugin.ToolResult) *mcp.CallToolResult {
	converted := &mcp.CallToolResult{IsError: result.IsError, Meta: result.Meta}
	for _, part := range result.Parts {
		switch {
		case part.Image != nil:
			converted.Content = append(converted.Content, &mcp.ImageContent{MIMEType: part.Image.MediaType, Data: part.Image.Data})
		case part.Text != "":
			converted.Content = append(converted.Content, &mcp.TextContent{Text: part.Text})
		}
	}
	return converted
}
