package private

import "github.com/quire/quire/messages"

// Prefixes computes the digests of a prompt's prefixes, hashing each full block once.
type Prefixes struct {
	prompt    *messages.Prompt
	blockSize int
	blocks    [][32]byte // by the number of full blocks, from 0
}

// NewPrefixes returns the prefixes of a prompt, which must not change meanwhile.
func NewPrefixes(prompt *messages.Prompt, blockSize int) *Prefixes {
	return &Prefixes{prompt, blockSize, [][32]byte{SaltDigest(prompt.Salt)}}
}

// Know supplies the digest of the next full block, to save computing it.
func (p *Prefixes) Know(digest [32]byte) { p.blocks = append(p.blocks, digest) }

// Digest returns the digest of the prompt's first tokens.
func (p *Prefixes) Digest(tokens int) [32]byte {
	full := tokens / p.blockSize
	for known := len(p.blocks) - 1; known < full; known++ {
		p.Know(Digest(p.blocks[known], p.Tokens((known+1)*p.blockSize)))
	}
	if tokens%p.blockSize == 0 {
		return p.blocks[full]
	}
	return Digest(p.blocks[full], p.Tokens(tokens))
}

// Tokens returns the last block of the prompt's first tokens, which may be partial.
func (p *Prefixes) Tokens(tokens int) []KeyedToken {
	first := (tokens - 1) / p.blockSize * p.blockSize
	return WithKeys(p.prompt.Tokens[first:tokens], first, p.prompt.Keys)
}
