package hub

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
)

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

// statusError turns a failed response into an error that says what to do.
func (c *client) statusError(resp *http.Response, revision string) error {
	status := resp.StatusCode
	code := resp.Header.Get("X-Error-Code")
	answer := fmt.Sprintf("%s answered %d %s", resp.Request.URL.Host, status, http.StatusText(status))
	if message := resp.Header.Get("X-Error-Message"); message != "" {
		answer += fmt.Sprintf(" (%.200q)", message)
	}
	denied := status == http.StatusUnauthorized || status == http.StatusForbidden
	switch {
	case denied && c.anonymous:
		return fmt.Errorf("%s: no token was sent, since HF_HUB_DISABLE_IMPLICIT_TOKEN is set: "+
			"check the spelling, or unset it for a private or gated model", answer)
	case code == "GatedRepo":
		return fmt.Errorf("%s: the model is gated: accept its terms at %s/%s, "+
			"and set HF_TOKEN to a token of that account",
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
	case status == http.StatusRequestTimeout, status == http.StatusTooManyRequests,
		status >= http.StatusInternalServerError:
		if wait := requestedWait(resp); wait > 0 {
			return transient{throttled{errors.New(answer), wait}}
		}
		return transient{errors.New(answer)}
	default:
		return errors.New(answer)
	}
}
