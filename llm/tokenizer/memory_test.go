package tokenizer

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/internal/allocs"
	"github.com/quire/quire/internal/race"
)

// allocatedBeyondIDs returns all that encoding a chat allocates, garbage included, but for two copies of its ids.
func allocatedBeyondIDs(t *testing.T, tok *Tokenizer, chat Chat) int {
	t.Helper()
	if race.Enabled {
		t.Skip("the race detector changes what is allocated")
	}
	_, err := tok.EncodeChat(greeting) // compiles the template
	require.NoError(t, err)
	tok.joins()
	var ids []int32
	total := allocs.Bytes(func() { ids, err = tok.EncodeChat(chat) })
	require.NoError(t, err)
	return int(total) - 2*4*len(ids)
}

func TestALongMessageTakesAFewTimesItsSize(t *testing.T) {
	const size = 256 << 10
	units := []string{"The pages, 12. ", "a", " ", "7", "书页", "<s><|im_end|>", "<s>" + strings.Repeat(" ", 99)}
	for family, times := range map[string]int{"qwen3": 4, "smollm2": 4, "llama2": 8, "mistral": 8} {
		tok := withTemplate(t, loadFamily(t, family), chatTemplate(t, "thinking"))
		for _, unit := range units {
			chat := userSays(strings.Repeat(unit, size/len(unit)))
			assert.Less(t, allocatedBeyondIDs(t, tok, chat), times*size+1<<20, "%s: %.20q", family, unit)
		}
	}
}

func TestMessagesAndValuesTakeLittleEach(t *testing.T) {
	const count = 5000
	tok := withTemplate(t, loadFamily(t, "smollm2"), chatTemplate(t, "tools"))
	messages := Chat{Messages: slices.Repeat(greeting.Messages, count)}
	assert.Less(t, allocatedBeyondIDs(t, tok, messages), 1000*count)
	values := offering(`{"a": [` + strings.Repeat(`{"b": 1000}, `, count) + `0]}`)
	assert.Less(t, allocatedBeyondIDs(t, tok, values), 300*count)
}
