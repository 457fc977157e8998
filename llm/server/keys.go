package server

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/quire/quire/internal/serving"
)

// Key is an API key. Its holder is a tenant, who shares nothing with other tenants.
type Key struct {
	// Name names the tenant, in the log and in the cache folder. Keys with one name are one tenant's.
	// The default is made from a hash of the secret.
	Name   string
	Secret string
	// Admin lets its holder see, clear and unpin what belongs to any tenant.
	Admin bool
}

// tenantName leaves the length open: a counted repeat of these classes takes megabytes to compile, at every start.
var tenantName = regexp.MustCompile(`^[\pL\pN][\pL\pM\pN_.@-]*$`)

func (k *Key) check() error {
	switch {
	case k.Secret == "" || strings.ContainsFunc(k.Secret, func(r rune) bool { return r <= ' ' || r > '~' }):
		return errors.New("an API key must be printable ASCII without spaces, or no client could send it")
	case utf8.RuneCountInString(k.Name) > 64 || k.Name != "" && !tenantName.MatchString(k.Name):
		return errors.New("a key's name must be up to 64 letters, digits, and signs among _ . @ -")
	}
	return nil
}

// ReadKeys reads a file of keys. Each line has a name, a secret and optionally the word admin, separated by
// white space. A word that begins with # begins a comment. Errors name the line and never quote it.
func ReadKeys(r io.Reader) (keys []Key, err error) {
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	for number := 1; lines.Scan(); number++ {
		words := wordsBeforeComment(lines.Text())
		if len(words) == 0 {
			continue
		}
		key, err := parseKey(words)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		keys = append(keys, key)
	}
	if lines.Err() == nil && len(keys) == 0 {
		return nil, errors.New("it has no key")
	}
	return keys, lines.Err()
}

func wordsBeforeComment(line string) []string {
	words := strings.Fields(line)
	for i, word := range words {
		if strings.HasPrefix(word, "#") {
			return words[:i]
		}
	}
	return words
}

func parseKey(words []string) (Key, error) {
	key := Key{Name: words[0], Admin: strings.EqualFold(words[len(words)-1], "admin")}
	if key.Admin { // Also in a line of two words, or "admin" would become the secret.
		words = words[:len(words)-1]
	}
	if len(words) != 2 {
		return Key{}, errors.New("it must have a name, a key and optionally the word admin, apart by spaces")
	}
	key.Secret = words[1]
	if strings.ContainsAny(key.Secret[:1], `"'`) {
		return Key{}, errors.New("write the key without quotes")
	}
	if strings.ContainsAny(key.Secret[len(key.Secret)-1:], ",;") {
		return Key{}, errors.New("the key ends in a comma or semicolon, but only spaces part the words")
	}
	return key, key.check()
}

// caller is who has sent a request. On a server that has only one tenant, that is unnamed.
type caller = serving.Caller

// keyring finds the holder of a key by its hash, so that the time of a lookup tells nothing of any key.
type keyring struct {
	holders map[[sha256.Size]byte]caller // empty if no key is needed
	tenants map[string]bool
	lone    string // on a server without tenants, the name of its key
}

// newKeyring makes the holder of a lone key the admin of a server without tenants. When it replaces an old keyring,
// that holds only if the old one had no tenants, and no key or one of the same name. Otherwise the key is a tenant's.
func newKeyring(keys []Key, old *keyring) (*keyring, error) {
	k := &keyring{holders: map[[sha256.Size]byte]caller{}, tenants: map[string]bool{}}
	for _, key := range keys {
		if err := key.check(); err != nil {
			return nil, err
		}
		hash := sha256.Sum256([]byte(key.Secret))
		// The name comes from a second hash, as the log shows it.
		holder := caller{Tenant: cmp.Or(key.Name, fmt.Sprintf("key:%.12x", sha256.Sum256(hash[:]))), Admin: key.Admin}
		if other, taken := k.holders[hash]; taken && other != holder {
			return nil, fmt.Errorf("one key is given twice, with different rights: as %s and as %s",
				other.Tenant, holder.Tenant)
		}
		k.holders[hash], k.tenants[holder.Tenant] = holder, true
	}
	if len(keys) > 0 {
		k.lone = keys[0].Name
	}
	if len(k.holders) <= 1 && (old == nil || old.tenants[""] && (old.lone == k.lone || len(old.holders) == 0)) {
		for hash := range k.holders {
			k.holders[hash] = caller{Admin: true}
		}
		k.tenants = map[string]bool{"": true}
	}
	return k, nil
}

// find returns the holder of the key in the header Authorization, or else in X-Api-Key.
func (k *keyring) find(header http.Header) (_ caller, known bool) {
	if len(k.holders) == 0 {
		return caller{Admin: true}, true
	}
	scheme, bearer, _ := strings.Cut(header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		bearer = ""
	}
	for _, key := range []string{bearer, header.Get("X-Api-Key")} {
		if holder, known := k.holders[sha256.Sum256([]byte(strings.TrimSpace(key)))]; known {
			return holder, true
		}
	}
	return caller{}, false
}

// SetKeys replaces all keys, APIKey included. Running requests go on. A tenant that no longer has a key loses
// its pins and stored responses. A server that has had several tenants keeps them apart even with one key left,
// so that removing a key makes nobody admin. After an error the old keys stay.
func (s *Server) SetKeys(keys []Key) error {
	if len(keys) == 0 {
		return errors.New("a server cannot give up its last key")
	}
	s.settingKeys.Lock()
	defer s.settingKeys.Unlock()
	ring, err := newKeyring(keys, s.guard.keys.Load())
	if err != nil {
		return err
	}
	s.guard.keys.Store(ring)
	s.pins.remove(func(tenant string, _ *pin) bool { return !ring.tenants[tenant] })
	s.forget(func(tenant string) bool { return !ring.tenants[tenant] }, time.Now())
	return nil
}
