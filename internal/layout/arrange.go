package layout

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
	"github.com/quire/quire/messages"
)

// MaxTensorNumbers is the most in one tensor of state, far beyond any model's.
const MaxTensorNumbers = 1 << 28

// Arrange checks a model's layers and groups them. It completes settings, a plan that has all but
// its layers and groups; an Interval of 0 is derived.
func Arrange(settings Plan, layers []messages.Layer) (*Plan, error) {
	if len(layers) == 0 {
		return nil, errors.New("no layers are declared")
	}
	p := &settings
	smallest := p.shapeOf(&messages.Layer{Heads: 1, KeyDim: 1})
	if err := smallest.Check(); err != nil { // These faults are no layer's.
		return nil, err
	}

	p.Layers, p.Shiftable = make([]Layer, len(layers)), true
	for _, recurrent := range []bool{false, true} { // State groups are numbered last.
		for i := range layers {
			if len(layers[i].State) > 0 != recurrent {
				continue
			}
			if err := p.addLayer(layers, i); err != nil {
				return nil, fmt.Errorf("layer %d: %w", i, err)
			}
		}
	}
	p.Interval = cmp.Or(p.Interval, p.defaultInterval())
	return p, p.checkLossy()
}

func (p *Plan) addLayer(layers []messages.Layer, index int) error {
	p.Layers[index].Owner = index
	if len(layers[index].State) > 0 {
		return p.addStateLayer(index, &layers[index])
	}
	if err := checkOwnKind(layers[:index], &layers[index]); err != nil {
		return err
	}
	return p.addKVLayer(index, &layers[index])
}

// checkOwnKind checks a layer's Kind, if it has one. Layers are grouped by their kinds' names.
func checkOwnKind(earlier []messages.Layer, declared *messages.Layer) error {
	switch same := func(l messages.Layer) bool { return reflect.DeepEqual(l.Kind, declared.Kind) }; {
	case declared.Kind == nil:
		return nil
	case declared.Window != 0 || declared.Chunked:
		return errors.New("it declares both a Kind and a window")
	case slices.ContainsFunc(earlier, same):
		return nil
	}
	if err := checkKind(declared.Kind); err != nil {
		return err
	}
	for i, other := range earlier {
		if other.Kind != nil && other.Kind.String() == declared.Kind.String() {
			return fmt.Errorf("its kind differs from that of layer %d, but has the same name %q", i, declared.Kind)
		}
	}
	return nil
}

func (p *Plan) shapeOf(declared *messages.Layer) attention.Shape {
	return attention.Shape{
		Heads: declared.Heads, KVHeads: cmp.Or(declared.KVHeads, declared.Heads),
		Layout: asm.Layout{
			Type: p.Type, BlockSize: p.BlockSize,
			KeyDim: declared.KeyDim, ValueDim: cmp.Or(declared.ValueDim, declared.KeyDim), Latent: declared.Latent,
		},
	}
}

func (p *Plan) addKVLayer(index int, declared *messages.Layer) error {
	l := &p.Layers[index]
	l.Call = attention.Call{
		Shape: p.shapeOf(declared), Scale: declared.Scale, Window: declared.Window, Chunked: declared.Chunked,
		SoftCap: declared.SoftCap, Slopes: slices.Clone(declared.Slopes), Sinks: slices.Clone(declared.Sinks),
		Finite: true,
		Sparse: attention.Tiling{Block: p.Prefill.Block, Stride: p.Prefill.Stride},
	}
	if declared.Kind != nil {
		l.FirstVisible = declared.Kind.FirstVisible
	}
	if rope := declared.RoPE; rope != nil {
		l.RoPE = attention.RoPE(*rope)
		l.RoPE.Frequencies = slices.Clone(rope.Frequencies)
	} else {
		p.Shiftable = false
	}
	if err := l.Check(); err != nil {
		return err
	}
	l.Kind = kindOf(declared).String()
	if declared.SharesKV != nil {
		return p.share(index, *declared.SharesKV)
	}
	p.addToGroup(index, declared)
	return nil
}

// share points a layer at an earlier one's keys and values.
func (p *Plan) share(index, earlier int) error {
	if earlier < 0 || earlier >= index || p.Layers[earlier].Heads == 0 {
		return fmt.Errorf("it shares the keys and values of layer %d, which is no earlier layer that has any", earlier)
	}
	l, other := &p.Layers[index], &p.Layers[earlier]
	switch {
	case l.KVHeads != other.KVHeads || l.Layout != other.Layout:
		return fmt.Errorf("it shares the keys and values of layer %d, but declares %s for that layer's %s",
			earlier, shapeName(&l.Shape), shapeName(&other.Shape))
	case l.Kind != other.Kind:
		return fmt.Errorf("it shares the keys and values of layer %d, but its kind is %q and that layer's %q",
			earlier, l.Kind, other.Kind)
	case !reflect.DeepEqual(l.RoPE, other.RoPE):
		return fmt.Errorf("it shares the keys and values of layer %d, but declares another RoPE", earlier)
	}
	l.Mode, l.Owner, l.Group, l.Offset = attention.AttendOnly, other.Owner, other.Group, other.Offset
	return nil
}

