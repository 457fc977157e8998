package httpsoak

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
)

const (
	readFailures  = `quire_folder_failures_total{operation="read"}`
	writeFailures = `quire_folder_failures_total{operation="write"}`
	savedBytes    = "quire_folder_saved_bytes_total"
)

// savedPrompt is a prompt that an earlier server has left in the cache folder.
type savedPrompt struct {
	request
	answer []byte
	files  []string
}

// freshPrompt returns a request of a few blocks that no cache has.
func (r *round) freshPrompt() request {
	return post(quietTenant, completionRoute, object{
		"prompt": r.tokens(r.random, 70), "max_tokens": 1, "temperature": 0, "logprobs": 1,
	})
}

// savePrompt runs a server for one prompt. It returns nil where there are no FIFOs.
func (r *round) savePrompt(ctx context.Context) (_ *savedPrompt, err error) {
	if !hasFIFOs {
		r.events.add("%s: left out on this system", hungRead)
		return nil, nil
	}
	server, err := r.start(ctx, r.flags()...)
	if err != nil {
		return nil, err
	}
	defer server.Close()
	saved := &savedPrompt{request: r.freshPrompt()}
	saved.answer, err = server.choices(ctx, saved.request)
	if err := errors.Join(err, server.stop(ctx)); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(r.folder)
	for _, entry := range entries {
		saved.files = append(saved.files, filepath.Join(r.folder, entry.Name()))
	}
	if err == nil && len(entries) == 0 {
		err = errors.New("the server saved nothing in its cache folder")
	}
	return saved, err
}

// hang replaces a prompt's files with FIFOs that nobody writes, once the server knows of the files.
func (r *round) hang(ctx context.Context, saved *savedPrompt) error {
	explain := request{saved.tenant, "/cache/explain", saved.body}
	if _, err := r.server.expect(ctx, explain, http.StatusOK); err != nil {
		return err
	}
	for _, file := range saved.files {
		if err := errors.Join(os.Remove(file), makeFIFO(file)); err != nil {
			return err
		}
	}
	return nil
}

// askHung wants the same answer to a prompt whose files hang.
func (r *round) askHung(ctx context.Context, saved *savedPrompt) error {
	answer, err := r.server.choices(ctx, saved.request)
	if err != nil {
		return fmt.Errorf("the prompt whose files hang: %w", err)
	} else if !bytes.Equal(answer, saved.answer) {
		return fmt.Errorf("the prompt whose files hang got\n%s\nbut before\n%s", answer, saved.answer)
	}
	metrics, err := r.server.metrics(ctx)
	if metrics[readFailures] > 0 { // Under pressure the server gives a read up sooner, or has dropped the files.
		r.events.add("%s: a read timed out", hungRead)
	}
	return err
}

// loseFolder replaces the cache folder with a file, so that not even root can write there. The server
// must count failures, and save again once the file has gone.
func (r *round) loseFolder(ctx context.Context) error {
	ask := func() error {
		_, err := r.server.choices(ctx, r.freshPrompt())
		return err
	}
	blocked := false
	err := r.server.raise(ctx, writeFailures, func() error {
		if !blocked { // This takes several tries if the server writes meanwhile, or makes the folder again.
			blocked = errors.Join(os.RemoveAll(r.folder), os.WriteFile(r.folder, nil, 0o600)) == nil
		}
		return ask()
	})
	if err != nil {
		return fmt.Errorf("without a cache folder: %w", err)
	}
	if blocked {
		if err := os.Remove(r.folder); err != nil {
			return err
		}
	}
	if err := r.server.raise(ctx, savedBytes, ask); err != nil {
		return fmt.Errorf("after the cache folder could be made again: %w", err)
	}
	r.events.add("%s: saving resumed", lostFolder)
	return nil
}
