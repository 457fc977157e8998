package messages

import (
	"context"
	"io"
)

// PrefixEvent says that a runtime has gained or lost a prefix of whole blocks. Memory and the cache folder
// report apart, so a prefix may be gained twice before it is lost.
type PrefixEvent struct {
	Digest [32]byte // of the salt, the tokens and their keys
	Tokens int
	Gained bool
}

// Source returns what another runtime's Export writes for a prompt, of which the caller has the first tokens.
// Closing the reader must end a Read that is waiting.
type Source func(ctx context.Context, prompt Prompt, have int) (io.ReadCloser, error)
