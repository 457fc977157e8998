package archive

import (
	"encoding/json"
	"fmt"
	"slices"
	"unsafe"
)

const (
	maxHeaderBytes = 256 << 20

	// The prefix index spells out a key at every token that it covers, and joins
	// those that overlap, so a few bytes of keys could ask for any amount of work.
	maxKeys        = 1 << 16
	maxKeysOnToken = 64
	maxSpelledKeys = 256 << 20
)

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

func (s *Sequence) checkKeys() error {
	if len(s.Keys) > maxKeys {
		return fmt.Errorf("the sequence has %d extra keys, past the limit of %d", len(s.Keys), maxKeys)
	}
	var starts, ends []int
	var spelled int64
	for _, key := range s.Keys {
		if from, to := max(key.From, 0), min(key.To, len(s.Tokens)); from < to {
			starts, ends, spelled = append(starts, from), append(ends, to), spelled+int64(to-from)*int64(len(key.Key))
		}
	}
	if spelled > maxSpelledKeys {
		return fmt.Errorf("the sequence's extra keys take %d bytes, counted at each token, past the limit of %d", spelled, maxSpelledKeys)
	}
	slices.Sort(starts)
	slices.Sort(ends)
	for i := maxKeysOnToken; i < len(starts); i++ {
		if starts[i] < ends[i-maxKeysOnToken] {
			return fmt.Errorf("token %d has more extra keys than the limit of %d", starts[i], maxKeysOnToken)
		}
	}
	return nil
}
