package main

import (
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
)

// watchSignals returns a context that ends at SIGTERM or Ctrl-C, after which a second signal kills the process.
// While onInterrupt holds a function, Ctrl-C calls that instead.
func watchSignals(onInterrupt *atomic.Pointer[context.CancelFunc]) context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		defer cancel()
		defer signal.Stop(signals)
		for received := range signals {
			handle := onInterrupt.Load()
			if received != os.Interrupt || handle == nil {
				return
			}
			(*handle)()
		}
	}()
	return ctx
}
