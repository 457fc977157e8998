package safetensors

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// A Tensor is a row-major array of little-endian numbers.
type Tensor struct {
	Dtype string
	Shape []int
	Data  []byte
}

// ReadFile reads all of a file's tensors into memory.
func ReadFile(path string) (map[string]Tensor, error) {
	if err := checkRegular(path); err != nil {
		return nil, err
	}
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	entries, err := List(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	tensors := map[string]Tensor{}
	for _, e := range entries {
		tensors[e.Name] = Tensor{Dtype: e.Dtype, Shape: e.Shape, Data: slices.Clip(file[e.Offset:][:e.Size])}
	}
	return tensors, nil
}

// WriteFile writes under another name and then renames, so that the file is
// either complete or as it was.
func WriteFile(path string, tensors map[string]Tensor) error {
	if err := checkRegular(path); err != nil {
		return err
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target // The renaming would replace the link.
	}
	// Not os.CreateTemp, whose files are private whatever the umask.
	partPath := filepath.Join(filepath.Dir(path), rand.Text()+".part")
	part, err := os.OpenFile(partPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return fmt.Errorf("%s: %w", path, errors.Unwrap(err))
	}
	err = errors.Join(write(part, tensors), part.Close())
	if err == nil {
		err = os.Rename(part.Name(), path)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, errors.Join(err, os.Remove(part.Name())))
	}
	return nil
}

// checkRegular refuses what is there but is no plain file: a device may never
// end, and must not be replaced.
func checkRegular(path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s: not a regular file", path)
	}
	return nil
}

func write(w io.Writer, tensors map[string]Tensor) error {
	// Wider types go first, so that every tensor is aligned for those who map the file.
	names := slices.Sorted(maps.Keys(tensors))
	slices.SortStableFunc(names, func(a, b string) int {
		return int(dtypeBytes[tensors[b].Dtype] - dtypeBytes[tensors[a].Dtype])
	})

	entries, offset := map[string]headerEntry{}, int64(0)
	for _, name := range names {
		t := tensors[name]
		end := offset + int64(len(t.Data))
		shape := append([]int{}, t.Shape...) // A scalar's must not be null.
		entries[name], offset = headerEntry{Dtype: t.Dtype, Shape: shape, Offsets: []int64{offset, end}}, end
	}
	header, err := json.Marshal(entries)
	if err != nil {
		return err
	}
	for len(header)%8 != 0 {
		header = append(header, ' ')
	}
	if _, err := w.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)); err != nil {
		return err
	}
	for _, name := range names {
		if _, err := w.Write(tensors[name].Data); err != nil {
			return err
		}
	}
	return nil
}
