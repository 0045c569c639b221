// Modelserver runs the model server of package modeltest, for trying pinch or
// a CLI by hand. It prints its URL and serves until it is interrupted.
package main

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"example.com/pinch/modeltest"
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("modelserver: ")
	port := flag.Int("port", 0, "loopback `port`; the default is a free one")
	text := flag.String("text", modeltest.DefaultText, "the `answer`, streamed word by word")
	delay := flag.Duration("delay", 0, "pause between words")
	fault := flag.String("fault", "", "fail every call: an HTTP status, or limit, overflow, credit, stream-error, cut or hang")
	call := flag.String("call", "", "answer each prompt with a tool call first: `NAME={JSON}`")
	logPath := flag.String("log", "", "append each model call to this `file` as a line of JSON")
	flag.Parse()

	reply, err := faultNamed(*fault)
	if err != nil {
		log.Fatal(err)
	}
	if reply.Fault == nil {
		reply = modeltest.Reply{Chunks: strings.SplitAfter(*text, " "), Delay: *delay}
	}
	record := func(*modeltest.Request) {}
	if *logPath != "" {
		if record, err = recorder(*logPath); err != nil {
			log.Fatal(err)
		}
	}
	server, err := modeltest.Listen(*port)
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	server.SetRecording(false)
	server.Handle(func(r *modeltest.Request) modeltest.Reply {
		record(r)
		if name, args, ok := strings.Cut(*call, "="); ok && !endsWithResult(r) {
			return modeltest.Call(name, args)
		}
		return reply
	})
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	fmt.Println(server.URL)
	<-ctx.Done()
}

func endsWithResult(r *modeltest.Request) bool {
	return len(r.Messages) > 0 && len(r.Messages[len(r.Messages)-1].ToolResults) > 0
}

func faultNamed(name string) (modeltest.Reply, error) {
	named := map[string]modeltest.Reply{
		"":             {},
		"limit":        modeltest.SubscriptionLimit(time.Now().Add(2 * time.Hour)),
		"overflow":     modeltest.Overflow(),
		"credit":       modeltest.NoCredit(),
		"stream-error": modeltest.StreamError(529),
		"cut":          modeltest.Text("This answer is cut").Then(modeltest.Cut()),
		"hang":         modeltest.Hang(),
	}
	if reply, ok := named[name]; ok {
		return reply, nil
	}
	status, err := strconv.Atoi(name)
	if err != nil || status < 400 || status > 599 {
		return modeltest.Reply{}, fmt.Errorf("unknown fault %q; see -help", name)
	}
	return modeltest.Status(status), nil
}

func recorder(path string) (func(*modeltest.Request), error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	return func(r *modeltest.Request) {
		line, err := json.Marshal(struct {
			*modeltest.Request
			Raw jsontext.Value `json:"body"`
		}{r, r.Body})
		if err == nil {
			_, err = file.Write(append(line, '\n'))
		}
		if err != nil {
			log.Print(err)
		}
	}, nil
}
