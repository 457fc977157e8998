package server

import (
	"bytes"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRefusedBodiesAreReadWholeAtOnePace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d discards
		var readers sync.WaitGroup
		text, start := make([]byte, maxBodyBytes), time.Now()
		for range discardBytesPerSecond / maxBodyBytes {
			readers.Go(func() {
				body := bytes.NewReader(text)
				d.discard(t.Context(), body)
				assert.Zero(t, body.Len())
			})
		}
		synctest.Wait()
		d.discard(t.Context(), bytes.NewReader(text[:discardPieceBytes-1]))
		require.Zero(t, time.Since(start), "a short body waits for no other")
		readers.Wait()
		require.InDelta(t, 1, time.Since(start).Seconds(), 0.01)
	})
}
