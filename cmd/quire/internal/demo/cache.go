package demo

import (
	"fmt"
	"strings"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
	"github.com/quire/quire/eviction"
	"github.com/quire/quire/messages"
)

const maxBlocks = 1 << 20

// cacheOptions are those of the cache command.
type cacheOptions struct {
	block, blocks, window, chunk, interval, stateBlocks       int
	full, state, keepWindows, noPrefixCache, learnedPositions bool

	policy             string
	start, recent, max int
	rotate             bool
}

// cache replaces the runtime. The old one stays if the new one fails to start.
func (s *session) cache(a arguments) (any, error) {
	options := cacheOptions{block: 8, blocks: 4096}
	for _, word := range a.options {
		if err := options.set(word); err != nil {
			return nil, err
		}
	}
	config := options.config()
	config.System = s.system
	var err error
	config.Eviction, err = options.eviction()
	if err != nil {
		return nil, err
	}
	runtime, err := actors.Start(config)
	if err != nil {
		return nil, err
	}
	if s.runtime != nil {
		err = s.runtime.Close()
	}
	s.runtime = runtime
	s.layers = config.Layers
	s.sequences = map[string]*actors.Sequence{}
	s.nextID = 0
	s.pins = map[string]*actors.Pin{}
	return "ok", err
}

func (o *cacheOptions) set(word string) (err error) {
	key, value, hasValue := strings.Cut(word, "=")
	key = strings.ToLower(key)
	if hasValue {
		key += "="
	}
	switch key {
	case "block=":
		o.block, err = integerWithin("block", value, 4, 256)
	case "blocks=":
		o.blocks, err = integerWithin("blocks", value, 1, maxBlocks)
	case "window=":
		o.window, err = integerWithin("window", value, 1, attention.MaxPosition)
	case "chunk=":
		o.chunk, err = integerWithin("chunk", value, 1, attention.MaxPosition)
	case "interval=":
		o.interval, err = integerWithin("interval", value, 1, maxBlocks)
	case "state-blocks=":
		o.stateBlocks, err = integerWithin("state-blocks", value, 2, maxBlocks)
	case "evict=":
		o.policy = value
	case "start=":
		o.start, err = integerWithin("start", value, 0, maxBlocks)
	case "recent=":
		o.recent, err = integerWithin("recent", value, 0, maxBlocks)
	case "max=":
		o.max, err = integerWithin("max", value, 1, maxBlocks)
	case "rotate":
		o.rotate = true
	case "state":
		o.state = true
	case "full":
		o.full = true
	case "keep-windows":
		o.keepWindows = true
	case "no-prefix-cache":
		o.noPrefixCache = true
	case "learned-positions":
		o.learnedPositions = true
	default:
		err = fmt.Errorf("unknown option %.40q; there are block=B, blocks=N, full, window=W, chunk=W, state, "+
			"interval=N, state-blocks=N, keep-windows, no-prefix-cache, learned-positions, "+
			"evict=POLICY, start=N, recent=N, max=N, rotate", word)
	}
	return err
}

// eviction returns a preset with the script's sizes, since the preset's own are far too large for a script.
func (o *cacheOptions) eviction() (c eviction.Config, err error) {
	if o.policy != "" {
		c, err = eviction.Preset(o.policy, o.block)
	}
	c.Start = o.start
	c.Recent = o.recent
	c.Max = o.max
	c.Rotate = o.rotate
	return c, err
}

func (o *cacheOptions) config() actors.Config {
	config := actors.Config{
		BlockSize: o.block, Type: asm.F32, KeepWindows: o.keepWindows, NoPrefixCache: o.noPrefixCache,
	}
	config.CheckpointInterval = o.interval
	config.MaxStateBlocks = o.stateBlocks
	addLayer := func(window int, chunked bool) {
		layer := messages.Layer{Heads: 1, KeyDim: headSize, Window: window, Chunked: chunked}
		if !o.learnedPositions {
			layer.RoPE = &messages.RoPE{Frequencies: []float64{frequency}}
		}
		config.Layers = append(config.Layers, layer)
	}
	if o.full || o.window == 0 && o.chunk == 0 {
		addLayer(0, false)
	}
	if o.window > 0 {
		addLayer(o.window, false)
	}
	if o.chunk > 0 {
		addLayer(o.chunk, true)
	}

	layout := asm.Layout{Type: config.Type, BlockSize: o.block, KeyDim: headSize, ValueDim: headSize}
	blockBytes := layout.Bytes()
	if o.keepWindows { // The layers then form one group, whose blocks hold them all.
		blockBytes *= len(config.Layers)
	}
	config.Memory = int64(o.blocks) * int64(blockBytes)
	if o.state { // State blocks get the size of KV blocks, so that blocks=N counts both.
		state := messages.Tensor{Name: "state", Shape: []int{blockBytes / 4}}
		config.Layers = append(config.Layers, messages.Layer{State: []messages.Tensor{state}})
	}
	return config
}
