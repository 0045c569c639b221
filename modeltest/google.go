package modeltest

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"path"
	"strings"
)

type google struct{}

type googleContent struct {
	Role  string       `json:"role"`
	Parts []googlePart `json:"parts"`
}

type googlePart struct {
	Text       string `json:"text"`
	Thought    bool   `json:"thought"`
	InlineData *struct {
		MimeType string `json:"mimeType"`
		Data     string `json:"data"`
	} `json:"inlineData"`
	FunctionCall *struct {
		ID   string         `json:"id"`
		Name string         `json:"name"`
		Args jsontext.Value `json:"args"`
	} `json:"functionCall"`
	FunctionResponse *struct {
		ID       string       `json:"id"`
		Response object       `json:"response"`
		Parts    []googlePart `json:"parts"`
	} `json:"functionResponse"`
}

func (google) parse(r *Request) error {
	var body struct {
		System   googleContent   `json:"systemInstruction"`
		Contents []googleContent `json:"contents"`
		Tools    []struct {
			Functions []Tool                    `json:"functionDeclarations"`
			BuiltIn   map[string]jsontext.Value `json:",embed"`
		} `json:"tools"`
		Config struct {
			Thinking struct {
				Level  string `json:"thinkingLevel"`
				Budget int    `json:"thinkingBudget"`
			} `json:"thinkingConfig"`
		} `json:"generationConfig"`
	}
	// Google takes both camelCase and snake_case.
	if err := json.Unmarshal(r.Body, &body, json.MatchCaseInsensitiveNames(true)); err != nil {
		return err
	}
	model, method, _ := strings.Cut(path.Base(r.Path), ":")
	r.Model, r.Stream = model, method == "streamGenerateContent"
	r.Effort, r.ThinkingBudget = strings.ToLower(body.Config.Thinking.Level), body.Config.Thinking.Budget
	for _, tool := range body.Tools {
		r.Tools = append(r.Tools, tool.Functions...)
		for name := range tool.BuiltIn {
			r.Tools = append(r.Tools, Tool{Name: name})
		}
	}
	r.add(googleMessage("system", body.System.Parts))
	for _, c := range body.Contents {
		role := user
		if c.Role == "model" {
			role = assistant
		}
		r.add(googleMessage(role, c.Parts))
	}
	return nil
}

func googleMessage(role string, parts []googlePart) Message {
	m := Message{Role: role}
	for _, p := range parts {
		switch {
		case p.InlineData != nil:
			m.Images = append(m.Images, decodeImage(p.InlineData.MimeType, p.InlineData.Data))
		case p.FunctionCall != nil:
			m.ToolCalls = append(m.ToolCalls, ToolCall{ID: p.FunctionCall.ID, Name: p.FunctionCall.Name, Args: string(p.FunctionCall.Args)})
		case p.FunctionResponse != nil:
			response := p.FunctionResponse.Response
			m.ToolResults = append(m.ToolResults, ToolResult{CallID: p.FunctionResponse.ID, Text: responseText(response), IsError: response["error"] != nil})
			m.Images = append(m.Images, googleMessage(role, p.FunctionResponse.Parts).Images...)
		case p.Thought:
			appendLine(&m.Thinking, p.Text)
		default:
			appendLine(&m.Text, p.Text)
		}
	}
	return m
}

func responseText(response object) string {
	for _, value := range response {
		if text, ok := value.(string); ok && len(response) == 1 {
			return text
		}
	}
	return string(encode(response))
}

func (google) chunk(x *exchange, last bool, parts ...object) object {
	candidate := object{"index": 0, "content": object{"role": "model", "parts": parts}}
	body := object{"candidates": []object{candidate}, "modelVersion": x.request.Model, "responseId": x.id}
	if u := x.Usage; last {
		candidate["finishReason"] = x.stop("STOP", "STOP", "MAX_TOKENS")
		body["usageMetadata"] = object{
			"promptTokenCount": u.Input + u.CacheRead, "cachedContentTokenCount": u.CacheRead,
			"candidatesTokenCount": u.Output, "totalTokenCount": u.Input + u.CacheRead + u.Output,
		}
	}
	return body
}

// calls signs the first call, as Gemini 3 does.
func (google) calls(x *exchange) []object {
	var parts []object
	for _, call := range x.ToolCalls {
		parts = append(parts, object{"functionCall": object{"id": call.ID, "name": call.Name, "args": jsontext.Value(call.Args)}})
		parts[0]["thoughtSignature"] = Signature
	}
	return parts
}

func (g google) whole(x *exchange) object {
	var parts []object
	if x.Thinking != "" {
		parts = append(parts, object{"text": x.Thinking, "thought": true})
	}
	if len(x.Chunks) > 0 {
		parts = append(parts, object{"text": x.text()})
	}
	return g.chunk(x, true, append(parts, g.calls(x)...)...)
}

func (g google) stream(x *exchange) {
	x.awaitFirstToken()
	if x.Thinking != "" {
		x.data(g.chunk(x, false, object{"text": x.Thinking, "thought": true}))
	}
	x.eachChunk(func(text string) { x.data(g.chunk(x, false, object{"text": text})) })
	for _, call := range x.ToolCalls {
		x.eachPiece(call, func(string) {})
	}
	if x.failIfScripted() {
		return
	}
	parts := g.calls(x)
	if len(parts) == 0 {
		parts = []object{{"text": ""}}
	}
	x.data(g.chunk(x, true, parts...))
}

// block answers as to a prompt that the safety filter stopped.
func (google) block(x *exchange) {
	body := object{
		"promptFeedback": object{"blockReason": "PROHIBITED_CONTENT"}, "modelVersion": x.request.Model, "responseId": x.id,
		"usageMetadata": object{"promptTokenCount": x.Usage.Input, "totalTokenCount": x.Usage.Input},
	}
	if !x.request.Stream {
		x.send(http.StatusOK, body)
		return
	}
	x.w.Header().Set("Content-Type", "text/event-stream")
	x.data(body)
}

func (google) errorBody(f *Fault) object {
	status, message := "INVALID_ARGUMENT", "Request contains an invalid argument."
	switch {
	case f.kind == overflow:
		message = "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."
	case f.kind == noCredit:
		status, message = "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted. Please go to AI Studio to manage your project and billing."
	case f.Status == http.StatusUnauthorized:
		status, message = "UNAUTHENTICATED", "Request had invalid authentication credentials."
	case f.Status == http.StatusForbidden:
		status, message = "PERMISSION_DENIED", "The caller does not have permission."
	case f.Status == http.StatusNotFound:
		status, message = "NOT_FOUND", "The model is not found for API version v1beta, or is not supported for generateContent."
	case f.Status == http.StatusTooManyRequests:
		status, message = "RESOURCE_EXHAUSTED", "Resource has been exhausted (e.g. check quota)."
	case f.Status == http.StatusServiceUnavailable, f.Status == statusOverloaded:
		status, message = "UNAVAILABLE", "The model is overloaded. Please try again later."
	case f.Status >= http.StatusInternalServerError:
		status, message = "INTERNAL", "An internal error has occurred."
	}
	detail := object{"code": f.Status, "status": cmp.Or(f.Code, status), "message": cmp.Or(f.Message, message)}
	if f.RetryAfter > 0 {
		detail["details"] = []object{{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": fmt.Sprintf("%gs", f.RetryAfter.Seconds())}}
	}
	return object{"error": detail}
}

func (g google) streamError(x *exchange, f *Fault) { x.data(g.errorBody(f)) }

func (google) tokenCount(n int) object { return object{"totalTokens": n} }
