//go:build e2e

package e2e

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"example.com/pinch"
	"example.com/pinch/modeltest"
)

const instantRef = "instant/model"

// instantWorld has a live backend that answers at once, so that what is timed is pinch's own work.
func instantWorld(b *testing.B) *world {
	w := newWorld(b)
	result := toJSON(object{"type": "result", "result": modeltest.DefaultText})
	w.set("agents.defaults.cliBackends.instant", object{
		"command":     w.write("instant", "#!/bin/sh\ngrep --line-buffered -o '\"client_composed\"' | sed -u 's/.*/"+result+"/'\n"),
		"liveSession": "claude-stdio", "sessionArg": "--session", "reseedFromRawTranscriptWhenUncompacted": true, "ownsNativeCompaction": true,
	})
	w.set("gateway.live.spares", 0)
	w.chain(instantRef)
	return w
}

// BenchmarkStoreSize resumes a session of a store with 10,000 turns or sessions, against one with 10.
func BenchmarkStoreSize(b *testing.B) {
	for _, what := range []string{"turns", "sessions"} {
		b.Run(what, func(b *testing.B) {
			filled := func(n int) (*world, *pinch.Engine) {
				w := instantWorld(b)
				w.provider("api", modeltest.OpenAIChat).SetRecording(false)
				engine := w.engine(pinch.Options{KeepAlive: true})
				for i := range n {
					turn := pinch.Turn{Message: prose(200)}
					if what == "sessions" {
						turn.SessionKey, turn.Model = fmt.Sprint(i), "api/model"
					}
					_, err := engine.Run(b.Context(), turn)
					w.must(err)
				}
				return w, engine
			}
			small, smallEngine := filled(10)
			large, largeEngine := filled(10_000)
			compare(b, timed(func() { small.libraryTurn(smallEngine, "hi", "main") }),
				side{"A resumed turn, library: 10,000 " + what + " against 10", atMost(1.2), timed(func() { large.libraryTurn(largeEngine, "hi", "main") })})
			compare(b, func() time.Duration { return small.startAgent("hi").answeredIn() },
				side{"A resumed turn, command: 10,000 " + what + " against 10", atMost(1.2), func() time.Duration { return large.startAgent("hi").answeredIn() }})
		})
	}
}

// BenchmarkStreamParsing reads 30 and 300 MB of Claude's deltas, of a word each.
func BenchmarkStreamParsing(b *testing.B) {
	const delta = `{"type":"stream_event","event":{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"word "}},` +
		`"session_id":"00000000-0000-4000-8000-000000000000","parent_tool_use_id":null,"uuid":"00000000-0000-4000-8000-000000000001",` +
		`"api_message_id":"msg_0123456789abcdef0123"}`
	for _, size := range []int{30, 300} {
		w := newWorld(b)
		stream := w.write("stream", strings.Repeat(delta+"\n", size*1e6/len(delta))+`{"type":"result"}`)
		w.set("agents.defaults.cliBackends.replay", object{"command": "cat", "args": []string{stream}, "input": "stdin", "jsonlDialect": "claude-stream-json"})
		key := counter()
		run := func() *process { return w.startAgent("hi", "--model", "replay", "--session-key", key()) }
		var times []time.Duration
		for range 3 {
			times = append(times, run().wait().expect(0).took)
		}
		label := fmt.Sprintf("Parsing %d MB of a CLI's stream", size)
		reportValue(label, float64(size)/medianMs(times)*1000, "MB/s", atLeast(150))
		reportValue(fmt.Sprintf("%s, with %.1f MB of answer: peak memory", label, float64(size)*5/float64(len(delta))), run().finalPeakMB(), "MB", target{})
	}
}

// scales compares work on a tenth of an input and on all of it, whose size is in
// bytes. prepare returns the work, and a way to read the peak memory of another run.
func scales(b *testing.B, work string, size int, prepare func(size int) (run func() time.Duration, peakMB func() float64)) {
	small, smallPeak := prepare(size / 10)
	large, largePeak := prepare(size)
	compare(b, small, side{work + ": time at 10x the size", atMost(11), large})
	reportRatio(work+": added input, against added memory", float64(size-size/10)/1e6, largePeak()-smallPeak(), "MB", atMost(4))
}

