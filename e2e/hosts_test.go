//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.com/pinch/modeltest"
)

// startNginx runs examples/nginx.conf in front of two gateways. The result has
// the first one's token.
func (w *world) startNginx(first, second *runningGateway) *runningGateway {
	example, err := os.ReadFile(repoPath("examples", "nginx.conf"))
	w.must(err)
	// No other test listens on this address, so its port is free.
	const address = "127.0.0.46:7460"
	site := strings.NewReplacer("127.0.0.1:7460", address,
		"127.0.0.1:7462", strings.TrimPrefix(first.url, "http://"), "127.0.0.1:7463", strings.TrimPrefix(second.url, "http://")).Replace(string(example))
	var folders string
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		folders += fmt.Sprintf("%s_temp_path %[1]s;\n", kind)
	}
	main := w.write("nginx.conf", "daemon off; pid nginx.pid; error_log stderr; events {}\nhttp {\naccess_log off;\n"+folders+site+"}\n")
	nginx := w.start(w.command("nginx", "-e", "stderr", "-p", w.home+"/", "-c", main))
	nginx.await("nginx to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return &runningGateway{process: nginx, url: "http://" + address, token: first.token}
}

func TestAResentConversationOutlivesItsHost(t *testing.T) {
	t.Parallel()
	var gateways []*runningGateway
	var models []*modeltest.Server
	for range 2 {
		host := newWorld(t)
		models = append(models, host.connect(claudeCLI))
		host.chain(claudeCLI.ref())
		host.set("gateway", object{"auth": object{"token": "the-same-token"}, "live": object{"spares": 0}})
		gateways = append(gateways, host.startGateway())
	}
	front := newWorld(t).startNginx(gateways[0], gateways[1])

	// say returns the host that answered.
	say := func(texts *[]string, headers ...string) int {
		t.Helper()
		n, before := len(*texts), models[1].Count()
		*texts = append(*texts, fmt.Sprintf("question %d%s.", n, strings.Join(headers, "")))
		sent, answer := *texts, fmt.Sprintf("answer %d.", n)
		if headers != nil {
			sent = sent[n:]
		}
		for _, model := range models {
			model.Always(modeltest.Text(answer))
		}
		if got := readChat(front.send("/v1/chat/completions", chatOf("pinch", true, sent), headers...)); got.err != nil || got.text != answer {
			t.Fatalf("got %+v; nginx said: %s", got, front.stderr.String())
		}
		host := models[1].Count() - before
		assertSeen(t, models[host].Last(), 1, *texts...)
		*texts = append(*texts, answer)
		return host
	}

	var named, resent []string
	if hosts := []int{say(&named, "X-Pinch-Session", "work"), say(&named, "X-Pinch-Session", "work"), say(&named, "X-Pinch-Session", "work")}; len(slices.Compact(hosts)) > 1 {
		t.Errorf("a named session moved between hosts")
	}
	say(&resent)
	dead := say(&resent)
	gateways[dead].signal(syscall.SIGKILL)
	gateways[dead].wait()
	for range 2 {
		if say(&resent) == dead {
			t.Error("the killed host answered")
		}
	}
}
