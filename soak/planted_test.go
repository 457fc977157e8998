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
	{"missed copy on write", "blockpool/ledger.go", "others := len(b.readers)", "others := len(b.readers); if b.refs > 0 { return true }"},
	{"published slots overwritten", "blockpool/reserve.go", "r.see(r.account, 0); r.published()", "r.see(r.account, 0); false"},
	{"fork appends in place", "seqactor/step.go", "if length < s.unshared {", "if false {"},
	{"dropped release", "seqactor/step.go", "s.giveBack(unused, private.Lasting);", "_ = unused;"},
	{"blocks of a killed sequence kept", "seqactor/actor.go", "a.retire(ctx, caller, nil)", "a.holder.Lease(); a.retire(ctx, caller, nil)"},
	{"reuse of a leased block", "seqactor/actor.go", "a.holder.EndLease(ctx, a.pool)", "a.holder.EndLease(ctx, a.pool); if a.step != nil { ctx.Send(a.pool, &private.Release{Holder: a.holder}) }"},
	{"pruning before commit", "seqactor/step.go", "\ts.step = step\n", "\ts.step = step\n\tif old := s.Runs; step.Needs == nil {\n\t\ts.Tables, s.Runs = clone(&s.Content).Tables, runs.Join(old, fresh)\n\t\tdefer func() { s.Runs = old }()\n\t\ts.prune()\n\t}\n"},
	{"window pruned a token early", "seqactor/step.go", "Horizon(next-1))", "Horizon(next+1))"},
	{"stale state after a draft", "seqactor/state.go", "if after == kept {", "if after == kept && i == len(step.Points)-1 {"},
	{"checkpoint used as a spare", "seqactor/state.go", "case !shown && len(s.spare.IDs) == 0", "case len(s.spare.IDs) == 0"},
	{"hit on unconfirmed tokens", "blockpool/index.go", "best, most = n.children[i], common", "best, most = n.children[i], min(common+1, len(symbols), len(n.children[i].symbols))"},
	{"hit under another key", "messages/private/symbol.go", "symbols[i].Keys += tagged", "_ = tagged"},
	{"hit under another salt", "blockpool/prefix.go", "p.index.roots[prompt.Salt]", `p.index.roots[""]`},
	{"shifted keys turned wrongly", "actors/move.go", "float64(m.Turn) *", "float64(-m.Turn) *"},
	{"cancelled move left half done", "actors/move.go", "if !begun[task] {", "if false {"},
	{"budget overrun", "blockpool/reserve.go", "p.evict(need + optional)", "p.evict(need + optional - 1000)"},
	{"abandoned handle never closed", "actors/sequence.go", "{ p.send(&messages.Close{}) }", "{}"},
	{"abandoned step never aborted", "actors/begin.go", "{ go s.abort() }", "{}"},
	{"pin that holds nothing", "seqactor/sequence.go", "s.show(holder, &s.Content, true)", "s.show(holder, &private.Content{}, true)"},
	{"runtime outlives its pool", "actors/supervisor.go", "m.Who.Equal(rt.pool.pid)", "false"},
	{"other bits in a batch", "attention/operator.go", "1/total.stats[r].Sum)", "(1+float32(len(o.call.Sequences)%2)/(1<<22))/total.stats[r].Sum)"},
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
	changed, overlay, quire := filepath.Join(dir, "changed.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "quire")
	replacements, err := json.Marshal(map[string]any{"Replace": map[string]string{path: changed}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(changed, []byte(source), 0o600))
	require.NoError(t, os.WriteFile(overlay, replacements, 0o600))
	output, err := exec.Command("go", "build", "-overlay", overlay, "-o", quire, "../cmd/quire").CombinedOutput()
	require.NoError(t, err, "%s", output)
	return quire
}
