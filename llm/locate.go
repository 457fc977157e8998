package llm

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/quire/quire/llm/hub"
	"github.com/quire/quire/llm/internal/weights"
	"github.com/quire/quire/llm/model"
)

// Locate returns the GGUF file or folder that Open would read, downloading it if need
// be. Its arguments are those of Config. A path wins over a hub name that reads the same.
// Weights that could not be loaded are refused by their headers, and not downloaded.
func Locate(ctx context.Context, name string, progress func(file string, done, total int64)) (string, error) {
	return locate(ctx, Config{Model: name, Progress: progress}, func(preview string) error {
		info, err := model.Describe(preview)
		if err != nil {
			return err
		}
		return weights.CheckFit(info.WeightBytes)
	})
}

// locate is Locate with another check of a model whose weights are about to be downloaded.
func locate(ctx context.Context, config Config, check func(preview string) error) (string, error) {
	name := config.name()
	path := name
	switch _, err := os.Stat(name); {
	case err == nil:
	case errors.Is(err, fs.ErrNotExist) && isLink(name):
		return "", fmt.Errorf("%s is a link to something that is missing", name)
	case isHubName(name) && !errors.Is(err, fs.ErrPermission):
		// Any other error counts as missing, since Windows calls a path with a colon invalid.
		path, err = fetch(ctx, name, config, check)
		if err != nil {
			return "", err
		}
	case errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf("there is no file or folder %s, and it is not a hub name such as %s", name, DefaultModel)
	default:
		return "", err
	}
	path, _, err := weights.Locate(path)
	return path, err
}

func fetch(ctx context.Context, name string, config Config, check func(preview string) error) (string, error) {
	var refusal error
	options := hub.Options{Progress: config.Progress, Logger: config.Logger, Check: func(preview string) error {
		if err := check(preview); err != nil {
			refusal = previewError{err, previewNamer(preview, name)}
		}
		return refusal
	}}
	path, err := hub.Fetch(ctx, name, options)
	switch {
	case refusal != nil:
		return "", refusal
	case err != nil && ctx.Err() == nil:
		return "", fmt.Errorf("%w (and there is no file or folder of that name)", err)
	default:
		return path, err
	}
}

// previewNamer puts the model's name on the hub in place of the temporary paths of its preview.
func previewNamer(preview, name string) *strings.Replacer {
	if strings.EqualFold(filepath.Ext(preview), ".gguf") { // Its other parts lie beside it.
		return strings.NewReplacer(preview, name, filepath.Dir(preview), name)
	}
	return strings.NewReplacer(preview, name)
}

// A previewError is the refusal of a model that is not downloaded.
type previewError struct {
	cause error
	namer *strings.Replacer
}

func (e previewError) Error() string { return e.namer.Replace(e.cause.Error()) }
func (e previewError) Unwrap() error { return e.cause }

func isLink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}

// isHubName keeps a mistyped path such as models/small.gguf from going to the hub.
func isHubName(name string) bool {
	return hub.IsName(name) && (strings.ContainsAny(name, ":@") || !strings.EqualFold(filepath.Ext(name), ".gguf"))
}
