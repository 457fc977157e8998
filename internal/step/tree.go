package step

import (
	"errors"
	"fmt"
	"slices"

	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/layout"
)

// A tree's tokens are stored in the order given, each rotated for its depth. Its commit moves one path to the
// front, and is from then on a commit of the first tokens.

func (in *Input) checkTree(plan *layout.Plan) error {
	switch {
	case in.Parents == nil:
		return nil
	case len(plan.States) > 0:
		return fmt.Errorf("is a tree, which the state of layer %d cannot follow: use Drafts", plan.States[0].Layers[0])
	case in.Positions != nil || in.Scored > 0:
		return errors.New("is a tree, which takes no positions and no scored queries")
	}
	if err := attention.CheckParents(in.Parents, len(in.Tokens)); err != nil {
		return fmt.Errorf("is no tree: %w", err)
	}
	return nil
}

// keepPaths moves to the front of each tree the path that ends with token keep[i] − 1. It returns
// keep with the lengths of those paths.
func (s *Step) keepPaths(keep []int) ([]int, error) {
	var trees []int
	var paths [][]int
	for i := range s.members {
		if m := &s.members[i]; m.Parents != nil {
			trees, paths = append(trees, i), append(paths, pathTo(m.Parents, keep[i]-1))
		}
	}
	if len(trees) == 0 {
		return keep, nil
	}
	keep = slices.Clone(keep)
	for n, i := range trees {
		keep[i] = len(paths[n])
		for depth, token := range paths[n] {
			s.members[i].Tokens[depth] = s.members[i].Tokens[token]
		}
	}

	layers, size := s.rt.Plan.Layers, s.rt.Plan.BlockSize
	moveLayer := func(_, task int) {
		n, l := task/len(layers), &layers[task%len(layers)]
		view := &s.views[l.Group][trees[n]]
		for depth, token := range paths[n] { // No token lies before its depth, so none is overwritten too soon.
			if to, from := view.Past+depth, view.Past+token; to != from {
				l.CopySlots(view.Blocks[to/size], to%size, view.Blocks[from/size], from%size, 1)
			}
		}
	}
	err := s.rt.WithMemory(func() error { return s.executor.Parallel(len(trees)*len(layers), moveLayer) })
	if err != nil {
		return nil, err
	}
	return keep, nil
}

// pathTo returns the tokens from a root to one, or none for -1.
func pathTo(parents []int, token int) (path []int) {
	for ; token >= 0; token = parents[token] {
		path = append(path, token)
	}
	slices.Reverse(path)
	return path
}
