package soak

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var plant = flag.Bool("plant", false, "build quire with each planted bug in turn, and soak it")

// bugs are changes to the runtime that the soak must notice.
var bugs = []struct{ name, file, right, wrong string }{
	{
		"missed copy on write", "blockpool/block.go",
		"others := len(b.readers)", "others := len(b.readers); if b.refs > 0 { return true }",
	},
	{"published slots overwritten", "blockpool/reserve.go", "if !r.published() {", "if true {"},
	{
		"fork appends in place", "seqactor/step.go",
		"s.plan.BlockSize; step.start < s.ownFrom {", "s.plan.BlockSize; false {",
	},
	{"dropped release", "seqactor/step.go", "s.giveBack(unused, private.Normal)", "_ = unused"},
	{
		"blocks of a killed sequence kept", "seqactor/actor.go",
		"a.end(ctx, caller, nil)", "a.holder.Lease(); a.end(ctx, caller, nil)",
	},
	{
		"reuse of a leased block", "seqactor/actor.go", "a.holder.EndLease(a.pool)",
		"a.holder.EndLease(a.pool); if a.step != nil { a.pool.Send(&private.Release{Holder: a.holder}) }",
	},
	{
		"pruning before commit", "seqactor/step.go", "\ts.step = step\n",
		"\ts.step = step\n\tif old := s.Runs; s.needs(step) == nil { s.Runs = step.runs; s.prune(); s.Runs = old }\n",
	},
	{"window pruned a token early", "seqactor/window.go", "FirstVisible(next-1))", "FirstVisible(next+1))"},
	{
		"stale state after a draft", "seqactor/state.go",
		"if after == kept {", "if after == kept && i == len(granted)-1 {",
	},
	{
		"checkpoint of the wrong state", "seqactor/state.go",
		"s.publishState(length, state)", "s.publishState(length, granted[0])",
	},
	{
		"hit on unconfirmed tokens", "blockpool/node.go", "best, most = n.children[i], common",
		"best, most = n.children[i], min(common+1, len(tokens), len(n.children[i].tokens))",
	},
	{"hit under another key", "messages/private/token.go", "keyed[i].Keys += tagged", "_ = tagged"},
	{"hit under another salt", "blockpool/lookup.go", "n := p.index.roots[prompt.Salt]", `n := p.index.roots[""]`},
	{"queries rotated the wrong way", "attention/rope.go", "angles(-run.Shift)", "angles(run.Shift)"},
	{"second shift forgets the first", "seqactor/edits.go", "Shift: r.Shift + delta,", "Shift: delta,"},
	{"shift lost in compaction", "seqactor/compact.go", "Shift: piece.Shift", "Shift: 0"},
	{"hit where a kind cannot resume", "internal/layout/resume.go", "n = p.LastResumable(prompt, n)", ""},
	{
		"layer counts after a NaN", "internal/step/attend.go",
		"s.computed[m.Layer] = false", "s.computed[m.Layer] = true",
	},
	{"hit inside a span", "internal/layout/resume.go", "n = span.From", "_ = span"},
	{"span blind to the keys in it", "messages/private/spans.go", "keysOn[i][:16]", "keysOn[i][:0]"},
	{"hit on another grid", "messages/private/grids.go", "int32(offset))", "int32(offset*0))"},
	{"path left where it was", "internal/step/tree.go", "to != from {", "false {"},
	{
		"source's blocks kept", "internal/step/source.go",
		"snapshot.Holder.EndLease(s.rt.Sources.Pool)", "_ = snapshot",
	},
	{"cancelled move left half done", "internal/reclaim/compact.go", "if !begun[layer] {", "if false {"},
	{"budget overrun", "blockpool/reserve.go", "p.evict(need + optional)", "p.evict(need + optional - 1000)"},
	{"lowered budget evicts nothing", "blockpool/evict.go", "p.evict(0)", ""},
	{
		"fit ignores cached blocks", "blockpool/reserve.go",
		"Fits: need <= p.available()", "Fits: need <= p.memory.free()",
	},
	{"abandoned handle never closed", "actors/sequence.go", "{ p.Send(&messages.Close{}) }", "{}"},
	{"abandoned step never aborted", "actors/step.go", "{ go s.Abort() }", "{}"},
	{
		"pin that holds nothing", "seqactor/share.go",
		"s.share(holder, &s.Content, private.NoSequence)", "s.share(holder, &private.Content{}, private.NoSequence)",
	},
	{"runtime outlives its pool", "actors/supervisor.go", "who.Equal(s.rt.core.Pool.PID)", "false"},
	{"claims of a restarted owner kept", "actors/supervisor.go", "s.owners.end(ctx, m.pid)", "_ = m.pid"},
	{
		"pin that outlives its owner", "actors/supervisor.go",
		"return m, pin.Unpin", "return m, func() {}",
	},
	{
		"Terminated as a system message", "actors/system.go", "b.root.Send(watcher, &actor.Terminated{Who: self})",
		"p, _ := b.root.ActorSystem().ProcessRegistry.Get(watcher); " +
			"p.SendSystemMessage(watcher, &actor.Terminated{Who: self})",
	},
	{
		"other bits in a batch", "attention/operator.go",
		"1/total.stats[r].Sum)", "(1+float32(len(o.call.Sequences)%2)/(1<<22))/total.stats[r].Sum)",
	},
}

func TestPlantedBugsAreCaught(t *testing.T) {
	for _, bug := range bugs {
		t.Run(bug.name, func(t *testing.T) {
			path, err := filepath.Abs(filepath.Join("..", bug.file))
			require.NoError(t, err)
			source, err := os.ReadFile(path)
			require.NoError(t, err)
			require.Equal(t, 1, strings.Count(string(source), bug.right), "the code has changed: plant the bug anew")
			if !*plant {
				return
			}
			quire := buildWith(t, path, strings.Replace(string(source), bug.right, bug.wrong, 1))
			output, err := exec.Command(quire, "soak", "--seed", "0", "--duration", "1m").CombinedOutput()
			_, fault, found := strings.Cut(string(output), "quire: ")
			require.True(t, err != nil && found, "the soak has missed it:\n%.2000s", output)
			t.Logf("%.160q", fault[strings.Index(fault, "): ")+3:])
		})
	}
}

// buildWith builds the command with other source for one file.
func buildWith(t *testing.T, path, source string) string {
	dir := t.TempDir()
	changed := filepath.Join(dir, "changed.go")
	overlay := filepath.Join(dir, "overlay.json")
	quire := filepath.Join(dir, "quire")
	replacements, err := json.Marshal(map[string]any{"Replace": map[string]string{path: changed}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(changed, []byte(source), 0o600))
	require.NoError(t, os.WriteFile(overlay, replacements, 0o600))
	output, err := exec.Command("go", "build", "-overlay", overlay, "-o", quire, "../cmd/quire").CombinedOutput()
	require.NoError(t, err, "%s", output)
	return quire
}
