// Package wire encodes the values that pass between the nodes of a cluster, in CBOR. Unlike JSON it keeps
// infinities and strings that are not UTF-8, and unlike gob a pointer to zero.
package wire

import (
	"io"
	"math"

	"github.com/fxamacker/cbor/v2"
)

// The options are constant and valid, so there is no error.
var (
	encoding, _ = cbor.EncOptions{String: cbor.StringToByteString}.EncMode()
	decoding, _ = cbor.DecOptions{
		ByteStringToString: cbor.ByteStringToStringAllowed, FieldNameByteString: cbor.FieldNameByteStringAllowed,
		MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32,
	}.DecMode()
)

// Marshal encodes a value.
func Marshal(value any) ([]byte, error) { return encoding.Marshal(value) }

// Unmarshal decodes a value.
func Unmarshal(data []byte, into any) error { return decoding.Unmarshal(data, into) }

// Write writes a value, in one call to the writer.
func Write(w io.Writer, value any) error { return encoding.NewEncoder(w).Encode(value) }

// Decoder reads values that follow each other.
type Decoder = cbor.Decoder

// NewDecoder returns a decoder, which may read ahead.
func NewDecoder(r io.Reader) *Decoder { return decoding.NewDecoder(r) }
