package model

import (
	"fmt"
	"math"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/settings"
	"github.com/quire/quire/messages"
)

// maxRoPEWidth bounds the tables, which are built before any tensor has confirmed the size of a head.
const maxRoPEWidth = 4096

// rope is a rotary position embedding on half-split pairs.
type rope struct {
	frequencies []float64 // radians per position
	gain        float64   // of queries and keys alike
	scoreGain   float64   // what YaRN asks of the scores besides, which only DeepSeek heeds
	context     int       // the tokens that its scaling is made for, or 0 if that is the model's context
	angles      buffer    // scratch: [cosines, sines][frequencies]
}

// ropeScalings is keyed by rope_type.
var ropeScalings = map[string]func(r *rope, parameters *settings.Object, theta float64, context int){
	"default": func(*rope, *settings.Object, float64, int) {},
	"linear":  (*rope).scaleLinear,
	"llama3":  (*rope).scaleLlama3,
	"yarn":    (*rope).scaleYaRN,

	"proportional": (*rope).scaleProportional,
}

// ropeParameters reads both spellings: rope_scaling beside rope_theta, and rope_parameters.
func (l *loader) ropeParameters() (parameters *settings.Object, theta float64, context int) {
	parameters = l.Inner("rope_parameters")
	if l.Has("rope_scaling") {
		replaced := parameters
		parameters = l.Inner("rope_scaling")
		l.refuseLostParameters(replaced, parameters)
	}
	return parameters, l.Positive("rope_theta", 10000), l.Size("original_max_position_embeddings", l.info.Context)
}

// refuseLostParameters catches rope_scaling added to a config that transformers 5 saved.
// Transformers then drops rope_parameters, and runs with default values in place of the model's.
func (l *loader) refuseLostParameters(replaced, scaling *settings.Object) {
	for _, key := range []string{"rope_theta", "partial_rotary_factor"} {
		if replaced.Has(key) && !scaling.Has(key) && !l.Has(key) {
			replaced.Refuse(key, "rope_scaling replaces rope_parameters: move its keys into rope_parameters")
		}
	}
}

// lengthenContext extends the context to what its RoPE is scaled for, as vLLM does.
func (l *loader) lengthenContext(r *rope) {
	if !l.config.ContextIsScaled {
		l.info.Context = max(l.info.Context, r.context)
	}
}

// rope loads a RoPE that rotates the whole of each head.
func (l *loader) rope(headSize int) *rope {
	parameters, theta, context := l.ropeParameters()
	r := l.ropeOverHead(parameters, headSize, theta, context)
	l.lengthenContext(r)
	if name := l.config.RoPEDivisors; name != "" {
		l.divideFrequencies(r, name)
	}
	return r
}

// divideFrequencies divides each of a RoPE's frequencies by its factor in a tensor.
func (l *loader) divideFrequencies(r *rope, name string) {
	for i, factor := range l.vector(name, len(r.frequencies)) {
		if !(factor > 0) {
			l.Fail(fmt.Errorf("%s: tensor %q has a factor of %g, but each must be above 0",
				l.config.Path, name, factor))
		}
		r.frequencies[i] /= float64(factor)
		if factor >= 1e30 { // This is how GGUF says that a pair is not rotated.
			r.frequencies[i] = 0
		}
	}
}

// partialRoPE rotates the front of each head. The share is the default for partial_rotary_factor.
func (l *loader) partialRoPE(headSize int, share float64) *rope {
	const key = "partial_rotary_factor"
	parameters, theta, context := l.ropeParameters()
	// These share out the pairs among an image's three positions, which in text are equal.
	settings.Get[[]int](parameters, "mrope_section", nil)
	settings.Get(parameters, "mrope_interleaved", true)

	source := l.Object
	if parameters.Has(key) {
		source = parameters
	}
	share = source.Positive(key, share)
	width := int(float64(headSize) * min(share, 1))
	if share > 1 || width == 0 || width%2 != 0 {
		source.Refuse(key, "RoPE needs an even number of a head's %d dimensions, not %g of them", headSize, share)
	}
	r := l.ropeOver(parameters, width, theta, context)
	l.lengthenContext(r)
	return r
}

