package modelfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const maxIndexSize = 100_000_000 // as for a safetensors header

// ReadText returns a UTF-8 file of at most limit bytes, without its byte order mark.
// Errors name the file. One that is there in another letter case does not count as
// missing, or an optional file would be passed over in silence.
func ReadText(path string, limit int64) ([]byte, error) {
	text, err := readText(path, limit)
	if errors.Is(err, fs.ErrNotExist) {
		entries, _ := os.ReadDir(filepath.Dir(path))
		for _, entry := range entries {
			if name := filepath.Base(path); entry.Name() != name && strings.EqualFold(entry.Name(), name) {
				err = fmt.Errorf("missing, but %s is there: rename it", entry.Name())
			}
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

func readText(path string, limit int64) ([]byte, error) {
	size, err := RegularSize(path)
	if err != nil {
		return nil, err
	}
	if size > limit {
		return nil, fmt.Errorf("the file has %d bytes, past the limit of %d", size, limit)
	}
	text, err := os.ReadFile(path)
	switch {
	case err != nil:
		return nil, errors.Unwrap(err)
	case len(text) == 0:
		return nil, nil
	case isUTF16(text):
		return nil, errors.New("saved as UTF-16, but must be UTF-8")
	}
	return bytes.TrimPrefix(text, []byte("\uFEFF")), CheckNoPlaceholder(text)
}

// isUTF16 goes by the byte order mark, or by the zero byte in a first character that is ASCII.
func isUTF16(text []byte) bool {
	first := string(text[:min(len(text), 2)])
	return first == "\xFF\xFE" || first == "\xFE\xFF" || strings.Contains(first, "\x00")
}

// ReadIndex reads a model.safetensors.index.json, and returns the name of each tensor's shard.
func ReadIndex(path string) (map[string]string, error) {
	text, err := ReadText(path, maxIndexSize)
	if err != nil {
		return nil, err
	}
	var index struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	if err := json.Unmarshal(text, &index); err != nil {
		return nil, fmt.Errorf("%s: not a valid index: %w", path, err)
	}
	if len(index.WeightMap) == 0 {
		return nil, fmt.Errorf("%s: no tensor is listed under weight_map", path)
	}
	return index.WeightMap, nil
}
