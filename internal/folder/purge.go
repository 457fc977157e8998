package folder

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Purge removes this model's files under a salt, or all of them, whichever process wrote them.
func (f *Folder) Purge(ctx context.Context, m *messages.Purge) error {
	entries, err := f.list(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("cannot list the cache folder: %w", err)
	}

	// A file need not name its salt, but then its ancestors lead there.
	root := private.SaltDigest(m.Salt)
	descendants := map[*entry]bool{}
	children := childrenOf(entries)
	for next := children[root]; len(next) > 0; next = next[1:] {
		descendants[next[0]] = true
		next = append(next, children[next[0].file.digest]...)
	}

	var failure error
	for _, e := range entries {
		unreadable := e.file == nil // It could be anybody's.
		if strings.HasPrefix(e.name, f.prefix) && (m.All || unreadable || e.file.root == root || descendants[e]) {
			if err := f.remove(e); err != nil {
				failure = fmt.Errorf("cannot remove a file from the cache folder: %w", err)
			}
		}
	}
	return failure
}