// ropesByLayerType reads rope_parameters with an entry for each type of layer,
// or the older rope_theta and rope_scaling for full layers beside
// rope_local_base_freq for windows. Gemma's context allows for its scaling already.
func (l *loader) ropesByLayerType(fullSize, windowSize int) (full, window *rope) {
	byType := l.Inner("rope_parameters")
	fullParameters, windowParameters := byType.Inner(settings.FullAttention), byType.Inner(settings.SlidingAttention)
	byType.RefuseUnread()
	if l.Has("rope_scaling") {
		if l.Has("rope_parameters") {
			l.Refuse("rope_scaling", "it cannot stand beside rope_parameters")
		}
		fullParameters = l.Inner("rope_scaling")
		if fullParameters.Has("type") && !fullParameters.Has("rope_type") {
			fullParameters.Refuse("type", "transformers ignores it here: call it rope_type")
		}
	}
	full = l.ropeOverHead(fullParameters, fullSize, l.Positive("rope_theta", 1e6), l.info.Context)
	if name := l.config.RoPEDivisors; name != "" {
		l.divideFrequencies(full, name)
	}
	return full, l.ropeOverHead(windowParameters, windowSize, l.Positive("rope_local_base_freq", 1e4), l.info.Context)
}

// ropeOverHead is ropeOver for the whole of a head.
func (l *loader) ropeOverHead(parameters *settings.Object, headSize int, theta float64, context int) *rope {
	if headSize%2 != 0 {
		l.Refuse("head_dim", "RoPE needs an even head size, not %d", headSize)
	}
	l.Only("partial_rotary_factor", 1.0)
	if settings.Get(parameters, "rope_type", "") != "proportional" {
		parameters.Only("partial_rotary_factor", 1.0)
	}
	return l.ropeOver(parameters, headSize, theta, context)
}

// ropeOver reads one set of parameters. Theta and the original context are defaults.
func (l *loader) ropeOver(parameters *settings.Object, width int, theta float64, context int) *rope {
	theta = parameters.Positive("rope_theta", theta)
	l.Only("rope_interleaved", false)
	if width > maxRoPEWidth {
		l.Refuse("head_dim", "RoPE rotates at most %d dimensions, not %d", maxRoPEWidth, width)
		width = 0
	}

	r := &rope{frequencies: make([]float64, width/2), gain: 1, scoreGain: 1}
	for i := range r.frequencies {
		r.frequencies[i] = math.Pow(theta, -float64(2*i)/float64(width))
	}
	for _, key := range []string{"rope_type", "type"} {
		parameters.Only(key, "default", "linear", "llama3", "yarn", "proportional")
	}
	kind := settings.Get(parameters, "rope_type", settings.Get(parameters, "type", "default"))
	if kind == "yarn" && theta == 1 { // YaRN divides by its logarithm.
		named := l.Object
		if parameters.Has("rope_theta") {
			named = parameters
		}
		named.Refuse("rope_theta", "YaRN needs another base")
	}
	if scale := ropeScalings[kind]; scale != nil {
		scale(r, parameters, theta, context)
	}
	parameters.RefuseUnread()
	r.gain *= l.config.RoPEGain
	return r
}

// declared returns the frequencies as apply rounds them, so that a shifted key
// rotates as a new one would. The gain is in the stored keys already.
func (r *rope) declared() *messages.RoPE {
	frequencies := make([]float64, len(r.frequencies))
	for i, frequency := range r.frequencies {
		frequencies[i] = float64(float32(frequency))
	}
	return &messages.RoPE{Frequencies: frequencies}
}

// slow makes each frequency factor times slower, to the extent that share says.
func (r *rope) slow(factor float64, share func(i int, frequency float64) float64) {
	for i, f := range r.frequencies {
		s := min(max(share(i, f), 0), 1)
		r.frequencies[i] = s*f/factor + (1-s)*f
	}
}

func (r *rope) scaleLinear(parameters *settings.Object, _ float64, context int) {
	factor := parameters.Positive("factor", 0)
	r.slow(factor, func(int, float64) float64 { return 1 })
	r.context = settings.ScaledContext(context, factor)
}

// scaleProportional stops all but a share of the pairs. The others keep the frequencies that they have in a whole head.
func (r *rope) scaleProportional(parameters *settings.Object, _ float64, _ int) {
	share := parameters.Positive("partial_rotary_factor", 1)
	if share > 1 {
		parameters.Refuse("partial_rotary_factor", "it must not be above 1")
	}
	r.slow(parameters.Positive("factor", 1), func(int, float64) float64 { return 1 })
	clear(r.frequencies[int(min(share, 1)*float64(len(r.frequencies))):])
}