func shapeName(s *attention.Shape) string {
	if s.Latent {
		return fmt.Sprintf("%d×%d latent", s.KVHeads, s.KeyDim)
	}
	return fmt.Sprintf("%d×%d+%d", s.KVHeads, s.KeyDim, s.ValueDim)
}

// addToGroup gives a layer its place in the blocks of the layers of its kind and shape.
func (p *Plan) addToGroup(index int, declared *messages.Layer) {
	l := &p.Layers[index]
	kind := keptKind(declared, p.KeepWindows)
	seesAll := declared.Window == 0 && declared.Kind == nil
	name := fmt.Sprintf("%s, %s", kind, shapeName(&l.Shape))
	if p.Eviction.Budgeted() && seesAll { // Each layer chooses its own blocks, so it needs its own table.
		name = fmt.Sprintf("layer %d, %s", index, name)
	}
	l.Group = slices.IndexFunc(p.Groups, func(g Group) bool {
		return g.Name == name && reflect.DeepEqual(g.Kind, kind)
	})
	if l.Group < 0 {
		l.Group = len(p.Groups)
		p.Groups = append(p.Groups, Group{Kind: kind, Name: name, Lossy: seesAll})
	}
	group := &p.Groups[l.Group]
	l.Offset = group.BlockBytes
	group.Layers = append(group.Layers, index)
	group.BlockBytes += l.BlockBytes()
}

func (p *Plan) addStateLayer(index int, declared *messages.Layer) error {
	if !reflect.DeepEqual(*declared, messages.Layer{State: declared.State}) {
		return errors.New("it declares both state and attention; make two layers of it")
	}
	l := &p.Layers[index]
	l.Kind = stateName(declared.State)
	at := slices.IndexFunc(p.States, func(g Group) bool { return g.Name == l.Kind })
	if at < 0 {
		at = len(p.States)
		p.States = append(p.States, Group{Name: l.Kind})
	}
	group := &p.States[at]
	l.Group = len(p.Groups) + at
	group.Layers = append(group.Layers, index)
	for _, declared := range declared.State {
		t := Tensor{Offset: group.BlockBytes, Numbers: numbersIn(declared.Shape), Type: declared.Precision.Type()}
		if t.Numbers < 1 || t.Numbers > MaxTensorNumbers {
			return fmt.Errorf("state %q has shape %v, but must have a fixed size of 1 to %d numbers",
				declared.Name, declared.Shape, MaxTensorNumbers)
		}
		if t.Type.Size() == 0 {
			return fmt.Errorf("state %q has the unknown precision %d", declared.Name, declared.Precision)
		}
		l.Tensors = append(l.Tensors, t)
		group.BlockBytes += (t.Numbers*t.Type.Size() + 63) &^ 63 // whole cache lines
	}
	return nil
}

// numbersIn multiplies a shape out. It stops growing once it is beyond MaxTensorNumbers.
func numbersIn(shape []int) int {
	numbers := min(len(shape), 1)
	for _, size := range shape {
		numbers *= min(max(size, 0), MaxTensorNumbers/max(numbers, 1)+1)
	}
	return numbers
}

// stateName spells the shapes of a layer's state, and any type but f32.
func stateName(tensors []messages.Tensor) string {
	var shapes []string
	for _, t := range tensors {
		shape := strings.ReplaceAll(strings.Trim(fmt.Sprint(t.Shape), "[]"), " ", "×")
		if t.Precision != messages.Float32 {
			shape += " " + t.Precision.Type().String()
		}
		shapes = append(shapes, shape)
	}
	return "state, " + strings.Join(shapes, " + ")
}

// defaultInterval makes a checkpoint about as large as the keys and values that grow between two.
func (p *Plan) defaultInterval() int {
	growing, checkpoint := 0.0, float64(p.StateBytes())
	for _, group := range p.Groups {
		if group.Drops() {
			checkpoint += float64(p.Blocks(group.MaxVisible(Unbounded))) * float64(group.BlockBytes)
		} else {
			growing += float64(group.BlockBytes)
		}
	}
	const fewestBlocks, mostBlocks = 8, 256
	return p.BlockSize * int(min(max(checkpoint/max(growing, 1)+1, fewestBlocks), mostBlocks))
}

// checkLossy refuses the lossy features where the layers cannot have them.
func (p *Plan) checkLossy() error {
	if err := cmp.Or(p.Eviction.Check(p.BlockSize), p.Prefill.Check(p.BlockSize)); err != nil {
		return err
	}
	switch {
	case p.Eviction.Policy == nil && p.Prefill.Method == "":
		return nil
	case !slices.ContainsFunc(p.Layers, func(l Layer) bool { return l.Kind == full{}.String() }):
		return errors.New("eviction and sparse prefill act on layers with full attention, and there are none")
	case p.KeepWindows:
		return errors.New("eviction and sparse prefill do not go with keeping windows, which is for exact rollback")
	case p.Eviction.Rotate && !p.Shiftable:
		return errors.New("eviction cannot rotate keys: the model has learned positions, or a layer declares no RoPE")
	}
	return nil
}
