package soak

import (
	"slices"

	"github.com/quire/quire/internal/naive"
	"github.com/quire/quire/messages"
)

// crossAttend has a new sequence attend to what another holds, which may end meanwhile.
func (u *user) crossAttend(source *sequence) error {
	layer := slices.IndexFunc(u.config.Layers, func(l messages.Layer) bool { return l.Heads > 0 && !naive.Windowed(l) })
	if layer < 0 || u.lossy() { // Under pressure the model would not know what the source still holds.
		return nil
	}
	defer u.closeAllBut(slices.Clone(u.sequences))
	prompt := messages.Prompt{Keys: []messages.Key{{To: messages.End, Key: "source"}}}
	h, err := u.openPrompt(&messages.Open{Prompt: prompt})
	if err != nil {
		return err
	}
	s := u.opened(h, prompt)
	in := input{to: s, source: source, Input: messages.Input{Tokens: u.tokens(1 + u.rng.IntN(7))}}
	u.did("cross", s, source)
	step, err := u.begin([]input{in})
	if isShortage(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer step.Abort()
	growth := naive.Growth{Sequence: s.model.With(in.Tokens), New: len(in.Tokens), Source: source.model}
	if u.chance(3) {
		if err := u.end(source); err != nil {
			return err
		}
	}
	return naive.Cross(step, u.config.Layers, u.config.Type, layer, growth)
}
