package model

import (
	"fmt"

	"github.com/cespare/xxhash/v2"
)

// Digest hashes the settings and the weights as the files store them, so it tells
// fine-tunes of one shape apart. It does not depend on the path, the spacing of
// config.json or the layout in memory. It guards against mix-ups, not forgery.
// Options that change the results are named after the hash.
func (m *Model) Digest() string { return m.digest }

func digestOf(settings []byte, weights uint64) string {
	return fmt.Sprintf("%016x", xxhash.Sum64(fmt.Appendf(nil, "%s %016x", settings, weights)))
}
