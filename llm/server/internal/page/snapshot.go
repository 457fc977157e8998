package page

import (
	"context"

	"github.com/quire/quire/llm"
)

// Snapshot returns what the page polls, to be sent as JSON.
func Snapshot(ctx context.Context, model *llm.Model, _ func(label string) bool) (any, error) {
	return model.Stats(ctx)
}
