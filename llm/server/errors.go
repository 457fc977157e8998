package server

import (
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

var errTooLarge = &statusError{http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is larger than %d bytes", maxBodyBytes)}

// errClientLeft has the status by which nginx logs a client that did not wait.
var errClientLeft = &statusError{499, "the request was cancelled"}

// failure is an error in OpenAI's shape.
type failure struct {
	Error struct {
		Message string  `json:"message"`
		Type    string  `json:"type"`
		Param   *string `json:"param"`
		Code    *string `json:"code"`
	} `json:"error"`
}

func describe(err error) (status int, f failure) {
	status = http.StatusInternalServerError
	if bad, ok := errors.AsType[*llm.RequestError](err); ok {
		status, f.Error.Param = http.StatusBadRequest, &bad.Field
	} else if bad, ok := errors.AsType[*statusError](err); ok {
		status = bad.status
	} else if _, full := errors.AsType[*llm.QueueFullError](err); full {
		status = http.StatusTooManyRequests
	} else if _, short := errors.AsType[*messages.ShortageError](err); short || errors.Is(err, messages.ErrClosed) {
		status = http.StatusServiceUnavailable
	}
	switch f.Error.Message, f.Error.Type = err.Error(), "invalid_request_error"; {
	case status == http.StatusTooManyRequests:
		f.Error.Type, f.Error.Code = "rate_limit_error", new("rate_limit_exceeded")
	case status == http.StatusUnauthorized:
		f.Error.Code = new("invalid_api_key")
	case status >= http.StatusInternalServerError:
		f.Error.Type = "server_error"
	}
	return status, f
}

// renamed gives the prompt in an error the field that it has in this request.
func renamed(err error, name string) error {
	if bad, ok := errors.AsType[*llm.RequestError](err); ok && bad.Field == "prompt" {
		return &llm.RequestError{Field: name, Reason: bad.Reason}
	}
	return err
}

// inList says which of several prompts an error is about.
func inList(err error, index, prompts int) error {
	if bad, ok := errors.AsType[*llm.RequestError](err); ok && bad.Field == "prompt" && prompts > 1 {
		return &llm.RequestError{Field: bad.Field, Reason: fmt.Sprintf("prompt[%d]: %s", index, bad.Reason)}
	}
	return err
}
