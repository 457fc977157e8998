package llm

import (
	"crypto/sha256"
	"slices"

	"github.com/quire/quire/messages"
)

// coarseTokens is the multiple at which a hit may end under Request.CoarseReuse.
const coarseTokens = 32

// scope says with whom a request shares cached tokens.
//
// A tenant is a salt of the runtime, so that all of its cache can be listed and purged. A request's
// own salt and its user are extra keys, each on one token: every later block descends from it in the prefix index.
type scope struct {
	salt    string
	saltKey string // on the first token
	userKey string // on the first token after the shared ones
	shared  int    // leading tokens that do not depend on the user
	private bool   // userKey is one person's

	messagesEnd int // tokens of a chat before its generation prompt, or 0

	coarse     bool
	boundaries []int // the ends of messages
}

// tenantSalt is not valid UTF-8, which keeps it apart from any salt that a client can send in JSON.
func tenantSalt(tenant string) string { return "\xfftenant:" + tenant }

func digest(kind, text string) string {
	sum := sha256.Sum256([]byte(kind + ":" + text))
	return string(sum[:])
}

// scopeOf returns the scope of a prepared request, whose prompt is as the model will get it.
func (m *Model) scopeOf(r *Request, prompt []int32) scope {
	s := scope{salt: r.Salt, shared: min(r.sharedTokens, len(prompt)), coarse: r.CoarseReuse}
	if r.generationPrompt > 0 {
		s.messagesEnd = max(len(prompt)-r.generationPrompt, 0)
	}
	if r.Tenant != "" {
		s.salt = tenantSalt(r.Tenant)
		if r.Salt != "" {
			s.saltKey = digest("salt", r.Salt)
		}
	}
	if r.User != "" {
		s.userKey, s.private = digest("user", r.User), true
	} else if r.CacheKey != "" {
		s.userKey = digest("cache key", r.CacheKey)
	}
	if r.CoarseReuse && r.templated {
		for i, id := range prompt {
			if m.tokenizer.IsSpecial(id) { // Only the template writes those, between messages.
				s.boundaries = append(s.boundaries, i+1)
			}
		}
	}
	return s
}

// afterShift returns the scope of a context that has lost tokens after its first ones. A user's
// text may have moved down to there.
func (s scope) afterShift(kept int) scope {
	s.shared, s.messagesEnd = min(s.shared, kept), 0
	s.boundaries = slices.DeleteFunc(slices.Clone(s.boundaries), func(length int) bool { return length > kept })
	return s
}

func (s *scope) granularity() (g messages.Granularity) {
	if s.coarse {
		g = messages.Granularity{Multiple: coarseTokens, Boundaries: s.boundaries}
	}
	if s.coarse && s.private {
		g.ExactFrom = s.shared + 1
	}
	return g
}

// prompt returns the runtime's prompt for tokens, with the scope's salt and extra keys.
func (s *scope) prompt(tokens []int32) messages.Prompt {
	prompt := messages.Prompt{Tokens: tokens, Salt: s.salt, Granularity: s.granularity()}
	if s.saltKey != "" {
		prompt.Keys = append(prompt.Keys, messages.Key{From: 0, To: 1, Key: s.saltKey})
	}
	if s.userKey != "" {
		prompt.Keys = append(prompt.Keys, messages.Key{From: s.shared, To: s.shared + 1, Key: s.userKey})
	}
	return prompt
}

// reusable returns how many of some tokens a request in this scope could take from another's.
func (s *scope) reusable(tokens []int32, other *scope, others []int32) int {
	if s.salt != other.salt || s.saltKey != other.saltKey {
		return 0
	}
	if s.userKey != other.userKey || s.shared != other.shared {
		for _, each := range []*scope{s, other} {
			if each.userKey != "" {
				tokens = tokens[:min(len(tokens), each.shared)]
			}
		}
	}
	return s.granularity().Floor(commonPrefix(tokens, others))
}
