package llm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/quire/quire/llm/hub"
	"github.com/quire/quire/llm/internal/weights"
)

// Locate returns the GGUF file or folder that Open would read, downloading it if need
// be. Its arguments are those of Config. A path wins over a hub name that reads the same.
func Locate(ctx context.Context, name string, progress func(file string, done, total int64)) (string, error) {
	name = cmp.Or(name, DefaultModel)
	path := name
	switch _, err := os.Stat(name); {
	case err == nil:
	case errors.Is(err, fs.ErrNotExist) && isLink(name):
		return "", fmt.Errorf("%s is a link to something that is missing", name)
	case isHubName(name) && !errors.Is(err, fs.ErrPermission): // Windows calls a path with a colon invalid, not missing.
		if path, err = hub.Fetch(ctx, name, hub.Options{Progress: progress}); err != nil && ctx.Err() == nil {
			return "", fmt.Errorf("%w (and there is no file or folder of that name)", err)
		} else if err != nil {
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

func isLink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}

// isHubName keeps a mistyped path such as models/small.gguf from going to the hub.
func isHubName(name string) bool {
	return hub.IsName(name) && (strings.ContainsAny(name, ":@") || !strings.EqualFold(filepath.Ext(name), ".gguf"))
}
