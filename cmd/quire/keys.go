package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/quire/quire/llm/server"
)

type keyFlags struct {
	APIKey      []string `name:"api-key" sep:"none" placeholder:"KEY" help:"Require this key; may be repeated, and each is then a tenant's. The variable keeps it out of the list of processes."`
	APIKeysFile string   `name:"api-keys-file" type:"path" placeholder:"FILE" help:"Require one of the keys in this file, which SIGHUP rereads. Each line is NAME KEY, or NAME KEY admin."`
}

func (f *keyFlags) read() (keys []server.Key, err error) {
	for _, secret := range f.APIKey {
		if secret != "" { // An unset shell variable gives an empty key, which counts as none.
			keys = append(keys, server.Key{Secret: secret})
		}
	}
	if f.APIKeysFile == "" {
		return keys, nil
	}
	file, err := os.Open(f.APIKeysFile)
	if err != nil {
		return nil, fmt.Errorf("--api-keys-file: %w", err)
	}
	named, err := server.ReadKeys(file)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, fmt.Errorf("the keys in %s: %w", f.APIKeysFile, err)
	}
	return append(keys, named...), nil
}

// keyReloads rereads the file of keys at each SIGHUP.
type keyReloads struct {
	flags   *keyFlags
	logger  *slog.Logger
	signals chan os.Signal
}

// watch starts catching SIGHUP, if there is a file of keys. A signal that arrives while the model
// loads is handled afterwards.
func (f *keyFlags) watch(logger *slog.Logger) *keyReloads {
	r := &keyReloads{f, logger, make(chan os.Signal, 1)}
	if f.APIKeysFile != "" {
		signal.Notify(r.signals, syscall.SIGHUP)
	}
	return r
}

func (r *keyReloads) applyTo(s *server.Server) {
	go func() {
		for range r.signals {
			keys, err := r.flags.read()
			if err == nil {
				err = s.SetKeys(keys)
			}
			if err != nil {
				r.logger.Error("keeping the old keys", "error", err)
			} else {
				r.logger.Info("read the keys again", "keys", len(keys))
			}
		}
	}()
}

func (r *keyReloads) stop() {
	signal.Stop(r.signals)
	close(r.signals)
}
