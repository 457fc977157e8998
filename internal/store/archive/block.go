package archive

import (
	"errors"
	"slices"

	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/messages/private"
)

// Block is one logical block of a cached prefix. Its physical blocks follow in the order of their groups.
type Block struct {
	Parent []byte       `json:"parent"` // the digest of the salt and the tokens before
	Tokens []int32      `json:"tokens"`
	Keys   list[[]byte] `json:"keys,omitempty"` // by token, if any has one
	Groups []bool       `json:"groups"`         // that have a block

	// These are optional.
	Root []byte `json:"root,omitempty"` // the digest of the salt alone
	Ends []int  `json:"ends,omitempty"` // counts of the tokens after which a prompt or a sequence ended
}

// DescribeBlock returns the header of blocks that are written back.
func DescribeBlock(blocks *private.WriteBack) *Block {
	b := &Block{Parent: blocks.Parent[:], Root: blocks.Root[:], Ends: blocks.Ends}
	keyed := slices.ContainsFunc(blocks.Tokens, func(t private.KeyedToken) bool { return t.Keys != "" })
	for _, token := range blocks.Tokens {
		b.Tokens = append(b.Tokens, token.ID)
		if keyed {
			b.Keys = append(b.Keys, []byte(token.Keys))
		}
	}
	for _, memory := range blocks.Memory {
		b.Groups = append(b.Groups, memory != nil)
	}
	return b
}

// Check checks the header, and returns what its blocks are found by.
func (b *Block) Check(plan *layout.Plan) (parent [32]byte, tokens []private.KeyedToken, err error) {
	if b == nil || len(b.Parent) != len(parent) || len(b.Groups) != len(plan.Groups)+len(plan.States) ||
		len(b.Tokens) == 0 || len(b.Tokens) > plan.BlockSize || len(b.Keys) > 0 && len(b.Keys) != len(b.Tokens) {
		return parent, nil, errors.New("its header describes no block of this runtime")
	}
	outside := func(end int) bool { return end < 1 || end > len(b.Tokens) }
	if len(b.Ends) > len(b.Tokens) || slices.ContainsFunc(b.Ends, outside) {
		return parent, nil, errors.New("its header has ends outside its tokens")
	}
	tokens = private.WithKeys(b.Tokens, 0, nil)
	for i, keys := range b.Keys {
		tokens[i].Keys = string(keys)
	}
	return [32]byte(b.Parent), tokens, nil
}

// BlockBytes returns the size of what follows a header that has passed Check.
func (b *Block) BlockBytes(plan *layout.Plan) (bytes int64) {
	for g, group := range plan.All() {
		if b.Groups[g] {
			bytes += int64(group.BlockBytes + checksumBytes)
		}
	}
	return bytes
}
