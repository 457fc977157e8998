package main

import (
	"bytes"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

// plantedVariable names a bug for the servers that a soak starts.
const plantedVariable = "PLANTED_BUG"

// TestMain lets this binary be the server that the soak starts, and a chat on a terminal.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "serve" && os.Args[1] != "chat" {
		os.Exit(m.Run())
	}
	switch os.Getenv(plantedVariable) {
	case "memory":
		runtime.KeepAlive(bytes.Repeat([]byte{1}, 270<<20))
	case "flag":
		os.Args = append(os.Args, "--no-such-flag")
	}
	main()
}

func TestHTTPSoak(t *testing.T) {
	got := quire(t, "", "soak", "--http", "--duration=500ms", "--seed=5",
		"--only=logprobs,large-bodies,pins,guesses,hung-read,lost-folder,unread-log,sigterm,nan")
	require.Zero(t, got.status, got.errOut)
	require.Regexp(t, `no fault in 1 round; .*(\d+ MiB of 260 allowed|not measured)`, got.out)
	for _, event := range []string{"guesses: answered", "saving resumed", "lines were dropped", "errors and no token"} {
		require.Contains(t, got.out, event)
	}
}

func TestHTTPSoakFailsAServerThatTakesTooMuchMemory(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells the peak")
	}
	t.Setenv(plantedVariable, "memory")
	got := quire(t, "", "soak", "--http", "--duration=0", "--seed=5", "--only=pins")
	require.Equal(t, exitFailure, got.status)
	require.Regexp(t, `seed 5, round of pins: resident memory reached \d+ MiB, but .* are 260 MiB`, got.errOut)
}

func TestHTTPSoakTellsWhyItsServerDidNotStart(t *testing.T) {
	t.Setenv(plantedVariable, "flag")
	require.Regexp(t, `did not start: exit status 2\n.*--no-such-flag`, quire(t, "", "soak", "--http").errOut)
}

func TestHTTPSoakFlags(t *testing.T) {
	require.Contains(t, quire(t, "", "soak", "--http", "--only=rain").errOut, `"rain" is no flood or fault; those are`)
	require.Equal(t, exitUsage, quire(t, "", "soak", "--http", "--users=5").status)
	require.Equal(t, exitUsage, quire(t, "", "soak", tiny).status)
}
