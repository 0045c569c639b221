package modeltest_test

import (
	"fmt"
	"net/http"
	"strings"

	"example.com/pinch/modeltest"
)

// This scripts a failure and an answer, and then reads what the model was sent.
func Example() {
	// In a test, call Start(t), which also closes the server.
	server, err := modeltest.Listen(0)
	if err != nil {
		panic(err)
	}
	defer server.Close()
	server.Enqueue(modeltest.Status(http.StatusServiceUnavailable), modeltest.Text("Hello."))

	for range 2 {
		response, err := http.Post(server.BaseURL(modeltest.OpenAIChat)+"/chat/completions", "application/json",
			strings.NewReader(`{"model": "small", "messages": [{"role": "user", "content": "hi"}]}`))
		if err != nil {
			panic(err)
		}
		response.Body.Close()
		fmt.Println(response.Status)
	}
	fmt.Printf("%d calls; the last asked %s %q\n", server.Count(), server.Last().Model, server.Last().Prompt())
	// Output:
	// 503 Service Unavailable
	// 200 OK
	// 2 calls; the last asked small "hi"
}
