package eviction_test

import (
	"context"
	"fmt"
	"log"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/eviction"
	"github.com/quire/quire/messages"
)

// everyOther thins a sequence out from its start.
type everyOther struct{}

func (everyOther) Victims(c eviction.Choice) (victims []eviction.Victim) {
	for i := range c.Count {
		victims = append(victims, eviction.Victim{Block: min(2*i, len(c.Zones[0].Blocks)-c.Count+i)})
	}
	return victims
}

func ExamplePolicy() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	rt, err := actors.Start(actors.Config{
		Layers: []messages.Layer{{Heads: 1, KeyDim: 1}}, Memory: 1 << 20,
		Eviction: eviction.Config{Policy: everyOther{}, Start: 32, Recent: 32, Max: 192},
	})
	check(err)
	defer func() { check(rt.Close()) }()

	ctx, prompt := context.Background(), make([]int32, 256)
	sequence, err := rt.Open(ctx, messages.Prompt{Tokens: prompt})
	check(err)
	step, err := rt.Begin(ctx, []actors.Input{{Sequence: sequence, Tokens: prompt}})
	check(err)
	in, out := messages.Rows{Data: make([]float32, 256)}, messages.Rows{Data: make([]float32, 256)}
	check(step.Attend(0, in, in, in, out))
	check(step.Commit())
	fmt.Println(step.Losses()[0].Positions[0])
	// Output: [{32 64} {96 128}]
}
