package model

import (
	"math"

	"github.com/quire/quire/llm/internal/weights"
	"github.com/quire/quire/messages"
)

// latentAttention is multi-head latent attention (MLA). A head's keys and values are projections of a latent
// that all heads share, and only that is stored, with one rotated key. The keys' projection is absorbed into
// the queries, and the values' is applied to what was attended. Prefill does the same, to give the same bits.
type latentAttention struct {
	latentShape
	rope *rope

	queryDown      *projection // optional, with queryNorm
	queryNorm      norm
	queries        projection // the plain parts of all heads, then the rotated parts
	keys           projection // the latent, then the rotated key
	latentNorm     norm
	keyUp, valueUp []projection // by head: from a query's plain part to the latent, and from the latent to a value
	output         projection
}

// latentShape has the number of heads, and the sizes of the latent, of a key's two parts and of a value.
type latentShape struct{ heads, latent, plain, rotated, value int }

func (a *latentAttention) keeps() messages.Layer {
	declared := messages.Layer{
		Heads: a.heads, KVHeads: 1, KeyDim: a.latent + a.rotated, ValueDim: a.latent, Latent: true,
		Scale: float32(a.rope.scoreGain / math.Sqrt(float64(a.plain+a.rotated))), RoPE: a.rope.declared(),
	}
	declared.RoPE.Offset = a.latent
	return declared
}

func (a *latentAttention) mix(p *pass, layer int, x *buffer) {
	keys := p.project(&p.qkv, &a.keys, x)
	if a.queryDown != nil {
		x = p.normInPlace(&a.queryNorm, p.project(&p.attended, a.queryDown, x))
	}
	queries := p.project(&p.inner, &a.queries, x)
	absorbed := p.projectHeads(&p.absorbed, a.latent+a.rotated, a.keyUp, queries)
	p.eachRow(a)
	attended := p.attendTo(layer, absorbed.from(0), keys.from(0), messages.Rows{}, a.heads*a.latent)
	p.addProjection(&a.output, p.projectHeads(&p.inner, a.value, a.valueUp, attended))
}

// apply norms a row's latent and rotates its key, and puts each query's rotated part behind the absorbed one.
func (a *latentAttention) apply(p *pass, row int) {
	key := p.qkv.row(row)
	a.latentNorm.normalize(p.kernels, key[:a.latent], key[:a.latent])
	a.rope.rotate(p.kernels, key[a.latent:], row)
	unrotated := p.inner.row(row)[a.heads*a.plain:]
	for head := range a.heads {
		query := p.absorbed.row(row)[head*len(key)+a.latent:][:a.rotated]
		copy(query, unrotated[head*a.rotated:])
		a.rope.rotate(p.kernels, query, row)
	}
}

// latentNormEpsilon is that of the two inner norms, whatever rms_norm_eps is.
const latentNormEpsilon = 1e-6

func (l *loader) latentAttention(at string, hidden int, s latentShape, r *rope) *latentAttention {
	a := &latentAttention{latentShape: s, rope: r}
	bias := l.flag("attention_bias", false)
	queriesName, queriesIn := at+"q_proj", hidden
	if rank := l.SizeOrNull("q_lora_rank", 1536); rank > 0 {
		a.queryDown = new(project(l.linear(at+"q_a_proj", rank, hidden, bias)))
		a.queryNorm = l.rmsNorm(at+"q_a_layernorm", rank, latentNormEpsilon)
		queriesName, queriesIn = at+"q_b_proj", rank
	}
	a.queries = l.partlyRotated(queriesName, queriesIn, false, s.heads, s.plain, s.rotated)
	a.keys = l.partlyRotated(at+"kv_a_proj_with_mqa", hidden, bias, 1, s.latent, s.rotated)
	a.latentNorm = l.rmsNorm(at+"kv_a_layernorm", s.latent, latentNormEpsilon)
	for head := 0; head < s.heads && l.Err() == nil; head++ {
		key, value := l.upProjections(at, s, head)
		a.keyUp, a.valueUp = append(a.keyUp, project(l.unbiased(key))), append(a.valueUp, project(l.unbiased(value)))
	}
	a.output = project(l.linear(at+"o_proj", hidden, s.heads*s.value, bias))
	return a
}

// partlyRotated loads a layer whose heads each have a plain part and then a rotated one, in which RoPE's pairs
// are neighbours. The projection gives all plain parts first, and has the pairs half a part apart.
func (l *loader) partlyRotated(name string, in int, biased bool, heads, plain, rotated int) projection {
	parts := func(suffix string, rowShape ...int) (plainRows, rotatedRows weights.Tensor) {
		both := l.parts(name+suffix, weights.Fused(heads, plain, rotated), rowShape...)
		rotatedRows, err := both[1].Deinterleave(rotated)
		l.Fail(err)
		return both[0], rotatedRows
	}
	plainRows, rotatedRows := parts(".weight", in)
	j := project(l.unbiased(plainRows), l.unbiased(rotatedRows))
	if l.source.HasBias(name, biased) {
		plainRows, rotatedRows = parts(".bias")
		j.parts[0].bias, j.parts[1].bias = l.floats(plainRows), l.floats(rotatedRows)
	}
	return j
}

// upProjections returns a head's matrices, of [latent, plain] and [value, latent]. Newer GGUF files have them ready.
func (l *loader) upProjections(at string, s latentShape, head int) (key, value weights.Tensor) {
	if !l.source.Has(at+"kv_b_proj.weight") && l.source.Has(at+"k_b_proj.weight") {
		return l.stacked(at+"k_b_proj.weight", head, s.heads, s.latent, s.plain),
			l.stacked(at+"v_b_proj.weight", head, s.heads, s.value, s.latent)
	}
	l.source.Skip(at+"k_b_proj.weight", at+"v_b_proj.weight") // Some have both forms.
	rows := s.plain + s.value
	all, _ := l.tensor(at+"kv_b_proj.weight", s.heads*rows, s.latent)
	both := l.split(l.rows(all, head*rows, rows), 1, s.plain, s.value)
	return l.transposed(both[0]), both[1]
}
