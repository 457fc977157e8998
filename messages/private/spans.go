package private

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/quire/quire/messages"
)

// A token of a span depends on those after it, which the prefix cache does not expect. So each span has
// an extra key that digests all its tokens. Those keys are also how a saved sequence keeps its spans.

const spanTag = "\x00span "

// SpanKey returns the key of a span with some tokens.
func SpanKey(tokens []int32) string { return spanTag + digestOf(tokens) }

// digestOf returns 128 bits of a digest of numbers of a fixed size, as text.
func digestOf(numbers any) string {
	h := sha256.New()
	_ = binary.Write(h, binary.LittleEndian, numbers) // A hash takes any bytes.
	return hex.EncodeToString(h.Sum(nil)[:16])
}

// SpanKeys returns the keys of spans, in rising order.
func SpanKeys(keys []messages.Key) (spans []messages.Key) {
	for _, key := range keys {
		if strings.HasPrefix(key.Key, spanTag) {
			spans = append(spans, key)
		}
	}
	slices.SortFunc(spans, func(a, b messages.Key) int { return a.From - b.From })
	return spans
}

// SpansOf returns the spans that some keys stand for.
func SpansOf(keys []messages.Key) (spans []messages.Range, err error) {
	for _, key := range SpanKeys(keys) {
		spans = append(spans, messages.Range{From: key.From, To: key.To})
	}
	return spans, checkSpans(spans)
}

func checkSpans(spans []messages.Range) error {
	end := 0
	for i, span := range spans {
		if span.From < end || span.To <= span.From {
			return fmt.Errorf("span %d of the prompt covers [%d, %d), but spans must have tokens, "+
				"be in rising order and not overlap", i, span.From, span.To)
		}
		end = span.To
	}
	return nil
}

// addSpanKeys gives each span its key. A suspended sequence's prompt has them already, and may
// lack the tokens.
func addSpanKeys(prompt *messages.Prompt) error {
	keyed, err := SpansOf(prompt.Keys)
	if err != nil {
		return err
	}
	for i := range prompt.Spans {
		if prompt.Spans[i].To == messages.End {
			prompt.Spans[i].To = len(prompt.Tokens) + prompt.Remaining
		}
	}
	if err := checkSpans(prompt.Spans); err != nil {
		return err
	}
	for i, span := range prompt.Spans {
		at, found := slices.BinarySearchFunc(keyed, span, func(a, b messages.Range) int { return a.From - b.From })
		switch {
		case found && keyed[at] == span:
			continue
		case span.To > len(prompt.Tokens):
			return fmt.Errorf("span %d of the prompt ends at %d, beyond its %d tokens", i, span.To, len(prompt.Tokens))
		}
		key := SpanKey(prompt.Tokens[span.From:span.To])
		prompt.Keys = append(prompt.Keys, messages.Key{From: span.From, To: span.To, Key: key})
	}
	prompt.Spans, err = SpansOf(prompt.Keys)
	return err
}
