package server

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/quire/quire/internal/serving"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/messages"
)

// Error codes that several handlers share. They are OpenAI's, where it has one.
const (
	invalidBody      = "invalid_json"
	invalidType      = "invalid_type"
	invalidValue     = "invalid_value"
	missingField     = "missing_required_parameter"
	unsupportedValue = "unsupported_value"
	tooLarge         = "request_too_large"
	rateLimited      = "rate_limit_exceeded"
	unavailable      = "service_unavailable"
)

// statusError is an error that belongs to no field.
type statusError struct {
	status        int
	code, message string
}

func (e *statusError) Error() string { return e.message }

var errTooLarge = &statusError{
	http.StatusRequestEntityTooLarge, tooLarge, fmt.Sprintf("the body is larger than %d bytes", maxBodyBytes),
}

// errClientLeft has the status by which nginx logs a client that did not wait.
var errClientLeft = &statusError{499, "cancelled", "the request was cancelled"}

// failure is an error in OpenAI's shape.
type failure struct {
	Error struct {
		Message string  `json:"message"`
		Type    string  `json:"type"`
		Param   *string `json:"param"`
		Code    string  `json:"code"`
	} `json:"error"`
}

func describe(err error) (status int, f failure) {
	e := &f.Error
	status, e.Code, e.Message = http.StatusInternalServerError, "server_error", err.Error()
	if bad, ok := errors.AsType[*llm.RequestError](err); ok {
		status, e.Code, e.Param = http.StatusBadRequest, cmp.Or(bad.Code, invalidValue), &bad.Field
	} else if bad, ok := errors.AsType[*statusError](err); ok {
		status, e.Code = bad.status, bad.code
	} else if remote, ok := errors.AsType[*serving.Failure](err); ok {
		status, e.Code = remote.Status, remote.Code
	} else if _, full := errors.AsType[*llm.QueueFullError](err); full {
		status, e.Code = http.StatusTooManyRequests, rateLimited
	} else if _, short := errors.AsType[*messages.ShortageError](err); short || errors.Is(err, messages.ErrClosed) {
		status, e.Code = http.StatusServiceUnavailable, unavailable
	}
	switch {
	case status == http.StatusTooManyRequests:
		e.Type = "rate_limit_error"
	case status >= http.StatusInternalServerError:
		e.Type = "server_error"
	default:
		e.Type = "invalid_request_error"
	}
	return status, f
}

// renamed changes an error about "prompt" to name the field that holds the prompt in this request.
func renamed(err error, name string) error {
	if bad, ok := errors.AsType[*llm.RequestError](err); ok && bad.Field == "prompt" {
		return &llm.RequestError{Field: name, Reason: bad.Reason, Code: bad.Code}
	}
	return err
}

// respelled changes an error about a field to name it as the client did.
func respelled(err error, spelled map[string]string) error {
	bad, ok := errors.AsType[*llm.RequestError](err)
	if !ok || spelled[bad.Field] == "" {
		return err
	}
	changed := &llm.RequestError{Field: spelled[bad.Field], Reason: bad.Reason, Code: bad.Code}
	if rest, named := strings.CutPrefix(bad.Reason, bad.Field+" is "); named {
		changed.Reason = changed.Field + " is " + rest
	}
	return changed
}

// inList adds the prompt's index to an error about one of several prompts.
func inList(err error, index, prompts int) error {
	if bad, ok := errors.AsType[*llm.RequestError](err); ok && bad.Field == "prompt" && prompts > 1 {
		reason := fmt.Sprintf("prompt[%d]: %s", index, bad.Reason)
		return &llm.RequestError{Field: bad.Field, Reason: reason, Code: bad.Code}
	}
	return err
}
