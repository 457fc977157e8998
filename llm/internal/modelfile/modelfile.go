// Package modelfile holds the checks that come before reading a model's file,
// whatever its format.
package modelfile

import (
	"errors"
	"os"
	"strings"
)

// PlaceholderPrefixSize is how much of a file CheckNoPlaceholder looks at.
const PlaceholderPrefixSize = 32

// RegularSize is called before opening a file, since opening a pipe would block.
func RegularSize(path string) (int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, errors.Unwrap(err) // Callers name the path.
	}
	if !info.Mode().IsRegular() {
		return 0, errors.New("not a regular file")
	}
	return info.Size(), nil
}

// CheckNoPlaceholder recognizes, by a file's first bytes, what failed
// downloads leave in place of the content.
func CheckNoPlaceholder(start []byte) error {
	text := strings.ToLower(string(start[:min(len(start), PlaceholderPrefixSize)]))
	switch {
	case text == "":
		return errors.New("the file is empty: download it again")
	case strings.HasPrefix(text, "version https://git-lfs"):
		return errors.New("the file is a Git LFS pointer, not the content: run `git lfs pull`")
	case strings.HasPrefix(text, "<!doctype html"), strings.HasPrefix(text, "<html"):
		return errors.New("the file is a web page, not the content: download it again")
	default:
		return nil
	}
}
