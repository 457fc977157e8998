// Command quire runs language models on a paged KV cache.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/alecthomas/kong"

	"github.com/quire/quire/llm"
)

type commands struct {
	Version kong.VersionFlag `env:"-" help:"Print the version and the kernel tier."`

	Generate generateCommand `cmd:"" help:"Answer one prompt."`
	Chat     chatCommand     `cmd:"" help:"Hold a conversation."`
	Serve    serveCommand    `cmd:"" help:"Serve an OpenAI-compatible API."`
	Cluster  clusterCommand  `cmd:"" help:"Look at a cluster of servers, or make its key and certificates."`
	Inspect  inspectCommand  `cmd:"" help:"Show a model's layers, tensor types and cache needs, without loading it."`
	Demo     demoCommand     `cmd:"" help:"Tour the cache, or run a script on it. Needs no model."`
	Eval     evalCommand     `cmd:"" help:"Measure what a cache setting costs in quality."`
	Bench    benchCommand    `cmd:"" help:"Measure speed beside this machine's limits."`
	Soak     soakCommand     `cmd:"" help:"Test the runtime or the server under load and faults. Needs no model."`
	Op       opCommand       `cmd:"" help:"Run one call of the PagedAttention operator from a file."`
}

// console is a command's context and standard streams.
type console struct {
	ctx         context.Context
	in          io.Reader
	out, errOut io.Writer
	onInterrupt atomic.Pointer[context.CancelFunc] // if set, Ctrl-C calls it and does not end ctx
}

const (
	exitFailure     = 1
	exitUsage       = 2
	exitInterrupted = 130
)

func main() {
	c := &console{in: os.Stdin, out: os.Stdout, errOut: os.Stderr}
	c.ctx = watchSignals(&c.onInterrupt)
	os.Exit(run(os.Args[1:], c))
}

func run(args []string, c *console) int {
	for _, variable := range os.Environ() { // Empty ones, which compose files leave, count as unset.
		if name, value, _ := strings.Cut(variable, "="); value == "" && strings.HasPrefix(name, "QUIRE_") {
			_ = os.Unsetenv(name)
		}
	}
	helped := false
	parser := kong.Must(&commands{},
		kong.Name("quire"), kong.Description("A paged KV cache and attention runtime for CPUs."),
		kong.Vars{"model": llm.DefaultModel, "version": version()}, kong.Writers(c.out, c.errOut),
		kong.Exit(func(int) { helped = true }), kong.WithHyphenPrefixedParameters(true), kong.DefaultEnvars("QUIRE"),
	)
	if len(args) == 0 {
		args = []string{"--help"}
	}
	if i := slices.IndexFunc(args, func(arg string) bool { return !utf8.ValidString(arg) }); i >= 0 {
		c.note("quire: argument %d is not valid UTF-8", i+1) // The parser would replace the bad bytes.
		return exitUsage
	}
	command, err := parser.Parse(args)
	if helped {
		return 0
	} else if err != nil {
		c.note("quire: %v (see quire --help)", err)
		return exitUsage
	}

	switch err := command.Run(c); {
	case errors.Is(err, context.Canceled) && c.ctx.Err() != nil:
		return exitInterrupted
	case err != nil:
		c.note("quire: %v", err)
		return exitFailure
	}
	return 0
}

// note writes a line to standard error. A failure is ignored, as there is nowhere to report it.
func (c *console) note(format string, args ...any) {
	_, _ = fmt.Fprintf(c.errOut, format+"\n", args...)
}
