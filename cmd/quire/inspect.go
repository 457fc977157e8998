package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/quire/quire/llm"
)

type inspectCommand struct {
	Name  string     `arg:"" optional:"" name:"model" help:"A GGUF file, a folder or a hub name (default: as for --model)."`
	JSON  bool       `name:"json" help:"Print a JSON object."`
	Model modelFlags `embed:"" group:"Model"`
}

// Validate refuses a model that is named twice. The argument overrides the environment variable, as a flag does.
func (i *inspectCommand) Validate(parsed *kong.Context) error {
	flagged := slices.ContainsFunc(parsed.Path, func(p *kong.Path) bool {
		return p.Flag != nil && p.Flag.Name == "model" && !p.Resolved
	})
	if flagged && i.Name != "" {
		return errors.New("name the model as an argument or with --model, not both")
	}
	return nil
}

func (i *inspectCommand) Run(c *console) error {
	progress := newProgress(c)
	config, err := i.Model.config(c, progress)
	if err != nil {
		return err
	}
	config.Model = cmp.Or(i.Name, config.Model)
	in, err := llm.Inspect(c.ctx, config)
	progress.end()
	if err != nil {
		return err
	}

	if i.JSON {
		err = json.NewEncoder(c.out).Encode(in)
	} else {
		_, err = fmt.Fprint(c.out, report(in))
	}
	if err == nil && in.Refusal != "" {
		err = errors.New("this model cannot run: " + in.Refusal)
	}
	return err
}

func report(in *llm.Inspection) string {
	var text strings.Builder
	previous := ""
	line := func(label, format string, args ...any) {
		if label == previous {
			label = ""
		} else {
			previous = label
		}
		fmt.Fprintf(&text, "%-14s%s\n", label, fmt.Sprintf(format, args...))
	}
	size := func(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

	line("model", "%s (%s)", in.Path, in.Format)
	line("architecture", "%s", printable(in.Architecture))
	for _, t := range in.Types {
		line("tensors", "%d of %s, %s", t.Tensors, t.Type, size(t.Bytes))
	}
	if in.Layers == nil {
		for _, key := range slices.Sorted(maps.Keys(in.Header)) {
			line("header", "%s = %.80s", printable(key), printable(in.Header[key]))
		}
		return text.String()
	}
	if in.Task != llm.Generation {
		line("task", "%s", in.Task)
		line("pooling", "%s", cmp.Or(strings.Join(in.Pooling, ", "), "none named"))
	}
	if in.Normalized {
		line("vectors", "%d values, normalized", in.Dimensions)
	} else if in.Dimensions > 0 {
		line("vectors", "%d values", in.Dimensions)
	}
	for _, name := range slices.Sorted(maps.Keys(in.Prompts)) {
		line("prompts", "%s: %q", printable(name), in.Prompts[name])
	}
	line("weights", "%s in memory", size(in.WeightBytes))
	if in.ScratchBytes > 0 {
		line("scratch", "up to %s", size(in.ScratchBytes))
	}
	line("vocabulary", "%d tokens", in.Vocabulary)
	line("context", "%d tokens", in.Context)
	if in.Task != llm.Generation && in.Cache != nil {
		line("texts", "up to %d tokens", in.Cache.Longest)
	}
	for _, kind := range in.Layers {
		line("layers", "%d %s: %s", len(kind.Layers), kind.Kind, kind.Shape)
	}
	if draft := in.Draft; draft != nil {
		line("draft model", "%s in memory", size(draft.WeightBytes))
		for _, kind := range draft.Layers {
			line("draft model", "%d %s: %s", len(kind.Layers), kind.Kind, kind.Shape)
		}
	}
	if cache := in.Cache; cache != nil {
		line("cache", "%s in blocks of %d tokens", cache.KVType, cache.BlockSize)
		line("per token", "%s", size(cache.TokenBytes))
		line("per sequence", "%s at %d tokens", size(cache.SequenceBytes), cache.SequenceTokens)
		if cache.FixedBytes > 0 {
			line("per sequence", "up to %s for windows and state, whatever the length", size(cache.FixedBytes))
		}
		line("budget", "%s", size(cache.Budget))
		line("fits", "%s of %d tokens", english.Plural(int(cache.Sequences), "sequence", ""), cache.SequenceTokens)
		if cache.Sequences == 0 {
			line("fits", "one of %d tokens", cache.Longest)
		}
	}
	for _, warning := range in.Warnings {
		line("warning", "%s", strings.ReplaceAll(printable(warning), `\"`, `"`))
	}
	return text.String()
}

// printable makes text from a file's header safe to print, since control characters would act on the terminal.
func printable(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}
