package hub

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"
)

const maxAttempts = 4

// firstPause doubles with each failed attempt. Tests shorten it.
var firstPause = 250 * time.Millisecond

// A transient error may not recur if the request is repeated.
type transient struct{ error }

func (t transient) Unwrap() error { return t.error }

func isTransient(err error) bool { return errors.As(err, new(transient)) }

// retry repeats try while it fails with a transient error.
func retry(ctx context.Context, attempts int, try func() error) error {
	for pause := firstPause; ; pause *= 2 {
		err := try()
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		if attempts--; attempts == 0 || !isTransient(err) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// networkCause says why a request failed. It drops the URL, which after a
// redirect is long and holds a signature.
func networkCause(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err
	}
	return err
}

// isMissingFile tells a missing file from a missing model or revision, as far
// as the response allows: mirrors send no error code.
func isMissingFile(resp *http.Response) bool {
	code := resp.Header.Get("X-Error-Code")
	return resp.StatusCode == http.StatusNotFound && (code == "" || code == "EntryNotFound")
}

// statusError turns a refusal into advice.
func (c *client) statusError(resp *http.Response, revision string) error {
	status, code := resp.StatusCode, resp.Header.Get("X-Error-Code")
	answer := fmt.Sprintf("%s answered %d %s", resp.Request.URL.Host, status, http.StatusText(status))
	switch {
	case code == "GatedRepo":
		return fmt.Errorf("%s: the model is gated: accept its terms at %s/%s, and set HF_TOKEN to a token of that account",
			answer, c.endpoint.Redacted(), c.repo)
	case code == "RevisionNotFound":
		return fmt.Errorf("%s: the model has no revision %s", answer, revision)
	case status == http.StatusUnauthorized && c.token == "":
		return fmt.Errorf("%s: the model does not exist or is private: check the spelling, or set HF_TOKEN", answer)
	case status == http.StatusUnauthorized:
		return fmt.Errorf("%s: check the spelling, and that the token (HF_TOKEN or the saved one) is valid", answer)
	case status == http.StatusForbidden:
		return fmt.Errorf("%s: access is denied: set HF_TOKEN to a token that may read the model", answer)
	case status == http.StatusNotFound:
		return fmt.Errorf("%s: check the spelling, and that HF_TOKEN may read the model if it is private", answer)
	case status == http.StatusRequestTimeout, status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		return transient{errors.New(answer)}
	default:
		return errors.New(answer)
	}
}
