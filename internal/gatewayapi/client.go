package gatewayapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"example.com/pinch"
	"example.com/pinch/plugin"
)

// wakeTime is how long a gateway has to show that it is not suspended.
const wakeTime = 5 * time.Second

// A DeclinedError says that the gateway has certainly not acted on a request.
// After any other error, a turn may have run.
type DeclinedError struct {
	Reason string
}

func (e *DeclinedError) Error() string { return e.Reason }

// A Client talks to the gateway of one state folder. It keeps no connection
// between calls, and is safe for concurrent use.
type Client struct {
	Record
	// Caller is sent with each turn, if it is set.
	Caller *Caller
	// Token is sent in place of the record's key, if it is set.
	Token string

	stateDir  string
	transport *http.Transport
}

// Find returns a client for the running gateway, or [ErrNotRunning].
func Find(stateDir string) (*Client, error) {
	record, err := ReadRecord(stateDir)
	if err != nil {
		return nil, err
	}
	c := &Client{Record: record, stateDir: stateDir}
	// A transport of our own uses no proxy, follows no redirect and repeats no request.
	c.transport = &http.Transport{DialContext: c.dial, DisableKeepAlives: true, DisableCompression: true, ExpectContinueTimeout: time.Hour}
	return c, nil
}

// dial reads the record again once it is connected: if the gateway holds it
// still, it held the port when the connection was made.
func (c *Client) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: wakeTime}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	if now, err := ReadRecord(c.stateDir); err != nil || now != c.Record {
		conn.Close()
		return nil, ErrNotRunning
	}
	return conn, nil
}

// open posts a value, or with nil gets. It returns the body of a 200.
func (c *Client) open(ctx context.Context, path string, value any) (io.ReadCloser, error) {
	request, err := http.NewRequest(http.MethodGet, c.URL+"/pinch/v1/"+path, nil)
	if err != nil {
		return nil, &DeclinedError{err.Error()}
	}
	request.Header.Set("Authorization", "Bearer "+cmp.Or(c.Token, c.Key))
	body := &heldBody{}
	if value != nil {
		data, err := plugin.EncodeJSON(value)
		if err != nil {
			return nil, err
		} else if len(data) > MaxBodyBytes {
			return nil, &DeclinedError{"the request is past the gateway's limit of 32 MiB"}
		}
		body.data.Reset(data)
		request.Method, request.Body, request.ContentLength = http.MethodPost, io.NopCloser(body), int64(len(data))
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Expect", "100-continue")
	}
	response, err := c.send(ctx, request, body)
	if err != nil {
		return nil, err
	} else if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	var refusal Line
	if json.UnmarshalRead(response.Body, &refusal) != nil || refusal.Error == nil {
		return nil, &DeclinedError{"the gateway answered " + response.Status}
	}
	return nil, &DeclinedError{refusal.Error.Message}
}

// send gives up on a gateway that does not ask for the body, or answer, in time.
func (c *Client) send(ctx context.Context, request *http.Request, body *heldBody) (*http.Response, error) {
	sending, cancel := context.WithCancelCause(ctx)
	giveUp := time.AfterFunc(wakeTime, func() {
		if body.withhold() {
			cancel(fmt.Errorf("process %d does not respond; it may be suspended", c.PID))
		}
	})
	defer giveUp.Stop()
	response, err := c.transport.RoundTrip(request.WithContext(sending))
	if err == nil {
		response.Body = cancelOnClose{response.Body, cancel}
		return response, nil
	}
	cancel(nil)
	if ctx.Err() == nil && body.withhold() {
		return nil, &DeclinedError{"the gateway cannot be reached: " + err.Error()}
	}
	return nil, err
}

// A heldBody is either sent or withheld, whichever is asked for first. The
// gateway cannot have acted on one that was withheld.
type heldBody struct {
	data     bytes.Reader
	decide   sync.Once
	withheld bool
}

func (b *heldBody) Read(p []byte) (int, error) {
	// The first read decides that the body is sent.
	b.decide.Do(func() {})
	if b.withheld {
		return 0, io.ErrClosedPipe
	}
	return b.data.Read(p)
}

func (b *heldBody) withhold() bool {
	b.decide.Do(func() { b.withheld = true })
	return b.withheld
}

type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (c cancelOnClose) Close() error {
	defer c.cancel(nil)
	return c.ReadCloser.Close()
}

func (c *Client) call(ctx context.Context, path string, value, into any) error {
	body, err := c.open(ctx, path, value)
	if err != nil {
		return err
	}
	defer body.Close()
	return json.UnmarshalRead(body, into, jsontext.AllowInvalidUTF8(true))
}

// Status describes the gateway, and the chain of its default agent.
func (c *Client) Status(ctx context.Context) (status Status, err error) {
	err = c.call(ctx, "status", nil, &status)
	return status, err
}

