package folder

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestACancelledChangeEndsBeforeItsCallerUnlessItHangs(t *testing.T) {
	for takes, waits := range map[time.Duration]time.Duration{settleTime / 2: settleTime / 2, time.Hour: settleTime} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			start := time.Now()
			err := change(ctx, func() error {
				cancel()
				time.Sleep(takes)
				return nil
			})
			require.ErrorIs(t, err, context.Canceled)
			require.Equal(t, waits, time.Since(start))
			time.Sleep(takes)
		})
	}
}
