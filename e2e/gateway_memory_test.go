//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/pinch/modeltest"
)

// upload posts a body with or without its length, and returns the status and Retry-After, or the error.
func (g *runningGateway) upload(body string, chunked bool) string {
	var reader io.Reader = strings.NewReader(body)
	if chunked {
		// This also hides WriteTo, which would copy the whole body for each sender, and stall the others.
		reader = struct{ io.Reader }{reader}
	}
	request, err := http.NewRequestWithContext(g.w.t.Context(), http.MethodPost, g.url+"/v1/chat/completions", reader)
	if err != nil {
		return err.Error()
	}
	request.Header.Set("Authorization", "Bearer "+g.token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	return strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", response.Header.Get("Retry-After")))
}

func TestGatewayMemoryIsBoundedUnderLargeRequests(t *testing.T) {
	const mostMB = 400
	large := toJSON(object{"model": "auto", "messages": []object{{"role": "user", "content": strings.Repeat("One of many lines.\n", 1_500_000)}}})
	for _, c := range []struct {
		count   int
		chunked bool
	}{{8, false}, {80, true}} {
		t.Run(fmt.Sprintf("%d chunked=%t", c.count, c.chunked), func(t *testing.T) {
			w := newWorld(t)
			model := w.provider("api", modeltest.OpenAIChat)
			model.SetRecording(false)
			model.Always(modeltest.Reply{Chunks: []string{"Read."}, FirstDelay: 500 * time.Millisecond})
			w.chain("api/model")
			g := w.startGateway()

			outcomes := make(chan string, c.count)
			var senders sync.WaitGroup
			for range c.count {
				senders.Go(func() { outcomes <- g.upload(large, c.chunked) })
			}
			g.awaitCalls(model, 1)
			if got := g.upload(`{"model":"auto","messages":[{"role":"user","content":"hi"}]}`, c.chunked); got != "200" {
				t.Errorf("a small request meanwhile got %s", got)
			}
			senders.Wait()
			close(outcomes)
			counts := map[string]int{}
			for outcome := range outcomes {
				counts[outcome]++
			}
			t.Logf("%d MB each: %v, with a peak of %.0f MB", len(large)/1e6, counts, g.peakMB())
			if counts["200"] == 0 || counts["200"]+counts["503 5"] != c.count || g.peakMB() > mostMB {
				t.Errorf("want each answered or told to come back, within %d MB", mostMB)
			}
		})
	}
}
