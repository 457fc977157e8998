package gguf

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
)

const maxParts = 99_999 // what five digits can number

var partName = regexp.MustCompile(`^(?s)(.*)-(\d{5})-of-(\d{5})\.(?i:gguf)$`)

// SplitName takes apart a name like "model-00002-of-00003.gguf", whose number
// counts from 1. For any other name, ok is false.
func SplitName(name string) (stem string, number, count int, ok bool) {
	match := partName.FindStringSubmatch(name)
	if match == nil {
		return "", 0, 0, false
	}
	number, _ = strconv.Atoi(match[2]) // Five digits always parse.
	count, _ = strconv.Atoi(match[3])
	return match[1], number, count, true
}

// splitInfo is what a part's header says about the whole.
type splitInfo struct {
	number, count int // of parts, from 1
	tensors       int // in all parts
}

func readSplitInfo(m Metadata) (splitInfo, error) {
	count, err := GetOr(m, "split.count", 1)
	if err != nil || count == 0 || count == 1 { // Merging the parts leaves a count of 0.
		return splitInfo{number: 1, count: 1}, err
	}
	index, indexErr := Get[int](m, "split.no")
	tensors, tensorsErr := Get[int](m, "split.tensors.count")
	if err := errors.Join(indexErr, tensorsErr); err != nil {
		return splitInfo{}, err
	}
	if index < 0 || index >= count || count > maxParts {
		return splitInfo{}, fmt.Errorf("split.no is %d and split.count is %d, which cannot be", index, count)
	}
	return splitInfo{number: index + 1, count: count, tensors: tensors}, nil
}

// openSplit opens all parts of the model that has the file at path as the given part.
func openSplit(path string, given splitInfo) (*File, error) {
	stem, number, count, ok := SplitName(path)
	if !ok || number != given.number || count != given.count {
		// One link at a time, since in the hub's cache the last leads to a file that is named by its hash.
		if target, err := os.Readlink(path); err == nil {
			if !filepath.IsAbs(target) {
				dir, _ := filepath.Split(path)
				target = dir + target // Join would take ".." back over a linked folder.
			}
			return openSplit(target, given)
		}
		return nil, fmt.Errorf("%s is part %d of %d of a model: "+
			"its name must end in -%05[2]d-of-%05[3]d.gguf, beside the other parts",
			path, given.number, given.count)
	}
	extension := path[len(path)-len(".gguf"):]
	whole := &File{}
	for number := 1; number <= count; number++ {
		partPath := fmt.Sprintf("%s-%05d-of-%05d%s", stem, number, count, extension)
		if err := whole.addPart(partPath, splitInfo{number, count, given.tensors}); err != nil {
			return nil, errors.Join(err, whole.Close())
		}
	}
	if err := whole.checkJoined(given.tensors); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", whole.Path, err), whole.Close())
	}
	return whole, nil
}

func (f *File) addPart(path string, want splitInfo) error {
	part, err := openPart(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("part %d of %d of the model is missing: %s", want.number, want.count, path)
	} else if err != nil {
		return err
	}
	if want.number == 1 {
		f.Path, f.Metadata = part.Path, part.Metadata
	}
	f.Bytes += part.Bytes
	f.Tensors = append(f.Tensors, part.Tensors...)
	f.parts = append(f.parts, part.parts...)
	got, err := readSplitInfo(part.Metadata)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if got != want {
		return fmt.Errorf("%s does not fit the other parts: "+
			"it is part %d of %d of a model with %d tensors, not part %d of %d with %d",
			path, got.number, got.count, got.tensors, want.number, want.count, want.tensors)
	}
	return nil
}

func (f *File) checkJoined(tensors int) error {
	if len(f.Tensors) != tensors {
		return fmt.Errorf("the parts hold %d tensors, but split.tensors.count is %d", len(f.Tensors), tensors)
	}
	return checkDistinct(f.Tensors)
}
