package server

import (
	"cmp"
	"crypto/sha256"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/quire/quire/llm"
)

const saltHeader = "X-Cache-Salt"

// readScope returns a request with only the fields that say whose it is, and so what it may reuse.
func readScope(x *exchange, b *body) llm.Request {
	r := llm.Request{Tenant: x.caller.Tenant, User: readNames(b, "user", "safety_identifier", "metadata.user_id")}
	r.CacheKey = readNames(b, "prompt_cache_key")
	b.count("priority", &r.Priority, math.MinInt, math.MaxInt)

	b.read("cache_salt", &r.Salt, "a string")
	for _, salt := range x.request.Header.Values(saltHeader) {
		if !utf8.ValidString(salt) {
			b.fail("cache_salt", "in the header %s is not UTF-8", saltHeader)
		} else if salt != "" && r.Salt != "" && salt != r.Salt {
			b.fail("cache_salt", "is given twice with different values: look at the header %s", saltHeader)
		}
		r.Salt = cmp.Or(r.Salt, salt)
	}
	r.CoarseReuse = r.Salt == ""
	return r
}

// readNames returns a hash of the distinct strings in some fields, or "" if all are empty.
func readNames(b *body, fields ...string) string {
	var names []string
	for _, field := range fields {
		var name string
		b.read(field, &name, "a string")
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	hash := sha256.New()
	for _, name := range names {
		hash.Write([]byte(strconv.Itoa(len(name)) + ":" + name))
	}
	return string(hash.Sum(nil))
}

// scope is the fields of a request that say with whom it shares.
type scope struct{ tenant, salt, user, cacheKey string }

func scopeOf(r *llm.Request) scope {
	if r.User != "" { // A user shares with itself under any key.
		return scope{r.Tenant, r.Salt, r.User, ""}
	}
	return scope{r.Tenant, r.Salt, "", r.CacheKey}
}
