package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"example.com/pinch"
	"example.com/pinch/internal/gatewayapi"
)

// A model's name is the caller's text, so only so many become labels.
const (
	maxModelLabels = 64
	maxLabelBytes  = 100
)

// meters are one server's Prometheus metrics.
type meters struct {
	set *metrics.Set

	mu     sync.Mutex
	models map[string]bool
}

func newMeters(s *Server) *meters {
	m := &meters{set: metrics.NewSet(), models: map[string]bool{}}
	m.set.NewGauge("pinch_uptime_seconds", func() float64 { return time.Since(s.started).Seconds() })
	m.set.NewGauge("pinch_requests_in_flight", func() float64 {
		running, _ := s.work.state()
		return float64(running)
	})
	m.set.NewGauge("pinch_approvals_pending", func() float64 {
		questions, _ := s.approvals.snapshot()
		return float64(len(questions.Pending))
	})
	m.set.NewGauge("pinch_goroutines", func() float64 { return float64(runtime.NumGoroutine()) })
	for _, state := range []string{"idle", "parked", "spare"} {
		m.set.NewGauge(fmt.Sprintf("pinch_live_processes{state=%q}", state), func() (count float64) {
			for _, process := range s.engine.LiveProcesses() {
				if process.State == state {
					count++
				}
			}
			return count
		})
	}
	return m
}

func (m *meters) serve(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	m.set.WritePrometheus(w)
}

func (m *meters) add(count int, format string, labels ...any) {
	m.set.GetOrCreateCounter(fmt.Sprintf(format, labels...)).Add(count)
}

func (m *meters) request(route string, status int) {
	m.add(1, `pinch_http_requests_total{route=%q,status="%d"}`, labelText(route), status)
}

func (m *meters) reload(outcome string) { m.add(1, "pinch_config_reloads_total{outcome=%q}", outcome) }

func (m *meters) turn(result *pinch.Result, err error) {
	outcome := string(pinch.Answered)
	if err != nil {
		outcome = gatewayapi.ErrorOf(err).Kind
	}
	m.add(1, "pinch_turns_total{outcome=%q}", outcome)
	if chain, ok := errors.AsType[*pinch.ChainError](err); ok {
		m.attempts(chain.Attempts)
	}
	// A chat command has no attempts, and no model.
	if result == nil || len(result.Attempts) == 0 {
		return
	}
	m.attempts(result.Attempts)
	model, usage := m.modelLabel(result.Ref()), result.Usage
	if result.FallbackUsed {
		m.add(1, "pinch_fallbacks_total{model=%q}", model)
	}
	for kind, count := range map[string]int{"input": usage.Input, "output": usage.Output, "cache_read": usage.CacheRead, "cache_write": usage.CacheWrite} {
		m.add(count, "pinch_tokens_total{model=%q,kind=%q}", model, kind)
	}
	m.add(1, "pinch_context_total{how=%q}", labelText(result.Attempts[len(result.Attempts)-1].Context.How))
	m.set.GetOrCreatePrometheusHistogramExt(fmt.Sprintf("pinch_turn_duration_seconds{model=%q}", model),
		[]float64{0.025, 0.1, 0.25, 1, 2.5, 5, 10, 30, 60, 180, 600}).Update(float64(result.DurationMs) / 1000)
}

func (m *meters) attempts(attempts []pinch.Attempt) {
	for _, a := range attempts {
		m.add(1, "pinch_attempts_total{model=%q,outcome=%q,reason=%q}", m.modelLabel(a.Ref()), a.Outcome, labelText(string(a.Reason)))
	}
}

func (m *meters) modelLabel(ref string) string {
	label := labelText(ref)
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.models[label] && len(m.models) >= maxModelLabels {
		return "other"
	}
	m.models[label] = true
	return label
}

// labelText leaves only characters that need no escaping.
func labelText(text string) string {
	return cmp.Or(strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || strings.ContainsRune(`"\,={}`, r) {
			return '_'
		}
		return r
	}, text[:min(len(text), maxLabelBytes)]), "none")
}
