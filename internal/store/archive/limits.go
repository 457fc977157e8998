package archive

import (
	"encoding/json"
	"fmt"
	"unsafe"
)

const maxHeaderBytes = 256 << 20

// A list is a JSON array of large elements. Two bytes of text make an element, so
// it counts them first, and refuses more than a text of its length could really hold.
type list[T any] []T

func (l *list[T]) UnmarshalJSON(text []byte) error {
	var counted []skipped
	if err := json.Unmarshal(text, &counted); err != nil {
		return err
	}
	var element T
	if len(counted) > (1<<20+4*len(text))/int(unsafe.Sizeof(element)) {
		return fmt.Errorf("a list has %d entries in only %d bytes", len(counted), len(text))
	}
	*l = make(list[T], 0, len(counted))
	return json.Unmarshal(text, (*[]T)(l))
}

// skipped is any JSON value, and takes no memory.
type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }
