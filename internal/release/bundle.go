package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"
)

// A bundle is the content of one archive. Its times and modes do not depend on the
// machine, so a commit always gives the same bytes.
type bundle struct {
	name    string // of the archive, and of the one folder in it
	zip     bool
	time    time.Time
	program string
	files   map[string]string // their paths on disk, by name in the folder
}

func (b *bundle) pack() (name string, archive []byte, err error) {
	var buffer bytes.Buffer
	if b.zip {
		w := zip.NewWriter(&buffer)
		err = errors.Join(b.write(func(name string, mode fs.FileMode, _ int) (io.Writer, error) {
			header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: b.time}
			header.SetMode(mode)
			return w.CreateHeader(header)
		}), w.Close())
		return b.name + ".zip", buffer.Bytes(), err
	}
	compressed := gzip.NewWriter(&buffer)
	w := tar.NewWriter(compressed)
	err = errors.Join(b.write(func(name string, mode fs.FileMode, size int) (io.Writer, error) {
		return w, w.WriteHeader(&tar.Header{Name: name, Mode: int64(mode), Size: int64(size), ModTime: b.time})
	}), w.Close(), compressed.Close())
	return b.name + ".tar.gz", buffer.Bytes(), err
}

func (b *bundle) write(create func(name string, mode fs.FileMode, size int) (io.Writer, error)) error {
	for _, name := range slices.Sorted(maps.Keys(b.files)) {
		content, err := os.ReadFile(b.files[name])
		if err != nil {
			return err
		}
		mode := fs.FileMode(0o644)
		if name == b.program {
			mode = 0o755
		}
		w, err := create(b.name+"/"+name, mode, len(content))
		if err != nil {
			return err
		}
		if _, err := w.Write(content); err != nil {
			return err
		}
	}
	return nil
}
