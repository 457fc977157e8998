package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/messages"
)

// statusError is a client's mistake that belongs to no field.
type statusError struct {
	status  int
	message string
}

func (e *statusError) Error() string { return e.message }

func badField(field, format string, args ...any) error {
	return &llm.RequestError{Field: field, Reason: fmt.Sprintf(format, args...)}
}

// writeError answers in OpenAI's shape.
func writeError(w http.ResponseWriter, err error) {
	status, kind := http.StatusInternalServerError, "server_error"
	var field *string
	if bad, ok := errors.AsType[*llm.RequestError](err); ok {
		status, field = http.StatusBadRequest, &bad.Field
	} else if bad, ok := errors.AsType[*statusError](err); ok {
		status = bad.status
	} else if _, full := errors.AsType[*llm.QueueFullError](err); full {
		status = http.StatusTooManyRequests
		w.Header().Set("Retry-After", "1")
	} else if _, short := errors.AsType[*messages.ShortageError](err); short || errors.Is(err, context.Canceled) || errors.Is(err, messages.ErrClosed) {
		status = http.StatusServiceUnavailable
	}
	if status == http.StatusTooManyRequests {
		kind = "rate_limit_error"
	} else if status < http.StatusInternalServerError {
		kind = "invalid_request_error"
	}
	writeJSON(w, status, map[string]any{"error": map[string]any{"message": err.Error(), "type": kind, "param": field, "code": nil}})
}
