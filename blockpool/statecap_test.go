package blockpool

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/messages"
)

func TestACheckpointInWriteBackCountsOnceAgainstTheCap(t *testing.T) {
	d := newDriver(t, []messages.Layer{fullLayer, stateLayer}, 0)
	d.setBudget(1 << 20)
	compute := func(tokens string) {
		h := d.match("", tokens)
		d.step(h, tokens)
		d.publish(h)
		d.release(h)
	}
	for _, tokens := range []string{"a", "b", "c", "d", "e"} {
		compute(tokens)
	}
	d.beginWriteBack() // the keys and values of "a"
	d.beginWriteBack() // its checkpoint
	compute("f")

	state := d.pool.stats().Groups[1]
	require.Zero(t, state.Evictions)
	require.Equal(t, state.Cap, state.Evictable)
}
