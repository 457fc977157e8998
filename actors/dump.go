package actors

import (
	"context"

	"github.com/quire/quire/internal/inspect"
	"github.com/quire/quire/messages/private"
)

// The fields and methods of these types are documented in package internal/inspect.
type (
	// Dump is all that is in the cache: its Stats, Tokens, Sequences and Blocks. It marshals to JSON.
	// Summary, Map, BySequence and ByBlock draw it as text, and Decode adds the tokens' text.
	Dump = inspect.Dump
	// DumpedSequence is a sequence's Description, and its Runs of tokens.
	DumpedSequence = inspect.DumpedSequence
	// DumpedBlock is a block's Number, Group and Holders, and its Runs or its State.
	DumpedBlock = inspect.DumpedBlock
	// DumpedState is what a block of state stands for.
	DumpedState = inspect.DumpedState
	// DumpedRun is Tokens at consecutive positions in consecutive slots of a block.
	DumpedRun = inspect.DumpedRun

	// BlockMap is who holds which block. It has no block's tokens, and so is light enough to poll.
	BlockMap = inspect.BlockMap
	// MappedBlock is a block's Group, Holders and oldest Owner.
	MappedBlock = inspect.MappedBlock
	// MappedSequence is a sequence's Label, Length, Blocks and Last tokens.
	MappedSequence = inspect.MappedSequence
)

// Dump returns all that is in the cache.
func (rt *Runtime) Dump(ctx context.Context) (*Dump, error) {
	return inspect.NewDump(ctx, rt.core, private.SaltFilter{})
}

// DumpOf is Dump as if the cache held only what belongs to one salt. Its counts of past events are zero.
func (rt *Runtime) DumpOf(ctx context.Context, salt string) (*Dump, error) {
	return inspect.NewDump(ctx, rt.core, private.SaltFilter{Only: true, Salt: salt})
}

// BlockMap returns who holds which block, and at most lastTokens of each sequence's last tokens.
func (rt *Runtime) BlockMap(ctx context.Context, lastTokens int) (*BlockMap, error) {
	return inspect.NewBlockMap(ctx, rt.core, private.SaltFilter{}, lastTokens)
}

// BlockMapOf is to BlockMap what DumpOf is to Dump.
func (rt *Runtime) BlockMapOf(ctx context.Context, salt string, lastTokens int) (*BlockMap, error) {
	return inspect.NewBlockMap(ctx, rt.core, private.SaltFilter{Only: true, Salt: salt}, lastTokens)
}
