package gateway

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"example.com/pinch/internal/history"
	"example.com/pinch/internal/wire"
	"example.com/pinch/plugin"
)

// A listedModel has the fields of both vendors' shapes, which do not clash, so
// that a client of either reads it whatever headers it sent.
type listedModel struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int    `json:"created"`
	OwnedBy string `json:"owned_by"`

	Type        string `json:"type"`
	DisplayName string `json:"display_name"`
	// CreatedAt is the epoch, which stands for an unknown date.
	CreatedAt      string `json:"created_at"`
	MaxInputTokens *int   `json:"max_input_tokens"`
}

func modelEntry(id string, contextTokens int) listedModel {
	model := listedModel{ID: id, Object: "model", OwnedBy: "pinch", Type: "model", DisplayName: id, CreatedAt: "1970-01-01T00:00:00Z"}
	if contextTokens > 0 {
		model.MaxInputTokens = &contextTokens
	}
	return model
}

// models lists every name that a request's model can be, agents first.
func (a *modelAPIs) models(r *http.Request) ([]listedModel, error) {
	agent, err := a.agent(r.Header.Get("X-Openclaw-Agent-Id"))
	if err != nil {
		return nil, err
	}
	infos, err := a.engine.Models(r.Context(), agent.ID)
	if err != nil {
		return nil, err
	}
	models := []listedModel{modelEntry("pinch", 0)}
	for _, agent := range a.engine.Config().Agents {
		models = append(models, modelEntry("pinch/"+agent.ID, 0))
	}
	models = append(models, modelEntry(autoModel, 0))
	for _, info := range infos {
		// A fallback need not be one that a caller may pick.
		if _, err := a.chosenModel(agent, info.Ref); err != nil {
			continue
		}
		models = append(models, modelEntry(info.Ref, info.ContextTokens))
		if info.Alias != "" {
			models = append(models, modelEntry(info.Alias, info.ContextTokens))
		}
	}
	return models, nil
}

func (a *modelAPIs) listModels(w http.ResponseWriter, r *http.Request) {
	models, err := a.models(r)
	if err != nil {
		writeRefusal(w, r, refusalOf(err))
		return
	}
	writeAPIJSON(w, http.StatusOK, map[string]any{
		"object": "list", "data": models, "has_more": false, "first_id": models[0].ID, "last_id": models[len(models)-1].ID,
	})
}

// showModel knows every name that a request may use, listed or not.
func (a *modelAPIs) showModel(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	models, err := a.models(r)
	if i := slices.IndexFunc(models, func(model listedModel) bool { return model.ID == name }); i >= 0 {
		writeAPIJSON(w, http.StatusOK, models[i])
		return
	}
	if err == nil {
		_, err = a.turnOf(r.Header, &wire.Exchange{Request: plugin.Request{Model: name}})
	}
	if err != nil {
		writeRefusal(w, r, refusalOf(fmt.Errorf("%.100q: %w", name, err)))
		return
	}
	writeAPIJSON(w, http.StatusOK, modelEntry(name, 0))
}

// countTokens estimates, and says so: any model of the chain may answer, each
// counts differently, and a CLI cannot be asked.
func (a *modelAPIs) countTokens(w http.ResponseWriter, r *http.Request, exchange *wire.Exchange, _ time.Time) {
	if _, err := a.turnOf(r.Header, exchange); err != nil {
		writeRefusal(w, r, refusalOf(err))
		return
	}
	size := history.Size(plugin.Message{Parts: exchange.System})
	for _, message := range exchange.Messages {
		size += history.Size(message)
	}
	for _, tool := range exchange.Tools {
		size += history.Size(plugin.TextMessage(plugin.User, tool.Name+tool.Description+string(tool.Schema)))
	}
	w.Header().Set("X-Pinch-Estimated", "true")
	writeAPIJSON(w, http.StatusOK, map[string]int{"input_tokens": history.Tokens(size)})
}