// scaleLlama3 slows the waves that made few rotations over the original context.
func (r *rope) scaleLlama3(parameters *settings.Object, _ float64, context int) {
	low, high := parameters.Positive("low_freq_factor", 0), parameters.Positive("high_freq_factor", 0)
	if high < low {
		parameters.Refuse("high_freq_factor", "it must not be below low_freq_factor")
	}
	original := float64(parameters.Size("original_max_position_embeddings", context))
	r.slow(parameters.Positive("factor", 0), func(_ int, frequency float64) float64 {
		rotations := original * frequency / (2 * math.Pi)
		return (high - rotations) / (high - low)
	})
}

// scaleYaRN slows the low frequencies, on a ramp over the pairs, and sharpens attention to make up for it.
func (r *rope) scaleYaRN(parameters *settings.Object, theta float64, context int) {
	factor := parameters.Positive("factor", 0)
	original := float64(parameters.Size("original_max_position_embeddings", context))
	r.context = settings.ScaledContext(int(original), factor)
	pairs := float64(len(r.frequencies))
	pairWith := func(rotations float64) float64 {
		return pairs * math.Log(original/(2*math.Pi*rotations)) / math.Log(theta)
	}

	low, high := pairWith(parameters.Positive("beta_fast", 32)), pairWith(parameters.Positive("beta_slow", 1))
	if settings.Get(parameters, "truncate", true) {
		low, high = math.Floor(low), math.Ceil(high)
	}
	low, high = max(low, 0), min(high, 2*pairs-1)
	if low == high {
		high += 0.001
	}
	r.slow(factor, func(i int, _ float64) float64 { return (float64(i) - low) / (high - low) })

	gain := func(strength float64) float64 { return 1 + 0.1*strength*math.Log(max(factor, 1)) }
	r.gain = gain(1)
	over, under := settings.Get(parameters, "mscale", 0.0), settings.Get(parameters, "mscale_all_dim", 0.0)
	if over != 0 && under != 0 {
		r.gain = gain(over) / gain(under)
	}
	r.scoreGain = gain(under) * gain(under)
	r.gain = parameters.Positive("attention_factor", r.gain)
	if settings.Get(parameters, "attn_factor", 1.0) != 1 {
		parameters.Refuse("attn_factor", "transformers ignores it and vLLM multiplies the gain by it: "+
			"remove it, or give the whole gain as attention_factor")
	}
	settings.Get(parameters, "finetuned", false) // a note on training, in early YaRN models
}

// computeAngles computes each row's cosines and sines, for rotate to use in every layer.
func (p *pass) computeAngles(r *rope) {
	r.angles.resize(p.rows, 2*len(r.frequencies))
	p.eachRow(r)
}

func (r *rope) apply(p *pass, row int) {
	angles := r.angles.row(row)
	position := float32(p.step.Positions()[row])
	for i, frequency := range r.frequencies {
		// The angle is rounded to float32 as it was in training.
		sin, cos := math.Sincos(float64(position * float32(frequency)))
		angles[i], angles[len(r.frequencies)+i] = float32(cos*r.gain), float32(sin*r.gain)
	}
}

// rotate rotates one head by a row's angles.
func (r *rope) rotate(k asm.Kernels, head []float32, row int) {
	angles := r.angles.row(row)
	k.RoPE(head, angles[:len(angles)/2], angles[len(angles)/2:])
}

// rotate applies RoPE to the queries and keys in p.qkv, after their norms if they have any.
func (p *pass) rotate(r *rope, h heads, queryNorm, keyNorm *norm) {
	p.rotation = rotation{r, h, queryNorm, keyNorm}
	p.eachRow(&p.rotation)
}

type rotation struct {
	rope *rope
	heads
	queryNorm, keyNorm *norm
}

func (r *rotation) apply(p *pass, row int) {
	qkv := p.qkv.row(row)
	for head := range r.query + r.kv {
		x, n := qkv[head*r.size:][:r.size], r.queryNorm
		if head >= r.query {
			n = r.keyNorm
		}
		if n.gain != nil {
			n.normalize(p.kernels, x, x)
		}
		r.rope.rotate(p.kernels, x, row)
	}
}
