package actors_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/eviction"
	"github.com/quire/quire/internal/allocs"
	"github.com/quire/quire/internal/store/archive"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// fuzzedRuntimes together cover every kind of layer and every lossy feature.
var fuzzedRuntimes = []func(*actors.Config){
	windowed(6, false), hybrid, windowed(8, true), withRoPE,
	budget(byLayer, false), budget(byLayer, true), budget(eviction.Oldest{}, true),
	func(c *actors.Config) {
		c.Type = asm.Q8
		c.Eviction = eviction.Config{Policy: eviction.FIFO{}, Start: 4, Recent: 4}
	},
}

var fuzzedPrompt = messages.Prompt{
	Tokens: count(0, 27), Salt: "salt", Keys: []messages.Key{{From: 2, To: 5, Key: "image"}},
}

var jsonScalar = regexp.MustCompile(`-?\b\d+\b|true|false`)

// mutateScalars changes numbers and flags, one for each pair of bytes. Mutating
// bytes would seldom leave JSON, and never reach the limits of an integer.
func mutateScalars(text, pairs []byte) []byte {
	edges := []int{
		0, -1, 1 << 20, math.MaxInt32 - 30, math.MaxInt32 - 4, math.MaxInt32, math.MinInt32,
		math.MaxInt64, math.MinInt64,
	}
	for pairs = pairs[:min(len(pairs), 32)]; len(pairs) >= 2; pairs = pairs[2:] {
		scalars := jsonScalar.FindAllIndex(text, -1)
		if len(scalars) == 0 {
			break
		}
		at := scalars[len(scalars)-1-int(pairs[0])%len(scalars)]
		how := int(pairs[1])
		old := string(text[at[0]:at[1]])
		changed := strconv.FormatBool(old != "true")
		if n, err := strconv.Atoi(old); err == nil && how < 192 {
			changed = strconv.Itoa(n + how%17 - 8)
		} else if err == nil {
			changed = strconv.Itoa(edges[how%len(edges)])
		}
		text = slices.Concat(text[:at[0]], []byte(changed), text[at[1]:])
	}
	return text
}

// spliced replaces some bytes. It counts from the end, where a header describes its content.
func spliced(text []byte, fromEnd uint16, cut uint8, splice []byte) []byte {
	at := len(text) - int(fromEnd)%len(text)
	return slices.Concat(text[:at], splice, text[min(at+int(cut), len(text)):])
}

func headerOf(file []byte) []byte { return file[16:][:binary.LittleEndian.Uint32(file[12:])] }