func commandWork(start func() *process) (run func() time.Duration, peakMB func() float64) {
	return func() time.Duration { return start().wait().expect(0).took }, func() float64 { return start().finalPeakMB() }
}

func BenchmarkResentHistory(b *testing.B) {
	scales(b, "Matching a resent history of 20 MB", 20e6, func(size int) (func() time.Duration, func() float64) {
		w := instantWorld(b)
		client := &apiClient{gateway: w.startGateway(), path: apiPaths()[0], model: instantRef}
		for range size / 4000 {
			client.messages = append(client.messages, object{"role": "user", "content": prose(2000)}, object{"role": "assistant", "content": prose(2000)})
		}
		return func() time.Duration { return client.say("hi") }, client.gateway.peakMB
	})
}

func BenchmarkImport(b *testing.B) {
	const id = "11111111-1111-4111-8111-111111111111"
	scales(b, "Importing a Claude transcript of 100 MB", 100e6, func(size int) (func() time.Duration, func() float64) {
		w := newWorld(b)
		// All of it is conversation, which is the worst case.
		var rows strings.Builder
		for i := 0; rows.Len() < size; i++ {
			role := []string{"user", "assistant"}[i%2]
			fmt.Fprintln(&rows, toJSON(object{"parentUuid": fmt.Sprint(i - 1), "uuid": fmt.Sprint(i), "type": role, "message": object{"content": prose(4000)}}))
		}
		w.write(".claude/projects/any/"+id+".jsonl", rows.String())
		key := counter()
		return commandWork(func() *process { return w.start(w.pinchCommand("sessions", "import", id, "--session-key", key())) })
	})
}

func noisyImage(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	copy(data, "\x89PNG\r\n\x1a\n")
	return data
}

func BenchmarkImageOverHTTP(b *testing.B) {
	scales(b, "An image of 20 MiB, over HTTP to a CLI", base64.StdEncoding.EncodedLen(pinch.MaxImageBytes), func(size int) (func() time.Duration, func() float64) {
		gateway := instantWorld(b).startGateway()
		url := "data:image/png;base64," + base64.StdEncoding.EncodeToString(noisyImage(size/4*3-3))
		image := []object{{"role": "user", "content": []object{{"type": "image_url", "image_url": object{"url": url}}}}}
		return func() time.Duration {
			return (&apiClient{gateway: gateway, path: apiPaths()[0], model: instantRef, messages: image}).say("look")
		}, gateway.peakMB
	})
}

func BenchmarkImage(b *testing.B) {
	for _, model := range []string{instantRef, "api/model"} {
		scales(b, "An image of 20 MiB, to "+map[bool]string{true: "a CLI", false: "an API"}[model == instantRef], pinch.MaxImageBytes,
			func(size int) (func() time.Duration, func() float64) {
				w := instantWorld(b)
				w.provider("api", modeltest.OpenAIChat).SetRecording(false)
				image, key := w.write("image.png", string(noisyImage(size))), counter()
				return commandWork(func() *process {
					return w.startAgent("look", "--image", image, "--model", model, "--session-key", key())
				})
			})
	}
}

func BenchmarkSkills(b *testing.B) {
	const skillBytes = 20_000
	scales(b, "150 skills of 20 KB", 150*skillBytes, func(size int) (func() time.Duration, func() float64) {
		w := instantWorld(b)
		for i := range size / skillBytes {
			w.writeWorkspace(fmt.Sprintf("skills/s%d/SKILL.md", i), fmt.Sprintf("---\nname: s%d\ndescription: Does task %[1]d.\n---\n%s", i, prose(skillBytes)))
		}
		return commandWork(func() *process { return w.startAgent("hi") })
	})
}
