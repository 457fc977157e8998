package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func TestDemoRunsAScriptAsPeopleSaveIt(t *testing.T) {
	const script = "cache block=8 blocks=4096\r\nappend A 42\r\nspan B\r\nspan A\r\n"
	want := outcome{out: "ok\n42\nerror: there is no sequence \"B\"\n0 41\n"}
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(script)
	require.NoError(t, err)

	path := filepath.Join(t.TempDir(), "my script.txt")
	for _, saved := range []string{script, "\ufeff" + script, wide} {
		require.NoError(t, os.WriteFile(path, []byte(saved), 0o600))
		require.Equal(t, want, quire(t, "", "demo", path), "%q", saved)
		require.Equal(t, want, quire(t, saved, "demo", "-"), "%q", saved)
	}
}

func TestDemoFailsOnAnUnreadableFile(t *testing.T) {
	folder := t.TempDir()
	for _, path := range []string{filepath.Join(folder, "missing"), folder} {
		got := quire(t, "", "demo", path)
		require.Equal(t, exitFailure, got.status)
		require.Empty(t, got.out)
		require.Contains(t, got.errOut, path)
	}
}

func TestDemoWithoutAFileGivesTheTour(t *testing.T) {
	got := quire(t, "", "demo")
	require.Zero(t, got.status, got.errOut)
	require.Contains(t, got.out, "> dump map")
}

func TestAnInterruptEndsTheDemo(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	silent, writer := io.Pipe()
	defer func() { require.NoError(t, writer.Close()) }()
	interrupt()
	for _, args := range [][]string{{"demo"}, {"demo", "-"}} {
		require.Equal(t, exitInterrupted,
			run(args, &console{ctx: ctx, in: silent, out: io.Discard, errOut: io.Discard}))
	}
}
