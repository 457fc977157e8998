package main

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm"
)

// byteSize is a flag in bytes, written like 768KiB or 2GB.
type byteSize int64

func (s *byteSize) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	// The parser drops commas, which would read 1,5GB as 15 GB.
	if err != nil || n == 0 || n > math.MaxInt64 || bytes.ContainsRune(text, ',') {
		return fmt.Errorf("%q is not a size such as 768KiB or 1.5GB", text)
	}
	*s = byteSize(n)
	return nil
}

// count is a flag that must be positive, since 0 stands for a flag that is absent.
type count int

func (c *count) UnmarshalText(text []byte) error {
	n, err := strconv.Atoi(string(text))
	if err != nil || n < 1 {
		return fmt.Errorf("%q is not a whole number from 1 up", text)
	}
	*c = count(n)
	return nil
}

// seed is a flag that is a number, or -1 for a random one.
type seed struct{ fixed *uint64 }

func (s *seed) UnmarshalText(text []byte) error {
	if string(text) == "-1" {
		s.fixed = nil
		return nil
	}
	n, err := strconv.ParseUint(string(text), 0, 64)
	if err != nil {
		return fmt.Errorf("%q is not a whole number from 0 up, or -1 for a random seed", text)
	}
	s.fixed = &n
	return nil
}

type runtimeFlags struct {
	KVType    asm.Type `name:"kv-type" placeholder:"TYPE" help:"Type of the cache: f16 (default), bf16, f32 or q8."`
	BlockSize count    `placeholder:"N" help:"Tokens per block, a power of two from 4 to 256 (default 32)."`
	Workers   count    `placeholder:"N" help:"Attention actors (default: one per processor)."`
	Kernels   asm.Tier `placeholder:"TIER" help:"Force kernels: auto (default), go, avx2, avx512 or neon."`
}

// weightFlags change how a model's weights are held and multiplied.
type weightFlags struct {
	Quantize     string `placeholder:"TYPE" help:"Round weights that are stored as floats to q8_0 or q4_0 as they load; changes answers."`
	BF16Products bool   `name:"bf16-products" help:"Multiply weights that are stored as floats in bf16, with AVX512_BF16; changes answers."`
}

// modelFlags are shared by every command that runs a model.
type modelFlags struct {
	Model              string       `short:"m" default:"${model}" help:"A GGUF file, a folder or a hub name, such as owner/repo or owner/repo:Q4_K_M."`
	ChatTemplate       string       `placeholder:"FILE" type:"path" help:"A Jinja chat template to use instead of the model's own."`
	Pooling            string       `placeholder:"MODE" help:"Pooling of an encoder that embeds: cls, mean or lasttoken (default: the model's)."`
	CacheMemory        byteSize     `placeholder:"SIZE" help:"Budget of the cache, such as 768KiB or 2GB (default: half the memory that the weights leave, up to 4GiB)."`
	CacheBlocks        count        `placeholder:"N" help:"Budget of the cache in KV blocks instead; recurrent state gets room on top."`
	MaxStateBlocks     count        `placeholder:"N" help:"Most blocks of recurrent state, checkpoints included; a running sequence takes 2 (default: no cap)."`
	CheckpointInterval count        `placeholder:"N" help:"Tokens between checkpoints of state and windows (default: from their size)."`
	MaxContext         count        `placeholder:"N" help:"Most tokens in a prompt and its answer (default: the model's)."`
	MaxBatchTokens     count        `placeholder:"N" help:"Most tokens in one step (default 512)."`
	MaxSequences       count        `placeholder:"N" help:"Most sequences in one step; more take turns (default 64)."`
	MaxQueue           count        `placeholder:"N" help:"Most requests that wait, to start or for their turn (default 256)."`
	Speculate          count        `placeholder:"N" help:"Draft up to N tokens a step, from the context or with --draft-model; changes no answer."`
	DraftModel         string       `placeholder:"MODEL" help:"A small model with the same vocabulary that drafts, up to 4 tokens a step by default."`
	DraftQuantize      string       `placeholder:"TYPE" help:"As --quantize, for the draft model."`
	NoPrefixCache      bool         `help:"Reuse no tokens between requests."`
	KeepWindows        bool         `help:"Keep the blocks behind sliding windows too."`
	ContextShift       bool         `help:"Run past the context: keep its head, drop half the rest, and shift."`
	KeepTokens         count        `placeholder:"N" help:"Tokens at the head that --context-shift keeps (default 64, or a quarter of a shorter context)."`
	CacheDir           string       `placeholder:"DIR" type:"path" help:"Save prefixes in this folder, and reuse them from there."`
	CacheDirSize       byteSize     `placeholder:"SIZE" help:"Size limit of --cache-dir (default 8GiB)."`
	Weights            weightFlags  `embed:""`
	Runtime            runtimeFlags `embed:""`
	Lossy              lossyFlags   `embed:"" group:"Lossy"`
}

