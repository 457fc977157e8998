package llm

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// requireStops compares the stopper with a search after each byte of the whole text.
func requireStops(t require.TestingT, stops, pieces []string) {
	whole := strings.Join(pieces, "")
	want := whole
	for end := 1; end <= len(whole) && want == whole; end++ {
		for _, stop := range stops {
			if before, found := strings.CutSuffix(whole[:end], stop); found && len(before) < len(want) {
				want = before
			}
		}
	}

	s, got, stopped := stopper{stops: stops}, "", false
	for i := 0; i < len(pieces) && !stopped; i++ {
		certain, stop := s.pass(pieces[i], i == len(pieces)-1)
		stopped = stop != ""
		require.True(t, utf8.ValidString(certain))
		got += certain
	}
	require.Equal(t, want, got)
	require.Equal(t, want != whole, stopped)
}

func TestStopStringsHoweverTheTextIsDivided(t *testing.T) {
	letters := rapid.RuneFrom([]rune("abé"))
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SliceOfN(rapid.StringOfN(letters, 0, 4, -1), 1, 8).Draw(t, "pieces")
		requireStops(t, rapid.SliceOfN(rapid.StringOfN(letters, 1, 5, -1), 0, 3).Draw(t, "stops"), pieces)
	})
}

func TestOnlyHalfMatchedTextIsHeldBack(t *testing.T) {
	s := stopper{stops: []string{"END"}}
	for _, c := range [][2]string{{"the E", "the "}, {"N", ""}, {"E", "EN"}, {"x", "Ex"}} {
		certain, _ := s.pass(c[0], false)
		require.Equal(t, c[1], certain)
	}
}

// FuzzStops takes stop strings and pieces of text, each a bar apart.
func FuzzStops(f *testing.F) {
	f.Add("..|two. |e. t!", "one|. tw|o.|. three")
	f.Add("aéc|éc|x", "aé|b|a||éc")
	f.Fuzz(func(t *testing.T, stops, pieces string) {
		requireStops(t, strings.FieldsFunc(strings.ToValidUTF8(stops, "é"), func(r rune) bool { return r == '|' }),
			strings.Split(strings.ToValidUTF8(pieces, "é"), "|"))
	})
}
