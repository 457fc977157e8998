package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/quire/quire/internal/store/archive"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Purge removes this model's files under a salt, or all of them. That includes those of other
// processes, and those that were saved with another cache type, block size or kernel tier.
func (s *Store) Purge(ctx context.Context, m *messages.Purge) error {
	entries, err := s.list(ctx)
	if err != nil {
		return fmt.Errorf("cannot list the cache folder: %w", err)
	}
	files, failure := s.filesOfModel(ctx, entries, m.All)
	if !m.All {
		files = underSalt(files, m.Salt)
	}
	for _, file := range files {
		if err := s.remove(ctx, file.entry); err != nil {
			failure = fmt.Errorf("cannot remove a file from the cache folder: %w", err)
		}
	}
	return failure
}

// linkedFile is a file with its links in the tree of prefixes, which is the same in every layout.
type linkedFile struct {
	*entry
	digest, parent, root [32]byte
}

// filesOfModel returns the entries that are this model's. If unlinked will do, it reads as few as it can.
func (s *Store) filesOfModel(ctx context.Context, entries []*entry, unlinked bool) (files []linkedFile, failure error) {
	isModel := map[string]bool{s.prefix: true} // by the prefix of a name, once one such file has been read
	for _, e := range entries {
		parts := ours.FindStringSubmatch(e.Name)
		file := linkedFile{entry: e}
		_, _ = hex.Decode(file.digest[:], []byte(parts[2])) // The pattern has checked it.
		switch is, known := isModel[parts[1]]; {
		case e.file != nil:
			file.parent, file.root = e.file.parent, e.file.root
		case !known || is && !unlinked:
			header, err := s.readAnyHeader(ctx, e.Name)
			if err != nil {
				failure = cmp.Or(failure, purgeFailure(err))
				continue
			}
			isModel[parts[1]] = bytes.HasPrefix(header.Identity, []byte(s.Identity+" with "))
			copy(file.parent[:], header.Block.Parent)
			copy(file.root[:], header.Block.Root)
		}
		if isModel[parts[1]] {
			files = append(files, file)
		}
	}
	return files, failure
}

// purgeFailure returns the error for a file that may hold a prompt and could not be read.
func purgeFailure(err error) error {
	if _, removed := errors.AsType[badFile](err); removed || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return fmt.Errorf("cannot tell whose a file in the cache folder is: %w", err)
}

func (s *Store) readAnyHeader(ctx context.Context, name string) (*archive.Header, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, readTimeout, errSlow)
	defer cancel()
	var r *archive.Reader
	err := s.get(ctx, name, func(source io.ReadSeeker) (err error) {
		r, err = archive.ReadAny(source)
		if err == nil && r.Header.Block == nil {
			err = errors.New("its header describes no block")
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return &r.Header, nil
}

// underSalt returns the files of one salt. A file need not name its salt, but then its ancestors lead there.
func underSalt(files []linkedFile, salt string) (under []linkedFile) {
	root, children := private.SaltDigest(salt), map[[32]byte][]linkedFile{}
	for _, file := range files {
		if file.root == root || file.parent == root {
			under = append(under, file)
		} else {
			children[file.parent] = append(children[file.parent], file)
		}
	}
	for i := 0; i < len(under); i++ {
		under = append(under, children[under[i].digest]...)
		delete(children, under[i].digest)
	}
	return under
}
