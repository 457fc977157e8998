package hub

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/fixture"
	"github.com/quire/quire/llm/internal/gguf"
	"github.com/quire/quire/llm/model"
)

func TestCheckSeesALongHeaderAndCanRefuse(t *testing.T) {
	note := strings.Repeat("0123456789", 15_000)
	content := string(fixture.GGUF{
		Metadata: map[string]any{"note": note},
		Tensors:  []fixture.GGUFTensor{{Name: "w", Shape: []int{1 << 18}, Data: make([]byte, 1<<20)}},
	}.Bytes())
	ranges := []string{"bytes=0-65535", "bytes=65536-150047", "bytes=150048-300095"}
	for name, test := range map[string]struct {
		times      int
		answer     http.HandlerFunc
		wantRanges []string
	}{
		"ranges":         {wantRanges: ranges},
		"ranges ignored": {100, answerBody(content), ranges},
		"broken off":     {1, answerBody(content[:100]), append(ranges[:1:1], ranges...)},
	} {
		t.Run(name, func(t *testing.T) {
			h := newFakeHub(t, files{"sub/tiny.gguf": content})
			refusal := errors.New("no")
			h.serveWeights(test.times, test.answer)
			_, err := Fetch(t.Context(), modelName, Options{Check: func(preview string) error {
				file, err := gguf.Open(preview)
				require.NoError(t, err)
				assert.Equal(t, gguf.Metadata{"note": note}, file.Metadata)
				assert.EqualValues(t, len(content), file.Bytes)
				tensor := file.Tensors[0]
				_, err = tensor.File.ReadAt(make([]byte, tensor.Size), tensor.Offset)
				assert.ErrorContains(t, err, "only the file's header")
				return errors.Join(refusal, file.Close())
			}})
			require.ErrorIs(t, err, refusal)
			assert.Equal(t, test.wantRanges, h.takeTransfers())
			assert.Empty(t, readFolder(t, h.cache.root))
		})
	}
}

func TestAPreviewCannotBeLoaded(t *testing.T) {
	// These weights are so small that their stubs hold all of them.
	newFakeHub(t, readFolder(t, "../testdata/llama-linear"))
	_, err := Fetch(t.Context(), modelName, Options{Check: func(preview string) error {
		_, err := model.Load(t.Context(), preview, asm.Auto, nil)
		return err
	}})
	assert.ErrorContains(t, err, "only the header of")
}

func TestCheckIsCalledOnlyBeforeADownload(t *testing.T) {
	newFakeHub(t, modelFiles())
	calls := 0
	for range 2 {
		_, err := Fetch(t.Context(), modelName, Options{Check: func(string) error {
			calls++
			return nil
		}})
		require.NoError(t, err)
	}
	assert.Equal(t, 1, calls)
}

func TestAFailedHeaderIsNoRefusal(t *testing.T) {
	newFakeHub(t, modelFiles()).serveWeights(maxAttempts, answerStatus(http.StatusBadGateway))
	_, err := Fetch(t.Context(), modelName, Options{Check: func(string) error { return errors.New("no") }})
	assert.ErrorContains(t, err, "502 Bad Gateway")
}