// PageLink returns a link that signs one browser in to the web page, for a short while.
func (c *Client) PageLink(ctx context.Context) (string, error) {
	var signIn SignIn
	err := c.call(ctx, "signin/code", struct{}{}, &signIn)
	return PageLink(c.URL, signIn.Code), err
}

// PageFile returns the path of a file that leads to a [Client.PageLink], and that
// only its owner can read. The gateway removes it once the link is used or has expired.
func (c *Client) PageFile(ctx context.Context) (string, error) {
	var signIn SignIn
	if err := c.call(ctx, "signin/code?as=file", struct{}{}, &signIn); err != nil {
		return "", err
	}
	if signIn.File == "" {
		return "", errors.New("the gateway is of another version; restart it")
	}
	return signIn.File, nil
}

// Match returns a [*DeclinedError] if the gateway would decline the Caller's turns.
func (c *Client) Match(ctx context.Context) error {
	return c.call(ctx, "match", c.Caller, &struct{}{})
}

// Run is [pinch.Engine.Run] in the gateway, for an agent's turn of one message.
func (c *Client) Run(ctx context.Context, turn pinch.Turn) (*pinch.Result, error) {
	request, err := c.encode(turn)
	if err != nil {
		return nil, err
	}
	body, err := c.open(ctx, "turn", request)
	if _, declined := errors.AsType[*DeclinedError](err); declined {
		return nil, err
	} else if err != nil {
		return nil, lostError(ctx, err)
	}
	defer body.Close()
	questions := openQuestions{client: c, approve: turn.Approve, withdraw: map[string]context.CancelFunc{}}
	defer questions.withdrawAll()
	decoder := jsontext.NewDecoder(body, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	for {
		var line Line
		if err := json.UnmarshalDecode(decoder, &line); err != nil {
			return nil, lostError(ctx, err)
		}
		switch {
		case line.Error != nil:
			return line.Result, line.Error
		case line.Result != nil:
			return line.Result, nil
		case line.Event != nil && turn.OnEvent != nil:
			turn.OnEvent(*line.Event)
		case line.Question != nil && turn.Approve != nil:
			questions.ask(ctx, *line.Question)
		case questions.withdraw[line.Settled] != nil:
			questions.withdraw[line.Settled]()
		}
	}
}

// encode declines a turn that would not arrive as it is.
func (c *Client) encode(turn pinch.Turn) (*Turn, error) {
	texts := append([]string{turn.Agent, turn.SessionKey, turn.Message, turn.Model, turn.AuthProfile, turn.Account}, turn.Fallbacks...)
	if slices.ContainsFunc(texts, func(text string) bool { return !utf8.ValidString(text) }) {
		return nil, &DeclinedError{"the turn holds text that is not UTF-8"}
	}
	if turn.Plain || turn.NoReset || turn.HideThinking || len(turn.Messages)+len(turn.System)+len(turn.Tools) > 0 || !reflect.ValueOf(turn.Params).IsZero() {
		return nil, &DeclinedError{"such a turn is for the model endpoints under /v1/"}
	}
	return &Turn{
		Agent: turn.Agent, SessionKey: turn.SessionKey, Message: turn.Message, Images: turn.Images,
		Model: turn.Model, Fallbacks: turn.Fallbacks, Thinking: turn.Thinking, AuthProfile: turn.AuthProfile,
		// Less than a millisecond must not become zero, which means the default.
		TimeoutMs: cmp.Or(turn.Timeout.Milliseconds(), int64(cmp.Compare(turn.Timeout, 0))),
		Account:   turn.Account, Channel: turn.Channel, CanAsk: turn.Approve != nil, Caller: c.Caller,
	}, nil
}

func lostError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return fmt.Errorf("lost the gateway before the turn's end (%w)\nhint: the turn may have run, so it was not sent again; see pinch sessions show", err)
}

// openQuestions puts one turn's questions to a person, while its events go on.
type openQuestions struct {
	client   *Client
	approve  func(context.Context, pinch.Approval) bool
	withdraw map[string]context.CancelFunc
	asking   sync.WaitGroup
}

func (q *openQuestions) ask(ctx context.Context, question Question) {
	ctx, q.withdraw[question.ID] = context.WithCancel(ctx)
	q.asking.Go(func() {
		answer := Answer{Allow: q.approve(ctx, question.Approval)}
		// An answer that does not arrive is silence, which denies.
		_ = q.client.call(ctx, "approvals/"+question.ID, answer, &struct{}{})
	})
}

func (q *openQuestions) withdrawAll() {
	for _, withdraw := range q.withdraw {
		withdraw()
	}
	q.asking.Wait()
}
