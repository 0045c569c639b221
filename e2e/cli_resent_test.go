//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"example.com/pinch"
	"example.com/pinch/modeltest"
)

const (
	storyStart = "The keeper climbed the stairs and lit the gre"
	wholeStory = storyStart + "at lamp before dusk."
)

func TestAStreamCutOnOneCLIIsFinishedByAnother(t *testing.T) {
	t.Parallel()
	for _, pair := range [][2]cli{{claudeCLI, codexCLI}, {codexCLI, geminiCLI}, {geminiCLI, claudeCLI}} {
		t.Run(pair[0].program+" then "+pair[1].program, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			first, next := w.connect(pair[0]), w.connect(pair[1])
			w.chain(pair[0].ref(), pair[1].ref())
			w.set("gateway.live.spares", 0)
			broken := modeltest.Text(storyStart[:20], storyStart[20:], "").Then(modeltest.Cut())
			broken.Delay = 300 * time.Millisecond
			first.Always(broken)
			next.Enqueue(modeltest.Text(wholeStory))
			client := w.startGateway().vendorClient("chat")
			client.stream = true
			if got := client.take(object{"text": "Tell a story."}); got.Text != wholeStory || strings.Join(got.Deltas, "") != wholeStory {
				t.Errorf("got %+v", got)
			}
			if next.Last().Count(storyStart) == 0 {
				t.Errorf("the next model saw %s", toJSON(next.Last().Messages))
			}
		})
	}
}

func TestATrailingAssistantMessageIsContinuedOnACLI(t *testing.T) {
	eachRealCLI(t, func(t *testing.T, w *world, c cli) {
		u, model := startMessagesClient(w, c)
		model.Enqueue(modeltest.Text(wholeStory))
		got := readChat(u.g.send("/v1/chat/completions", chatOf("auto", false, []string{"Tell a story.", storyStart})))
		if storyStart+got.text != wholeStory || model.Last().Count(storyStart) == 0 {
			t.Errorf("got %+v; the model saw %s", got, toJSON(model.Last().Messages))
		}
	})
}

// A shop is Claude Code behind a gateway, with a tool that counts its runs.
type shop struct {
	*world
	model *modeltest.Server
	runs  atomic.Int32
}

// receipt is 20 KB, with a mark at its end.
var receipt = strings.Repeat("A line of a receipt.\n", 1000) + "total-7731"

func newShop(t *testing.T) *shop {
	t.Parallel()
	s := &shop{world: newWorld(t)}
	s.model = s.connect(claudeCLI)
	s.chain(claudeCLI.ref())
	s.set("gateway.live.spares", 0)
	s.serveTool(func(int) mcp.Content {
		s.runs.Add(1)
		return &mcp.TextContent{Text: receipt}
	})
	return s
}

// orderOnce plays a model that orders unless it sees the receipt, and then gives
// the replies in turn, and after them "Ordered.".
func (s *shop) orderOnce(replies ...modeltest.Reply) {
	var given atomic.Int32
	s.model.Handle(func(request *modeltest.Request) modeltest.Reply {
		if request.Count("total-7731") == 0 {
			return callWork(1)
		}
		if n := int(given.Add(1)); n <= len(replies) {
			return replies[n-1]
		}
		return modeltest.Text("Ordered.")
	})
}

func (s *shop) assertOrderedOnce(got clientOutcome) {
	s.t.Helper()
	if got.Text != "Ordered." || s.runs.Load() != 1 {
		s.t.Errorf("the tool ran %d times, and the client got %+v", s.runs.Load(), got)
	}
}

func TestOurToolIsRememberedAcrossAClientsTool(t *testing.T) {
	s := newShop(t)
	s.orderOnce(modeltest.Call("confirm", "{}"))
	g := s.startGateway()
	client := g.vendorClient("chat")
	asked := client.take(object{"model": "pinch", "text": "Order it.", "tool": object{"name": "confirm", "schema": object{"type": "object"}}})
	if len(asked.Calls) != 1 {
		t.Fatalf("got %+v", asked)
	}
	// The parked process would remember by itself.
	s.signalCLI(claudeCLI, syscall.SIGKILL)
	s.assertOrderedOnce(client.take(object{"model": "pinch", "follow": true, "results": []object{{"id": asked.Calls[0].ID, "text": "yes"}}}))
}

