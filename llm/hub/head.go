package hub

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/quire/quire/internal/safetensors"
	"github.com/quire/quire/llm/internal/gguf"
)

// firstHeadSize is the bytes read first, enough for most safetensors headers. A GGUF header
// includes the vocabulary, and needs a few doublings.
const firstHeadSize = 64 << 10

// A head is the start of a file, which grows as far as it is read.
type head struct {
	size  int64 // of the whole file
	read  func(dst []byte, offset int64) error
	bytes []byte
	err   error // from read
}

// readHead returns enough of a file's start to cover its header. The format's own
// parser finds out how much that is. A fault in the header is left to the next reader.
func readHead(name string, size int64, read func(dst []byte, offset int64) error) ([]byte, error) {
	h := &head{size: size, read: read}
	h.grow(firstHeadSize)
	if isGGUF(name) {
		_, _, _ = gguf.ReadHeader(h, size)
	} else {
		_, _ = safetensors.List(h, size)
	}
	return h.bytes, h.err
}

// grow reads up to the offset end, and at least doubles the head.
func (h *head) grow(end int64) {
	have := int64(len(h.bytes))
	if h.err != nil || have >= min(end, h.size) {
		return
	}
	more := make([]byte, min(max(end, 2*have), h.size)-have)
	h.err = h.read(more, have)
	h.bytes = slices.Concat(h.bytes, more)
}

func (h *head) ReadAt(dst []byte, offset int64) (int, error) {
	h.grow(offset + int64(len(dst)))
	if h.err != nil {
		return 0, h.err
	}
	n := copy(dst, h.bytes[min(offset, int64(len(h.bytes))):])
	if n < len(dst) {
		return n, io.EOF
	}
	return n, nil
}

// readRange fills dst with a file's bytes from an offset on.
func (c *client) readRange(ctx context.Context, file fileInfo, dst []byte, offset int64) error {
	return c.retry(ctx, maxAttempts, func() error {
		resp, err := c.get(ctx, file, fmt.Sprintf("bytes=%d-%d", offset, offset+int64(len(dst))-1))
		if err != nil {
			return err
		}
		defer func() { _ = resp.Body.Close() }()
		switch {
		case resp.StatusCode == http.StatusOK: // The server ignores ranges.
			_, err = io.CopyN(io.Discard, resp.Body, offset)
		case resp.StatusCode != http.StatusPartialContent:
			return c.statusError(resp, file.commit)
		case !beginsAt(resp, offset):
			return fmt.Errorf("the server sent another range than the one from byte %d", offset)
		}
		if err == nil {
			_, err = io.ReadFull(resp.Body, dst)
		}
		if err != nil {
			return transient{fmt.Errorf("the transfer of the header broke off: %w", err)}
		}
		return nil
	})
}

func beginsAt(resp *http.Response, offset int64) bool {
	return strings.HasPrefix(resp.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", offset))
}
