package hub

import (
	"context"
	"fmt"
)

// A plan is what is left to do for a model once its small files are in the snapshot.
type plan struct {
	snapshot snapshot
	commit   string
	model    string     // the GGUF file to open, or empty for the folder
	small    []string   // the files beside the weights
	cached   []string   // the files of weights that the snapshot has
	missing  []fileInfo // the files of weights that the snapshot lacks
}

// addSmall brings a file into the snapshot at once, if the commit has it.
func (f *fetcher) addSmall(ctx context.Context, p *plan, file string) (found bool, err error) {
	if !p.snapshot.has(file) {
		info, err := f.client.stat(ctx, p.commit, file, maxAttempts)
		if err == nil && info.exists {
			err = f.install(ctx, p.snapshot, info)
		}
		if err != nil {
			return false, fmt.Errorf("%s: %w", file, err)
		}
		if !info.exists {
			return false, nil
		}
	}
	p.small = append(p.small, file)
	return true, nil
}

// addWeights adds a file of weights to the plan, if the commit has it.
func (f *fetcher) addWeights(ctx context.Context, p *plan, file string) (found bool, err error) {
	if p.snapshot.has(file) {
		p.cached = append(p.cached, file)
		return true, nil
	}
	info, err := f.client.stat(ctx, p.commit, file, maxAttempts)
	if err != nil {
		return false, fmt.Errorf("%s: %w", file, err)
	}
	if info.exists {
		p.missing = append(p.missing, info)
	}
	return info.exists, nil
}

// bringWeights downloads the missing weights, unless [Options.Check] refuses the model.
func (f *fetcher) bringWeights(ctx context.Context, p *plan) error {
	if f.Check != nil && len(p.missing) > 0 {
		if err := f.checkPreview(ctx, p); err != nil {
			return err
		}
	}
	for _, file := range p.missing {
		if err := f.install(ctx, p.snapshot, file); err != nil {
			return fmt.Errorf("%s: %w", file.name, err)
		}
	}
	return nil
}
