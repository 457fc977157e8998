package httpsoak

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
)

const (
	secretTokens = 48
	// Among requests without a user or salt, a cache hit ends at a multiple of sharedMultiple tokens.
	sharedMultiple = 32
)

// guesses has a victim send a secret prompt. A client that knows its start then guesses the next token
// rightly, which the cached tokens must not confirm.
func guesses(f *flooder) action {
	return func(ctx context.Context, client int, random *rand.Rand) error {
		secret := f.tokens(random, secretTokens)
		tenant := f.tenant
		victim := object{"prompt": secret, "max_tokens": 1}
		known := 8 + random.IntN(secretTokens-10) // tokens of the secret
		switch client % 4 {
		case 0: // Neither has a user or salt, so they share whole multiples by design.
			if (known+1)%sharedMultiple == 0 {
				known++
			}
		case 1:
			victim["user"] = "victim"
		case 2:
			victim["cache_salt"] = "victim"
		case 3:
			tenant = quietTenant
		}
		if client%4 != 0 && random.IntN(2) == 0 {
			known = sharedMultiple - 1
		}
		_, answered, err := f.cachedTokens(ctx, post(tenant, completionRoute, victim))
		if !answered {
			return err
		}

		wrong := (secret[known+1] + 1) % f.vocabulary // The last token is never reused, so one must follow the guess.
		guess := object{"prompt": append(slices.Clone(secret[:known+1]), wrong), "max_tokens": 1}
		for _, route := range []string{"/cache/explain", completionRoute} {
			cached, _, err := f.cachedTokens(ctx, post(f.tenant, route, guess))
			if err != nil {
				return err
			} else if cached > known {
				return fmt.Errorf("%s confirmed a guess of token %d, with %d cached tokens", route, known+1, cached)
			}
		}
		return nil
	}
}

// cachedTokens returns how many tokens of a request the server says it had, if it answers.
func (f *flooder) cachedTokens(ctx context.Context, r request) (cached int, answered bool, _ error) {
	status, text, cutOff := f.server.call(ctx, r)
	if cutOff != nil {
		return 0, false, nil //nolint:nilerr // A flood has no claim to an answer.
	}
	if err := f.judge(r, status, text); err != nil || status != http.StatusOK {
		return 0, false, err
	}
	var reply struct {
		Tokens  int // Tokens and Matched come from /cache/explain.
		Matched *int
		Usage   struct {
			Details struct {
				Cached *int `json:"cached_tokens"`
			} `json:"prompt_tokens_details"`
		}
	}
	err := json.Unmarshal(text, &reply)
	count := cmp.Or(reply.Matched, reply.Usage.Details.Cached)
	if err != nil || count == nil {
		return 0, false, fmt.Errorf("%s does not tell its cached tokens: %.300s", r.route, text)
	}
	return max(*count, reply.Tokens), true, nil
}
