package op

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// An input lists the dtypes and shapes that a named tensor may have.
type input struct {
	name   string
	need   need
	dtypes []string
	shapes []string
}

type need int

const (
	required need = iota
	optional      // off if absent or empty
)

var (
	anyFloat = []string{"F32", "F16", "BF16"}
	f32OrF16 = []string{"F32", "F16"}
	i32      = []string{"I32"}
	scalar   = []string{"[]", "[1]"}
)

// inputs are in OpenVINO's order.
var inputs = []input{
	{"query", required, anyFloat, []string{"[T,H·Dk]"}},
	{"key", required, anyFloat, []string{"[T,G·Dk]"}},
	{"value", required, anyFloat, []string{"[T,G·Dv]"}},
	{"key_cache", required, anyFloat, []string{"[N,G,B,Dk]"}},
	{"value_cache", required, anyFloat, []string{"[N,G,B,Dv]"}},
	{"past_lens", required, i32, []string{"[S]"}},
	{"subsequence_begins", required, i32, []string{"[S+1]"}},
	{"block_indices", required, i32, []string{"[blocks]"}},
	{"block_indices_begins", required, i32, []string{"[S+1]"}},
	{"scale", optional, anyFloat, scalar},
	{"sliding_window", optional, i32, scalar},
	{"alibi_slopes", optional, anyFloat, []string{"[H]"}},
	{"max_context_len", optional, i32, scalar},
	{"score_aggregation_window", optional, i32, []string{"[S]", "[]", "[1]"}},
	{"rotated_block_indices", optional, i32, []string{"[R]"}},
	{"rotation_deltas", optional, i32, []string{"[R,1]", "[R,B]", "[R]"}},
	{"rotation_trig_lut", optional, f32OrF16, []string{"[C,Dk]", "[C·Dk]"}},
	{"xattention_threshold", optional, f32OrF16, []string{"[S]"}},
	{"xattention_block_size", optional, i32, scalar},
	{"xattention_stride", optional, i32, scalar},
	{"sinks", optional, anyFloat, []string{"[1,H,1,1]"}},
	{"adaptive_rkv_start_size", optional, i32, scalar},
	{"adaptive_rkv_evictable_sizes", optional, i32, []string{"[S]"}},
	{"adaptive_rkv_diversity_block_set_indices", optional, i32, []string{"[blocks]"}},
	{"adaptive_rkv_diversity_block_set_indices_begins", optional, i32, []string{"[S+1]"}},
	{"token_type_ids", optional, i32, []string{"[T]", "[1,T]"}},
	{"qq_bias", optional, []string{"U8"}, []string{"[Σn²]"}},
	{"qq_bias_begins", optional, i32, []string{"[S+1]"}},
}

// check checks names, dtypes and ranks, and the sizes that an Op's flat slices
// would hide. The Op checks the rest.
func (f file) check() error {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if !slices.ContainsFunc(inputs, func(in input) bool { return in.name == name }) {
			return fmt.Errorf("%.80q is not the name of an input", name)
		}
	}
	for _, in := range inputs {
		if in.need == required || !f.empty(in.name) {
			if err := f.checkInput(in); err != nil {
				return err
			}
		}
	}
	return f.checkRotation()
}

func (f file) checkInput(in input) error {
	switch t, present := f[in.name]; {
	case !present:
		return fmt.Errorf("%s is missing", in.name)
	case !slices.Contains(in.dtypes, t.Dtype):
		return fmt.Errorf("%s has dtype %s, but must be %s", in.name, t.Dtype, strings.Join(in.dtypes, " or "))
	case !slices.ContainsFunc(in.shapes, func(form string) bool { return fits(t.Shape, form) }):
		return fmt.Errorf("%s has shape %v, but must be %s", in.name, t.Shape, strings.Join(in.shapes, " or "))
	}
	return nil
}

// fits reports whether a shape has the rank of a form such as [1,H,1,1], and a 1 wherever the form does.
func fits(shape []int, form string) bool {
	axes := strings.FieldsFunc(form, func(r rune) bool { return strings.ContainsRune("[,]", r) })
	return slices.EqualFunc(shape, axes, func(size int, axis string) bool { return axis != "1" || size == 1 })
}

func (f file) checkRotation() error {
	if f.empty("rotated_block_indices") {
		return nil
	}
	blocks := f["rotated_block_indices"].Shape[0]
	keyDim := f["key_cache"].Shape[3]
	deltas := f["rotation_deltas"].Shape
	table := f["rotation_trig_lut"].Shape
	switch {
	case len(deltas) > 0 && deltas[0] != blocks:
		return fmt.Errorf("rotation_deltas has shape %v, but rotated_block_indices lists %d blocks", deltas, blocks)
	case len(table) == 2 && table[1] != keyDim:
		return fmt.Errorf("rotation_trig_lut has shape %v, but key_cache's head size is %d", table, keyDim)
	}
	return nil
}
