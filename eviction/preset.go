package eviction

import (
	"fmt"
	"strings"
)

// Presets returns the names that Preset knows: three policies under pressure, then those with a budget.
func Presets() []string {
	return []string{"fifo", "score", "adaptive-rkv", "window", "sum", "norm-sum", "snapkv", "rkv", "kvcrush"}
}

// Preset returns a policy with OpenVINO's constants, in sizes rounded up to whole
// blocks. Change what you like. The name may be in capitals, and with _ for -.
func Preset(name string, blockSize int) (Config, error) {
	const queries, pool, history, mass, spare = 8, 7, 8, 0.9, 2
	start, recent := roundUp(32, blockSize), roundUp(128, blockSize)
	budget := func(policy Policy, scoring Scoring) (Config, error) {
		total := start + recent + roundUp(512, blockSize)
		return Config{Policy: policy, Start: start, Recent: recent, Max: total, Scoring: scoring}, nil
	}
	switch canonical(name) {
	case "fifo":
		return Config{Policy: FIFO{}}, nil
	case "score":
		return Config{Policy: Score{}, Scoring: Scoring{Queries: queries}}, nil
	case "adaptive-rkv":
		return Config{Policy: AdaptiveRKV{Mass: mass}, Scoring: Scoring{Queries: queries}}, nil
	case "window":
		return budget(Oldest{}, Scoring{})
	case "sum":
		return budget(Sum{}, Scoring{Queries: AllQueries, Pool: pool})
	case "norm-sum":
		return budget(NormSum{}, Scoring{Queries: AllQueries, Pool: pool})
	case "snapkv":
		return budget(NormSum{}, Scoring{Queries: queries, Pool: pool})
	case "rkv":
		return budget(RKV{Mass: mass}, Scoring{Queries: queries, Pool: pool, History: history})
	case "kvcrush":
		c, err := budget(KVCrush{Of: NormSum{}, Anchor: AnchorRandom}, Scoring{Queries: queries, Pool: pool})
		c.Spare = spare
		return c, err
	}
	return Config{}, fmt.Errorf("unknown eviction policy %.40q: choose from %s", name, strings.Join(Presets(), ", "))
}

// PrefillPreset is Preset for the methods of sparse prefill: tri-shape and xattention.
func PrefillPreset(name string, blockSize int) (Prefill, error) {
	const tail = 100
	switch Method(canonical(name)) {
	case TriShape:
		start, recent := roundUp(128, blockSize), roundUp(1920, blockSize)
		return Prefill{Method: TriShape, Tail: tail, Start: start, Recent: recent}, nil
	case XAttention:
		return Prefill{Method: XAttention, Tail: tail, Threshold: 0.8, Block: 64, Stride: 8}, nil
	}
	return Prefill{}, unknownMethod(name)
}

func canonical(name string) string { return strings.ReplaceAll(strings.ToLower(name), "_", "-") }

func roundUp(tokens, blockSize int) int {
	blockSize = max(blockSize, 1)
	return ((tokens-1)/blockSize + 1) * blockSize
}
