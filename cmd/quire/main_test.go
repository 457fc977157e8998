package main

import (
	"bytes"
	"context"
	"io"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
)

const tiny = "--model=../../llm/testdata/llama"

type outcome struct {
	status      int
	out, errOut string
}

func quire(t *testing.T, input string, args ...string) outcome {
	var out, errOut bytes.Buffer
	status := run(args, &console{ctx: t.Context(), in: strings.NewReader(input), out: &out, errOut: &errOut})
	return outcome{status, out.String(), errOut.String()}
}

func TestGenerateReadsItsPromptAsPeopleSaveIt(t *testing.T) {
	want := quire(t, "", "generate", tiny, "-n", "12", "a\nb")
	require.Zero(t, want.status, want.errOut)
	require.Regexp(t, `^\[prompt: \d+ tokens, 0 from the cache.*; answer: 12 tokens.*; cut off at --max-tokens\]\n$`,
		want.errOut)
	for _, input := range []string{"a\nb", "a\nb\n", "\ufeffa\r\nb\r\n", "\xff\xfea\x00\n\x00b\x00"} {
		require.Equal(t, want.out, quire(t, input, "generate", tiny, "-n", "12").out, "%q", input)
	}
	require.NotEqual(t, want.out, quire(t, "a\nb", "generate", tiny, "-n", "12", "--raw", "-").out)
}

func TestEngineFlagsChangeNoAnswer(t *testing.T) {
	base := []string{"generate", tiny, "--temperature=0.9", "--seed=3", "--max-context=40", "--ignore-eos", "hello"}
	want := quire(t, "", base...)
	require.Contains(t, want.errOut, "the context of 40 is full")
	got := quire(t, "", append(base, "--cache-memory=768KiB", "--block-size=4", "--max-batch-tokens=3",
		"--workers=3", "--no-prefix-cache", "--kv-type=F16")...)
	require.Equal(t, want.out, got.out)
	got = quire(t, "", append(base, "--cache-blocks=2", "--max-sequences=1", "--max-queue=1",
		"--max-state-blocks=2", "--checkpoint-interval=32", "--speculate=3")...)
	require.Equal(t, want.out, got.out)
}

func TestSamplesAndBeams(t *testing.T) {
	for _, flag := range []string{"--beams=3", "--top-k=9"} {
		base := []string{"generate", tiny, "-n", "6", "--seed=1", flag, "hello"}
		one, three := quire(t, "", base...), quire(t, "", append(base, "--samples=3")...)
		require.Zero(t, one.status, one.errOut)
		require.Equal(t, 3, strings.Count(three.errOut, "[prompt: "))
		require.True(t, strings.HasPrefix(three.out, one.out))
		require.Equal(t, flag == "--beams=3", strings.Contains(one.errOut, "score -"))
	}
}

func TestChatReusesEarlierTurns(t *testing.T) {
	got := quire(t, "hello\r\n\nagain\n/clear\nhello\n/exit\nunread\n", "chat", tiny, "-n", "4")
	require.Zero(t, got.status, got.errOut)
	turns := regexp.MustCompile(`prompt: (\d+) tokens, (\d+) from`).FindAllStringSubmatch(got.errOut, -1)
	require.Len(t, turns, 3)
	require.Equal(t, "0", turns[0][2])
	require.NotEqual(t, "0", turns[1][2])
	require.Equal(t, turns[0][1], turns[2][1], "/clear starts afresh")
}

func TestChatShowsTheCacheAndShiftsItsContext(t *testing.T) {
	got := quire(t, "the page\n/cache\n"+strings.Repeat("and the next page\n", 6), "chat", tiny,
		"-n", "9", "--ignore-eos", "--max-context=96", "--context-shift")
	require.Zero(t, got.status, got.errOut)
	require.Regexp(t, `(?m)^block 0 of group 0\n  slots 0-\d+ +positions 0-\d+ +\(cached\) +".*user\\nthe page`,
		got.out)
	require.Contains(t, got.errOut, "shifted out of the context")
}

