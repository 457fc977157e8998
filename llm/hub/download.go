package hub

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
)

const (
	receiveBuffer = 256 << 10
	hashChunk     = 16 << 20 // bytes hashed between checks of the context
)

// A download brings one file's content to disk. It is the only writer of its partial file.
type download struct {
	client   *client
	file     fileInfo
	progress func(file string, done, total int64)

	partial    *os.File
	done       int64 // bytes in partial
	furthest   int64 // the highest value of done; an attempt that passes it has made progress
	wasCorrupt bool  // An attempt has ended with the wrong hash.
}

// saveAs gathers the content in a partial file, continuing what an earlier run left
// there, and renames it to path once its size and hash are right.
func (d *download) saveAs(ctx context.Context, partial, path string) (err error) {
	if err := makeParent(path); err != nil {
		return err
	}
	d.partial, err = os.OpenFile(partial, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	d.done, err = d.partial.Seek(0, io.SeekEnd)
	if err == nil {
		err = d.client.retry(ctx, maxAttempts, func() error { return d.attempt(ctx) })
	}
	if err := errors.Join(err, d.partial.Close()); err != nil {
		if d.done == 0 {
			_ = os.Remove(d.partial.Name())
		}
		return err
	}
	return os.Rename(d.partial.Name(), path)
}

func (d *download) attempt(ctx context.Context) error {
	if d.done > d.file.size {
		if err := d.restart(); err != nil {
			return err
		}
	}
	resumed := d.done > 0
	d.progress(d.file.name, d.done, d.file.size)
	if d.done < d.file.size {
		err := d.transfer(ctx)
		if err != nil && d.done > d.furthest {
			d.furthest = d.done
			return progressed{err}
		}
		if err != nil {
			return err
		}
	}
	sum, err := d.checksum(ctx)
	if err != nil {
		return err
	}
	if sum == d.file.hash {
		return d.partial.Sync()
	}
	mismatch := fmt.Errorf("the download is corrupt: its hash is %s, not %s", sum, d.file.hash)
	if resumed && !d.wasCorrupt { // The resumed part may be corrupt, so restart once.
		mismatch = transient{mismatch}
		d.wasCorrupt = true
		d.furthest = 0
	}
	return errors.Join(mismatch, d.restart())
}

func (d *download) restart() error {
	d.done = 0
	return d.partial.Truncate(0)
}

// transfer makes one request for the bytes still missing.
func (d *download) transfer(ctx context.Context) error {
	byteRange := ""
	if d.done > 0 {
		byteRange = fmt.Sprintf("bytes=%d-", d.done)
	}
	resp, err := d.client.get(ctx, d.file, byteRange)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if err := d.align(resp); err != nil {
		return err
	}
	buffer := make([]byte, receiveBuffer)
	for {
		n, readErr := resp.Body.Read(buffer)
		if err := d.append(buffer[:n]); err != nil {
			return err
		}
		switch {
		case readErr == nil:
		case d.done == d.file.size:
			return nil
		default:
			return transient{fmt.Errorf("the transfer broke off after %d of %d bytes: %w",
				d.done, d.file.size, readErr)}
		}
	}
}

// align makes the partial file end where the response's body begins.
func (d *download) align(resp *http.Response) error {
	switch resp.StatusCode {
	case http.StatusOK:
		return d.restart()
	case http.StatusPartialContent, http.StatusRequestedRangeNotSatisfiable:
		if beginsAt(resp, d.done) {
			return nil
		}
		refusal := transient{fmt.Errorf("the server cannot resume at byte %d", d.done)}
		return errors.Join(refusal, d.restart())
	default:
		return d.client.statusError(resp, d.file.commit)
	}
}

func (d *download) append(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	if int64(len(data)) > d.file.size-d.done {
		excess := fmt.Errorf("the server sent more than the %d bytes that it announced", d.file.size)
		return errors.Join(excess, d.restart())
	}
	if _, err := d.partial.WriteAt(data, d.done); err != nil {
		return err
	}
	d.done += int64(len(data))
	d.progress(d.file.name, d.done, d.file.size)
	return nil
}

// checksum hashes what is on disk, which covers resumed bytes too.
func (d *download) checksum(ctx context.Context) (string, error) {
	digest := newDigest(d.file)
	for offset := int64(0); offset < d.file.size; offset += hashChunk {
		if err := ctx.Err(); err != nil {
			return "", err
		}
		if _, err := io.Copy(digest, io.NewSectionReader(d.partial, offset, hashChunk)); err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(digest.Sum(nil)), nil
}

func newDigest(file fileInfo) hash.Hash {
	if len(file.hash) == hex.EncodedLen(sha256.Size) {
		return sha256.New()
	}
	object := sha1.New()
	object.Write(fmt.Appendf(nil, "blob %d\x00", file.size)) // Git hashes this header too.
	return object
}
