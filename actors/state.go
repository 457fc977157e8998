package actors

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/quire/quire/internal/kind"
	"github.com/quire/quire/messages"
)

// maxStateFloats is the most in one layer's state, far beyond any model's.
const maxStateFloats = 1 << 28

// tensor is where a tensor of a layer's state lies in its group's blocks.
type tensor struct{ offset, floats int }

func (t tensor) in(block []byte) []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(&block[t.offset:][:4*t.floats][0])), t.floats)
}

// stateName spells the shapes of a layer's state. Layers that agree in them form a group.
func stateName(tensors []messages.Tensor) string {
	var shapes []string
	for _, t := range tensors {
		shapes = append(shapes, strings.ReplaceAll(strings.Trim(fmt.Sprint(t.Shape), "[]"), " ", "×"))
	}
	return fmt.Sprintf("%s, %s", kind.State{}, strings.Join(shapes, " + "))
}

// arrangeState checks and groups the recurrent layers, after all others.
func (c *Config) arrangeState(layers []layer, plan *kind.Plan) error {
	for i, declared := range c.Layers {
		if len(declared.State) == 0 {
			continue
		}
		if !reflect.DeepEqual(declared, messages.Layer{State: declared.State}) {
			return fmt.Errorf("layer %d declares both state and attention; make two layers of it", i)
		}
		name := stateName(declared.State)
		at := slices.IndexFunc(plan.States, func(g kind.Group) bool { return g.Name == name })
		if at < 0 {
			at, plan.States = len(plan.States), append(plan.States, kind.Group{Kind: kind.State{}, Name: name})
		}
		group := &plan.States[at]
		layers[i].group, group.Layers = len(plan.Groups)+at, append(group.Layers, i)
		for _, t := range declared.State {
			floats := min(len(t.Shape), 1)
			for _, size := range t.Shape {
				floats *= min(max(size, 0), maxStateFloats/max(floats, 1)+1)
			}
			if floats < 1 || floats > maxStateFloats {
				return fmt.Errorf("layer %d: state %q has shape %v, but must have a fixed size of 1 to %d numbers", i, t.Name, t.Shape, maxStateFloats)
			}
			layers[i].tensors = append(layers[i].tensors, tensor{group.BlockBytes, floats})
			group.BlockBytes += (4*floats + 63) &^ 63 // whole cache lines
		}
	}
	return nil
}

// zeroState returns zeros for the largest tensor. New sequences read these, so
// they need no block before their first step.
func (rt *Runtime) zeroState() []byte {
	floats := 0
	for _, l := range rt.layers {
		for _, t := range l.tensors {
			floats = max(floats, t.floats)
		}
	}
	return make([]byte, 4*floats)
}