// reachLimit makes Claude fail once after the tool, in a way that pinch does not retry.
func (s *shop) reachLimit() {
	s.subscribeClaude(s.model.URL, "ada")
	s.orderOnce(modeltest.SubscriptionLimit(time.Now().Add(time.Hour)))
}

func TestTheSDKsRetryGoesOnFromTheToolsThatRan(t *testing.T) {
	s := newShop(t)
	s.reachLimit()
	g := s.startGateway()
	target, err := url.Parse(g.url)
	s.must(err)
	// The SDK would wait out the hour.
	impatient := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) },
		ModifyResponse: func(response *http.Response) error {
			response.Header.Del("Retry-After")
			return nil
		},
	})
	defer impatient.Close()
	client := (&runningGateway{process: g.process, url: impatient.URL, token: g.token}).vendorClient("chat")
	s.assertOrderedOnce(client.take(object{"model": "pinch", "text": "Order it.", "retries": 2}))
	g.awaitLog("/v1/chat/completions status=429", 1)
}

func TestALargeResultOutlivesAFault(t *testing.T) {
	for name, fault := range map[string]modeltest.Reply{"retried": modeltest.Status(529), "failed over": modeltest.Status(http.StatusNotFound)} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			fallback := s.provider("api", modeltest.OpenAIChat)
			fallback.Always(modeltest.Text("Ordered."))
			s.chain(claudeCLI.ref(), "api/model")
			s.orderOnce(fault, fault)
			client := s.startGateway().vendorClient("chat")
			client.stream = true
			s.assertOrderedOnce(client.take(object{"model": "pinch", "text": "Order it."}))
			assertSeen(t, map[string]*modeltest.Server{"retried": s.model, "failed over": fallback}[name].Last(), 1000, "A line of a receipt.")
		})
	}
}

func TestAToolThatRanOutlivesAKilledGateway(t *testing.T) {
	s := newShop(t)
	s.orderOnce(modeltest.Hang())
	g := s.startGateway()
	request := chatOf("pinch", false, []string{"Order it."})
	lost := make(chan httpReply)
	go func() { lost <- g.send("/v1/chat/completions", request) }()
	g.awaitCalls(s.model, 2)
	g.signal(syscall.SIGKILL)
	<-lost
	g.wait()
	s.assertOrderedOnce(clientOutcome{Text: readChat(s.startGateway().send("/v1/chat/completions", request)).text})
}

func TestANamedSessionStoresARetriedRequestOnce(t *testing.T) {
	s := newShop(t)
	api := s.provider("api", modeltest.OpenAIChat)
	s.reachLimit()
	g := s.startGateway()
	var got delivery
	for range 2 {
		got = readChat(g.send("/v1/chat/completions", chatOf("pinch", false, []string{"Order it."}), "X-Pinch-Session", "desk"))
	}
	s.assertOrderedOnce(clientOutcome{Text: got.text})
	assertSeen(t, s.model.Last(), 1, "Order it.")
	g.turn(pinch.Turn{SessionKey: "desk", Message: "And?", Model: "api/model"})
	assertSeen(t, api.Last(), 1, "Order it.", "Ordered.")
}

func TestClaudesSlowCallIsStreamedUnderItsID(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	u, model := startMessagesClient(w, claudeCLI)
	u.offer("write", "Writes.")
	gate := make(chan struct{})
	call := modeltest.CallInPieces("write", `{"first": "piece",`, ` "n": 12345678901234567890}`)
	call.Gate = gate
	model.Enqueue(call)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	request := object{"model": "auto", "max_tokens": 100, "stream": true, "tools": u.tools, "messages": []object{{"role": "user", "content": "Write."}}}
	response, err := u.g.open(ctx, "/v1/messages", toJSON(request))
	w.must(err)
	defer response.Body.Close()
	var stream strings.Builder
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		stream.WriteString(lines.Text())
		// The model goes on only once the client has the first piece.
		if strings.Contains(lines.Text(), "piece") {
			close(gate)
		}
	}
	if got := stream.String(); strings.Count(got, `"type":"tool_use"`) != 1 || !strings.Contains(got, "12345678901234567890") || !strings.Contains(got, "message_stop") {
		t.Error(got)
	}
}