// sealed is a file with any header, and checksums that are right. It has as many
// blocks of zeros as are read, of the sizes that are asked for.
type sealed struct {
	next        []byte
	sum, blocks uint32
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func seal(header []byte) *sealed {
	head := binary.LittleEndian.AppendUint32([]byte("QUIREKV\n\x01\x00\x00\x00"), uint32(len(header)))
	head = append(head, header...)
	sum := crc32.Checksum(head, castagnoli)
	return &sealed{next: binary.LittleEndian.AppendUint32(head, sum), sum: sum}
}

func (s *sealed) addBlock(size int) {
	s.blocks++
	block := make([]byte, size)
	s.next = binary.LittleEndian.AppendUint32(append(s.next, block...), crc32.Update(s.sum+s.blocks, castagnoli, block))
}

func (s *sealed) Read(p []byte) (int, error) {
	if len(s.next) == 0 {
		s.addBlock(len(p))
	}
	n := copy(p, s.next)
	s.next = s.next[n:]
	return n, nil
}

// stepAny takes a sequence of unknown content one token further. Only the end
// of memory or of the positions may stop it.
func (r *rig) stepAny(s *actors.Sequence) {
	r.t.Helper()
	// No prompt has this token, since its keys are made up.
	step, err := r.Begin(r.t.Context(), []actors.Input{{Sequence: s, Tokens: []int32{-7}}})
	_, short := errors.AsType[*messages.ShortageError](err)
	if short || err != nil && strings.Contains(err.Error(), "beyond the highest") {
		return
	}
	require.NoError(r.t, err)
	defer step.Abort()
	ones := func(n int) messages.Rows { return messages.Rows{Data: slices.Repeat([]float32{1}, n)} }
	for i, l := range r.layers {
		if len(l.State) > 0 {
			require.NoError(r.t, step.Recur(i, 1, func(_, _ int, state *messages.State) {
				for _, kept := range state.Kept {
					for _, tensor := range kept.Tensors {
						clear(tensor)
					}
				}
			}))
			continue
		}
		query := l.Heads * l.KeyDim
		key := l.Heads * l.KeyDim
		output := ones(l.Heads * l.KeyDim)
		if l.KVHeads > 0 {
			key = l.KVHeads * l.KeyDim
		}
		require.NoError(r.t, step.Attend(i, ones(query), ones(key), ones(key), output))
		require.False(r.t, math.IsNaN(float64(output.Data[0])), "layer %d", i)
	}
	require.NoError(r.t, step.Commit())
}

// exercise edits a sequence, a triple of bytes at a time. An edit may be refused,
// but the sequence must then go on, and what it saves must open.
func (r *rig) exercise(s *actors.Sequence, edits []byte) {
	ctx := r.t.Context()
	for edits = edits[:min(len(edits), 24)]; len(edits) >= 3; edits = edits[3:] {
		var err error
		switch from, n := int(edits[1]%40), int(edits[2]%16); edits[0] % 7 {
		case 0:
			r.stepAny(s)
		case 1:
			_, err = s.Truncate(ctx, from)
		case 2:
			_, err = s.Remove(ctx, from, from+n)
		case 3:
			_, err = s.Shift(ctx, from, messages.End, n-8)
		case 4:
			_, err = s.Divide(ctx, from, messages.End, 1+n%3)
		case 5:
			_, err = s.Compact(ctx)
		case 6:
			twin, err := s.Fork(ctx)
			require.NoError(r.t, err)
			r.stepAny(twin)
			twin.Close()
		}
		crash, _ := errors.AsType[*messages.PanicError](err)
		require.Nil(r.t, crash)
	}
	r.stepAny(s)
	require.NoError(r.t, errorOf(s.Describe(ctx)))

	var file bytes.Buffer
	require.NoError(r.t, s.Save(ctx, &file, "model"))
	s.Close()
	again, err := r.Restore(ctx, &file, "model")
	if _, short := errors.AsType[*messages.ShortageError](err); !short {
		require.NoError(r.t, err)
		again.Close()
	}
}

func (r *rig) requireNothingHeld() {
	r.t.Helper()
	stats := r.stats()
	require.Zero(r.t, stats.Held)
	require.Zero(r.t, stats.Sequences)
}

// FuzzRestore mutates the header of a sequence that it has saved: first its
// scalars, then its text, by splicing. The splice is also tried as a whole file.
func FuzzRestore(f *testing.F) {
	for i := range uint8(len(fuzzedRuntimes)) {
		f.Add(i, []byte{}, uint16(0), uint8(0), []byte{}, []byte{0, 0, 0, 2, 21, 2, 6, 0, 0})
		gaps := []byte(`,"gaps":[[1],[1],[]]`)
		f.Add(128+i, []byte{1, 0}, uint16(2), uint8(0), gaps, []byte{1, 25, 0, 3, 20, 9, 5, 0, 0})
	}
	f.Add(uint8(0), []byte{}, uint16(0), uint8(0), seal([]byte(`{"sequence":{}}`)).next, []byte{})
	headers := map[[2]uint8][]byte{}
	f.Fuzz(func(t *testing.T, kind uint8, scalars []byte, fromEnd uint16, cut uint8, splice, edits []byte) {
		key := [2]uint8{kind % uint8(len(fuzzedRuntimes)), kind / 128}
		config := fuzzedRuntimes[key[0]]
		if headers[key] == nil {
			original := start(t, 64, config).run(fuzzedPrompt)
			if key[1] > 0 { // Some runtimes refuse these.
				_, _ = original.Remove(t.Context(), 23, 25)
				_, _ = original.Shift(t.Context(), 25, messages.End, 3)
			}
			headers[key] = headerOf(original.save())
		}
		header := spliced(mutateScalars(headers[key], scalars), fromEnd, cut, splice)

		r := start(t, 64, config)
		for _, file := range []io.Reader{seal(header), bytes.NewReader(splice)} {
			s, err := r.Restore(t.Context(), file, "model")
			crash, _ := errors.AsType[*messages.PanicError](err)
			require.Nil(t, crash)
			if err == nil {
				r.exercise(s, edits)
			}
		}
		s := r.openPrompt(fuzzedPrompt) // From what the file has put in the prefix cache.
		r.stepAny(s.Sequence)
		s.Close()
		r.requireNothingHeld()
	})
}

// plant writes a block's file under the name that its header calls for, if it has one.
func plant(t *testing.T, beside string, header []byte, groups []messages.GroupStats) {
	file := seal(header)
	var parsed archive.Header
	if json.Unmarshal(header, &parsed) == nil && parsed.Block != nil && len(parsed.Block.Parent) == 32 {
		b := parsed.Block
		symbols := private.WithKeys(b.Tokens, 0, nil)
		for i := range min(len(b.Keys), len(symbols)) {
			symbols[i].Keys = string(b.Keys[i])
		}
		digest := private.Digest([32]byte(b.Parent), symbols)
		checkpoint := false
		for g := range min(len(b.Groups), len(groups)) {
			if b.Groups[g] {
				file.addBlock(groups[g].BlockBytes)
				checkpoint = checkpoint || strings.HasPrefix(groups[g].Name, "state")
			}
		}
		if checkpoint {
			digest = private.Digest(digest, nil)
		}
		beside = fmt.Sprintf("%s%x.kv", beside[:strings.LastIndex(beside, "-")+1], digest)
	}
	require.NoError(t, os.WriteFile(beside, file.next, 0o600))
}

// FuzzCacheFolder mutates one file of a folder. With its checksums and name repaired
// the runtime must go on; without, it must also give the right answer.
func FuzzCacheFolder(f *testing.F) {
	for i := range uint8(3) {
		f.Add(i, i, true, []byte{0, 0}, uint16(0), uint8(0), []byte{})
		f.Add(i, 4+i, true, []byte{}, uint16(2), uint8(0), []byte(`,"tokens":[0,1],"keys":["",""]`))
		f.Add(i, i, false, []byte{}, uint16(100), uint8(1), []byte{9})
	}
	originals := f.TempDir()
	groups := map[string][]messages.GroupStats{}
	f.Fuzz(func(
		t *testing.T, kind, which uint8, repair bool, scalars []byte, fromEnd uint16, cut uint8, splice []byte,
	) {
		dir := t.TempDir()
		original := filepath.Join(originals, fmt.Sprint(kind%3))
		config := fuzzedRuntimes[kind%3]
		if groups[original] == nil {
			leave(t, fuzzedPrompt, config, inFolder(original))
			groups[original] = start(t, 64, config).stats().Groups
		}
		require.NoError(t, os.CopyFS(dir, os.DirFS(original)))
		paths, _ := filesIn(t, dir)
		path := paths[int(which)%len(paths)]
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		if repair {
			plant(t, path, spliced(mutateScalars(headerOf(text), scalars), fromEnd, cut, splice), groups[original])
		} else {
			require.NoError(t, os.WriteFile(path, spliced(text, fromEnd, cut, splice), 0o600))
		}

		r := start(t, 64, config, inFolder(dir))
		for _, length := range []int{1 + int(which)%len(fuzzedPrompt.Tokens), len(fuzzedPrompt.Tokens)} {
			prompt := fuzzedPrompt
			prompt.Tokens = append(prompt.Tokens[:length:length], 99)
			s := r.openPrompt(prompt)
			if !repair {
				s.check()
			}
			r.exercise(s.Sequence, nil)
		}
		eventually(t, "the saver has given its blocks back", func() bool { return r.stats().Held == 0 })
	})
}

func TestHeadersPastALimitAreRefusedCheaply(t *testing.T) {
	r := start(t, 16)
	header := headerOf(r.fill(count(0, 9)...).save())
	with := func(fields string) []byte {
		return seal(fmt.Appendf(nil, "%s,%s}}", header[:len(header)-2], fields)).next
	}
	many := func(name, entry string, n int) string {
		return fmt.Sprintf(`"%s":[%s%s]`, name, strings.Repeat(entry+",", n-1), entry)
	}
	long := seal(header).next
	binary.LittleEndian.PutUint32(long[12:], 256<<20+1)
	unfinished := slices.Clone(long)
	unfinished[12] = 0

	for _, c := range []struct {
		message string
		file    []byte
	}{
		{"its header claims 268435457 bytes", long},
		{"it is cut short within its header", unfinished},
		{"a list has 100000 entries", with(many("keys", "{}", 1e5))},
		{"a list has 100000 entries", with(many("runs", "0", 1e5))},
		{"a list has 100000 entries", with(many("gaps", "0", 1e5))},
		{"a list has 100000 entries", with(many("present", "0", 1e5))},
		{"a list has 100000 entries", with(`"label":""},"layout":{` + many("layers", "0", 1e5))},
		{"a list has 100000 entries", with(`"label":""},"block":{` + many("keys", "0", 1e5))},
		{"its tables do not fit its tokens", with(`"present":[[` + strings.Repeat("true,", 1e5) + "true]]")},
		{"65537 extra keys, past the limit", with(many("keys", `{"from":0}`, 1<<16+1))},
		{"token 1 has more extra keys than the limit of 64", with(many("keys", `{"from":1,"to":2}`, 65))},
		{
			"counted at each token",
			with(many("tokens", "1000", 1e4) + `,"keys":[{"to":10000,"key":"` + strings.Repeat("aaaa", 1e4) + `"}]`),
		},
	} {
		var err error
		allocated := allocs.Bytes(func() { _, err = r.Restore(t.Context(), bytes.NewReader(c.file), "model") })
		require.ErrorContains(t, err, c.message)
		require.Less(t, int(allocated), 1<<16+16*len(c.file), c.message)
	}

	keys := slices.Repeat([]messages.Key{{To: 1, Key: "k"}}, 64)
	s := r.run(messages.Prompt{Tokens: count(0, 2), Keys: append(keys, messages.Key{From: 1, To: 2})})
	r.restore(bytes.NewReader(s.save()), s.model).check()
}
