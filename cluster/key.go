package cluster

import (
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/quire/quire/cluster/internal/link"
)

const (
	keyBytes = 32
	// leastKeyBytes leaves room for a file of keyBytes random bytes whose ends look like white space.
	leastKeyBytes = 24
	maxKeyBytes   = 4096
)

// ReadKey reads a key file. The key is its content, less any byte order mark and the white space round it.
func ReadKey(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	key, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxKeyBytes+1))
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	} else if len(key) > maxKeyBytes {
		return nil, fmt.Errorf("%s is no key file: it has more than %d bytes", path, maxKeyBytes)
	}
	key = bytes.TrimSpace(key)
	if err := checkKey(key); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return key, nil
}

// CreateKey writes a file with a new key that only its owner can read, unless there is one. It reports whether it did.
func CreateKey(path string) (created bool, err error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	key := make([]byte, keyBytes)
	_, _ = rand.Read(key) // It never fails.
	_, err = fmt.Fprintf(file, "%x\n", key)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return false, errors.Join(err, os.Remove(path))
	}
	return true, nil
}

func checkKey(key []byte) error {
	if len(key) < leastKeyBytes {
		return fmt.Errorf("the cluster's key has %d bytes, but should be %d random ones, or those in hexadecimal",
			len(key), keyBytes)
	}
	return nil
}

func deriveKey(key []byte) (*link.Key, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	return link.NewKey(key)
}

// Certificate lets the operator's NATS have mutual TLS with the nodes. Each field is in PEM.
type Certificate struct {
	Authority, Certificate, PrivateKey []byte
}

// IssueCertificate returns a new certificate from a cluster's authority, for a NATS server on some hosts.
func IssueCertificate(key []byte, hosts ...string) (Certificate, error) {
	if len(hosts) == 0 {
		return Certificate{}, errors.New("a certificate needs a host")
	}
	derived, err := deriveKey(key)
	if err != nil {
		return Certificate{}, err
	}
	issued, err := derived.Issue(hosts...)
	if err != nil {
		return Certificate{}, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(issued.PrivateKey)
	encode := func(kind string, der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}) }
	return Certificate{
		Authority:   encode("CERTIFICATE", derived.Authority()),
		Certificate: encode("CERTIFICATE", issued.Certificate[0]),
		PrivateKey:  encode("PRIVATE KEY", private),
	}, err
}