func TestACacheFolderServesTheNextProcess(t *testing.T) {
	args := []string{"generate", tiny, "-n", "5", "--cache-dir", t.TempDir(), strings.Repeat("the page ", 30)}
	first, second := quire(t, "", args...), quire(t, "", args...)
	require.Equal(t, first.out, second.out)
	figures := regexp.MustCompile(`prompt: (\d+) tokens, (\d+) from`).FindStringSubmatch(second.errOut)
	cached, err := strconv.Atoi(figures[2])
	require.NoError(t, err)
	require.Equal(t, figures[1], strconv.Itoa(cached+1))
}

func TestMistakesGetOneLine(t *testing.T) {
	t.Setenv("HF_HOME", t.TempDir())
	t.Setenv("HF_HUB_CACHE", t.TempDir())
	t.Setenv("HF_HUB_OFFLINE", "1")
	for message, args := range map[string][]string{
		"argument 3 is not valid UTF-8":         {tiny, "a\xffb"},
		"--keep-tokens needs --context-shift":   {tiny, "--keep-tokens=4", "hi"},
		"the cache folder: mkdir":               {tiny, "--cache-dir=main.go/cache", "hi"},
		"--cache-blocks, not both":              {tiny, "--cache-blocks=4", "--cache-memory=1MB", "hi"},
		"beam search does not sample":           {tiny, "--beams=2", "--temperature=1", "hi"},
		"the prompt is empty":                   {tiny},
		"HuggingFaceTB/SmolLM2-135M-Instruct":   {"hi"},
		"there is no file or folder /no/such":   {"--model=/no/such/model", "hi"},
		`"lots" is not a size`:                  {tiny, "--cache-memory=lots", "hi"},
		`"1,5GB" is not a size`:                 {tiny, "--cache-memory=1,5GB", "hi"},
		"a budget of 2000 bytes is too small":   {tiny, "--cache-memory=2KB", "hi"},
		`unknown type "q4"`:                     {tiny, "--kv-type=q4", "hi"},
		`unknown kernel tier "sse"`:             {tiny, "--kernels=sse", "hi"},
		`"0" is not a whole number from 1 up`:   {tiny, "--workers=0", "hi"},
		"block size 24 is not a power of two":   {tiny, "--block-size=24", "hi"},
		"but the configured context holds 4":    {tiny, "--max-context=4", "hi"},
		"presence_penalty is -3, but must be f": {tiny, "--presence-penalty", "-3", "hi"},
	} {
		got := quire(t, "", append([]string{"generate"}, args...)...)
		require.NotZero(t, got.status)
		require.Empty(t, got.out)
		require.Contains(t, got.errOut, message)
		require.Equal(t, 1, strings.Count(got.errOut, "\n"), got.errOut)
	}
}

func TestHelp(t *testing.T) {
	for _, args := range [][]string{nil, {"--help"}, {"generate", "--help"}} {
		got := quire(t, "", args...)
		require.Zero(t, got.status)
		require.Contains(t, got.out, "Usage: quire")
	}
}

func TestAnInterruptEndsAWaitForInput(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	silent, writer := io.Pipe()
	defer func() { require.NoError(t, writer.Close()) }()
	interrupt()
	require.Equal(t, exitInterrupted,
		run([]string{"generate", tiny}, &console{ctx: ctx, in: silent, out: io.Discard, errOut: io.Discard}))
}

func TestHelpNamesEveryKernelTier(t *testing.T) {
	for _, command := range [][]string{{"generate", "--help"}, {"op", "--help"}} {
		help := quire(t, "", command...).out
		for _, tier := range []asm.Tier{asm.Go, asm.AVX2, asm.AVX512, asm.NEON} {
			require.Regexp(t, `Force kernels:[^.]*\b`+tier.String()+`\b`, help, command)
		}
	}
}