// Validate refuses a flag that conflicts with another, or has no effect without another.
func (f *modelFlags) Validate() error {
	switch {
	case f.CacheBlocks != 0 && f.CacheMemory != 0:
		return errors.New("give --cache-memory or --cache-blocks, not both")
	case f.KeepTokens != 0 && !f.ContextShift:
		return errors.New("--keep-tokens needs --context-shift")
	case f.DraftQuantize != "" && f.DraftModel == "":
		return errors.New("--draft-quantize needs --draft-model")
	case f.CacheDirSize != 0 && f.CacheDir == "":
		return errors.New("--cache-dir-size needs --cache-dir")
	}
	_, _, err := f.Lossy.configs(int(f.Runtime.BlockSize))
	return err
}

func (f *modelFlags) template(c *console) (string, error) {
	if f.ChatTemplate == "" {
		return "", nil
	}
	source, err := readFile(c.ctx, f.ChatTemplate)
	if err == nil && strings.TrimSpace(source) == "" {
		err = fmt.Errorf("the chat template %s is empty", f.ChatTemplate)
	}
	return source, err
}

func (f *modelFlags) config(c *console, progress *progress) (llm.Config, error) {
	evict, prefill, err := f.Lossy.configs(int(f.Runtime.BlockSize))
	if err != nil {
		return llm.Config{}, err
	}
	template, err := f.template(c)
	if err != nil {
		return llm.Config{}, err
	}
	return llm.Config{
		Model: f.Model, Progress: progress.download, LoadProgress: progress.load, ChatTemplate: template,
		CacheMemory: int64(f.CacheMemory), MaxContext: int(f.MaxContext), MaxBatchTokens: int(f.MaxBatchTokens),
		CacheBlocks: int(f.CacheBlocks), MaxStateBlocks: int(f.MaxStateBlocks),
		CheckpointInterval: int(f.CheckpointInterval),
		MaxSequences:       int(f.MaxSequences), MaxQueue: int(f.MaxQueue), Speculate: int(f.Speculate),
		NoPrefixCache: f.NoPrefixCache, KVType: f.Runtime.KVType, BlockSize: int(f.Runtime.BlockSize),
		Workers: int(f.Runtime.Workers), Kernels: f.Runtime.Kernels, KeepWindows: f.KeepWindows,
		ContextShift: f.ContextShift, KeepTokens: int(f.KeepTokens),
		CacheDir: f.CacheDir, CacheDirSize: int64(f.CacheDirSize),
		Eviction: evict, SparsePrefill: prefill, Pooling: f.Pooling,
		Quantize: f.Weights.Quantize, BF16Products: f.Weights.BF16Products,
		DraftModel: f.DraftModel, DraftQuantize: f.DraftQuantize,
		Logger: slog.New(slog.NewTextHandler(c.errOut, &slog.HandlerOptions{Level: slog.LevelWarn})),
	}, nil
}

// with opens a model that generates, hands it to use, and closes it.
func (f *modelFlags) with(c *console, use func(*llm.Model) error) error {
	progress := newProgress(c)
	config, err := f.config(c, progress)
	if err != nil {
		return err
	}
	config.Task = llm.Generation
	model, err := llm.Open(c.ctx, config)
	progress.end()
	if err != nil {
		return err
	}
	return errors.Join(use(model), model.Close())
}
