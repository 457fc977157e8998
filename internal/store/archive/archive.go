// Package archive reads and writes saved cache: whole sequences, and the single
// blocks of the cache folder. docs/formats.md describes the format.
package archive

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

const (
	magic         = "QUIREKV\n"
	version       = 1
	preambleBytes = len(magic) + 8
	checksumBytes = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ErrNewer is wrapped by the error for a file from a later release.
var ErrNewer = errors.New("a newer Quire wrote it")

// checksums chains each block's checksum to the header's and to the block's
// number, so that blocks cannot change places or files unnoticed.
type checksums struct{ header, blocks uint32 }

func (c *checksums) next(block []byte) uint32 {
	c.blocks++
	return crc32.Update(c.header+c.blocks, castagnoli, block)
}

// Writer writes the blocks that follow a header.
type Writer struct {
	w io.Writer
	checksums
}

// Write begins a file.
func Write(w io.Writer, header *Header) (*Writer, error) {
	if header.Sequence != nil { // What is saved must open again.
		if err := header.Sequence.checkKeys(); err != nil {
			return nil, err
		}
	}
	text, err := json.Marshal(header)
	if err != nil {
		return nil, err
	}
	if len(text) > maxHeaderBytes {
		return nil, fmt.Errorf("the header would have %d bytes, and the format allows %d", len(text), maxHeaderBytes)
	}
	head := binary.LittleEndian.AppendUint32([]byte(magic), version)
	head = append(binary.LittleEndian.AppendUint32(head, uint32(len(text))), text...)
	sum := crc32.Checksum(head, castagnoli)
	_, err = w.Write(binary.LittleEndian.AppendUint32(head, sum))
	return &Writer{w, checksums{header: sum}}, err
}

// WriteBlock writes the next block.
func (w *Writer) WriteBlock(block []byte) error {
	if _, err := w.w.Write(block); err != nil {
		return err
	}
	return binary.Write(w.w, binary.LittleEndian, w.next(block))
}

// Reader reads the blocks that follow a header.
type Reader struct {
	Header      Header
	HeaderBytes int // all before the first block
	r           io.Reader
	checksums
}

// Read reads a header, and refuses one that does not agree with the runtime's own.
func Read(r io.Reader, own *Header) (*Reader, error) {
	file, err := ReadAny(r)
	if err != nil {
		return nil, err
	}
	return file, own.check(&file.Header)
}

// ReadAny reads the header of any model's file.
func ReadAny(r io.Reader) (*Reader, error) {
	// The buffer grows as bytes arrive, so a false length allocates nothing.
	var head bytes.Buffer
	_, err := io.CopyN(&head, r, int64(preambleBytes))
	if !bytes.HasPrefix([]byte(magic), head.Bytes()[:min(head.Len(), len(magic))]) {
		return nil, errors.New("it is not a file that Quire saved")
	} else if err != nil {
		return nil, cutShort(err, "its first 16 bytes")
	}
	written := binary.LittleEndian.Uint32(head.Bytes()[len(magic):])
	length := binary.LittleEndian.Uint32(head.Bytes()[len(magic)+4:])
	switch {
	case written > version:
		return nil, fmt.Errorf("%w: its format is version %d, and this one reads up to %d", ErrNewer, written, version)
	case written == 0:
		return nil, errors.New("it is damaged: there is no version 0")
	case length > maxHeaderBytes:
		return nil, fmt.Errorf("it is damaged: its header claims %d bytes", length)
	}
	if _, err := io.CopyN(&head, r, int64(length)); err != nil {
		return nil, cutShort(err, "its header")
	}

	file := &Reader{r: r, HeaderBytes: head.Len() + checksumBytes}
	file.header = crc32.Checksum(head.Bytes(), castagnoli)
	if err := file.verify(file.header, "its header"); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(head.Bytes()[preambleBytes:], &file.Header); err != nil {
		return nil, fmt.Errorf("its header is malformed: %.200s", err.Error())
	}
	return file, nil
}

// ReadBlock reads the next block. After an error its content is garbage.
func (r *Reader) ReadBlock(block []byte) error {
	what := fmt.Sprintf("block %d", r.blocks)
	if _, err := io.ReadFull(r.r, block); err != nil {
		return cutShort(err, what)
	}
	return r.verify(r.next(block), what)
}

// SkipBlock passes over the next block of a file that can seek.
func (r *Reader) SkipBlock(seeker io.Seeker, size int) error {
	r.blocks++
	_, err := seeker.Seek(int64(size+checksumBytes), io.SeekCurrent)
	return err
}

func (r *Reader) verify(computed uint32, what string) error {
	var stored uint32
	if err := binary.Read(r.r, binary.LittleEndian, &stored); err != nil {
		return cutShort(err, what)
	}
	if stored != computed {
		return fmt.Errorf("it is damaged: %s does not match its checksum", what)
	}
	return nil
}

func cutShort(err error, what string) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("it is cut short within %s: %w", what, io.ErrUnexpectedEOF)
	}
	return err
}
