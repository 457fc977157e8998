package private

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/quire/quire/messages"
)

// A token of a span depends on those after it, which the prefix cache does not expect. So each span has an
// extra key, with a digest of all its tokens and then one of the other keys on those. These keys are also
// how a saved sequence keeps its spans.

const spanTag = "\x00span "

// SpanHas reports whether a span's key was made for some tokens.
func SpanHas(span messages.Key, tokens []int32) bool {
	return strings.HasPrefix(span.Key, spanTag+digestOf(tokens))
}

func isSpan(key messages.Key) bool { return strings.HasPrefix(key.Key, spanTag) }

// digestOf returns 128 bits of a digest of numbers of a fixed size, as text.
func digestOf(numbers any) string {
	h := sha256.New()
	_ = binary.Write(h, binary.LittleEndian, numbers) // A hash takes any bytes.
	return hex.EncodeToString(h.Sum(nil)[:16])
}

// SpanKeys returns the keys of spans, in rising order.
func SpanKeys(keys []messages.Key) (spans []messages.Key) {
	for _, key := range keys {
		if isSpan(key) {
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
// lack the tokens to make them from.
func addSpanKeys(prompt *messages.Prompt) error {
	for i := range prompt.Spans {
		if prompt.Spans[i].To < 0 {
			prompt.Spans[i].To = len(prompt.Tokens) + prompt.Remaining
		}
	}
	if err := checkSpans(prompt.Spans); err != nil {
		return err
	}
	pending := map[messages.Range]string{}
	for _, key := range SpanKeys(prompt.Keys) {
		pending[messages.Range{From: key.From, To: key.To}] = key.Key
	}
	prompt.Keys = slices.DeleteFunc(prompt.Keys, isSpan)
	keysOn := digestKeysOn(prompt.Spans, prompt.Keys)
	for i, span := range prompt.Spans {
		key := pending[span]
		switch {
		case span.To <= len(prompt.Tokens):
			key = spanTag + digestOf(prompt.Tokens[span.From:span.To]) + hex.EncodeToString(keysOn[i][:16])
		case key == "":
			return fmt.Errorf("span %d of the prompt ends at %d, beyond its %d tokens", i, span.To, len(prompt.Tokens))
		}
		prompt.Keys = append(prompt.Keys, messages.Key{From: span.From, To: span.To, Key: key})
	}
	return nil
}

// digestKeysOn returns for each span a digest of the keys on its tokens.
func digestKeysOn(spans []messages.Range, keys []messages.Key) [][32]byte {
	digests := make([][32]byte, len(spans))
	for _, key := range keys {
		first := sort.Search(len(spans), func(i int) bool { return spans[i].To > key.From })
		if first == len(spans) {
			continue
		}
		text := sha256.Sum256([]byte(key.Key))
		for i := first; i < len(spans) && spans[i].From < endOf(key); i++ {
			from, to := max(key.From, spans[i].From), min(endOf(key), spans[i].To)
			digests[i] = sha256.Sum256(fmt.Appendf(digests[i][:], "%d %d %s", from, to, text))
		}
	}
	return digests
}
