//go:build e2e

package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/pinch/modeltest"
)

// A relay is pinch's gateway and the standard reverse proxy, each in a process
// of its own, in front of one upstream.
type relay struct {
	gateway         *runningGateway
	upstream, proxy string
	client          *http.Client
}

// newRelay's upstream does not parse requests, so that its cost does not flatter the ratio.
func newRelay(b *testing.B, deltas func(send func(text string))) *relay {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		deltas(func(text string) {
			fmt.Fprintf(w, `data: {"choices":[{"index":0,"delta":{"content":%q}}]}`+"\n\n", text)
			w.(http.Flusher).Flush()
		})
		fmt.Fprint(w, `data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}`+"\n\ndata: [DONE]\n\n")
	}))
	b.Cleanup(upstream.Close)
	w := newWorld(b)
	w.providerAt("api", modeltest.OpenAIChat, upstream.URL)
	w.chain("api/model")
	proxy := w.start(w.command(repoPath("bin", "proxy"), upstream.URL))
	proxy.await("the proxy's URL", func() bool { return strings.HasSuffix(proxy.stdout.String(), "\n") })
	transport := &http.Transport{MaxIdleConnsPerHost: 128}
	b.Cleanup(transport.CloseIdleConnections)
	return &relay{w.startGateway(), upstream.URL, strings.TrimSpace(proxy.stdout.String()), &http.Client{Transport: transport}}
}

// stream gives each line of a streamed answer to onLine, and checks that the stream ends well.
func (r *relay) stream(url string, body []byte, onLine func([]byte)) error {
	request, err := http.NewRequest(http.MethodPost, url+"/v1/chat/completions", bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+r.gateway.token)
	response, err := r.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	finished := false
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		onLine(lines.Bytes())
		finished = finished || bytes.Contains(lines.Bytes(), []byte(`"finish_reason":"stop"`))
	}
	if !finished {
		return fmt.Errorf("%s: status %d, and no end of the answer: %w", url, response.StatusCode, lines.Err())
	}
	return nil
}

// chatBody returns a conversation of about a size, in messages of at most 10 KB.
func chatBody(size int) []byte {
	var messages []object
	for left := size; left > 0; left -= 10_000 {
		messages = append(messages, object{"role": "assistant", "content": "Go on."}, object{"role": "user", "content": prose(min(left, 10_000))})
	}
	return []byte(toJSON(object{"model": "api/model", "stream": true, "messages": messages[1:]}))
}

// BenchmarkThroughput has 64 clients ask for answers of 20 deltas.
func BenchmarkThroughput(b *testing.B) {
	for _, size := range []int{1_000, 200_000} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			r := newRelay(b, func(send func(string)) {
				for range 20 {
					send("word ")
				}
			})
			body := chatBody(size)
			perSecond := func(url string) float64 {
				var done atomic.Int64
				var clients sync.WaitGroup
				start := time.Now()
				for range 64 {
					clients.Go(func() {
						for ; time.Since(start) < time.Second; done.Add(1) {
							if err := r.stream(url, body, func([]byte) {}); err != nil {
								b.Error(err)
								return
							}
						}
					})
				}
				clients.Wait()
				return float64(done.Load()) / time.Since(start).Seconds()
			}
			var floor, ours []float64
			for range 5 {
				floor, ours = append(floor, perSecond(r.proxy)), append(ours, perSecond(r.gateway.url))
			}
			slices.Sort(floor)
			slices.Sort(ours)
			reportRatio(fmt.Sprintf("API to API, 64 clients, %d KB, against `httputil.ReverseProxy`", size/1000), floor[2], ours[2], "req/s", atLeast(0.5))
		})
	}
}

// BenchmarkDeltaDelay streams deltas that say when they were sent.
func BenchmarkDeltaDelay(b *testing.B) {
	epoch := time.Now()
	r := newRelay(b, func(send func(string)) {
		for range 500 {
			time.Sleep(time.Millisecond)
			send(fmt.Sprintf("@%d@", time.Since(epoch)))
		}
	})
	delays := map[string][]time.Duration{}
	for range 4 {
		for _, url := range []string{r.upstream, r.gateway.url} {
			r.gateway.w.must(r.stream(url, chatBody(100), func(line []byte) {
				if fields := bytes.Split(line, []byte("@")); len(fields) == 3 {
					sent, _ := strconv.ParseInt(string(fields[1]), 10, 64)
					delays[url] = append(delays[url], time.Since(epoch)-time.Duration(sent))
				}
			}))
		}
	}
	p99 := func(times []time.Duration) float64 {
		slices.Sort(times)
		return times[len(times)*99/100].Seconds() * 1000
	}
	reportValue("Delay added to a streamed delta, p99", p99(delays[r.gateway.url])-p99(delays[r.upstream]), "ms", atMost(1))
}

// BenchmarkManyStreams holds every stream open until all have begun.
func BenchmarkManyStreams(b *testing.B) {
	const streams = 1000
	var begun atomic.Int64
	r := newRelay(b, func(send func(string)) {
		send("first ")
		begun.Add(1)
		for deadline := time.Now().Add(time.Minute); begun.Load() < streams && time.Now().Before(deadline); {
			time.Sleep(50 * time.Millisecond)
		}
		for range 20 {
			send("word ")
		}
	})
	var clients sync.WaitGroup
	for range streams {
		clients.Go(func() {
			if err := r.stream(r.gateway.url, chatBody(1000), func([]byte) {}); err != nil {
				b.Error(err)
			}
		})
	}
	clients.Wait()
	reportValue("1,000 API streams at once, without an error: peak memory", r.gateway.peakMB(), "MB", atMost(150))
}
