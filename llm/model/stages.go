package model

import (
	"fmt"
	"math"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/source"
	"github.com/quire/quire/llm/internal/weights"
)

// stage is a function of one text's pooled vector. Beside the network it costs next to nothing, so its weights
// are plain floats.
type stage interface {
	outputs(inputs int) int
	apply(k asm.Kernels, dst, x []float32)
}

// unitLength scales a vector to length 1.
type unitLength struct{}

func (unitLength) outputs(inputs int) int { return inputs }

func (unitLength) apply(k asm.Kernels, dst, x []float32) {
	const leastLength = 1e-12 // as in PyTorch
	k.Scale(dst, x, float32(1/max(math.Sqrt(float64(k.Dot(x, x))), leastLength)))
}

// dense is activation(weights · x + bias), plus x itself if it is residual.
type dense struct {
	weights    []float32 // [out][in]
	bias       []float32 // optional
	out        int
	activation func(float64) float64
	residual   bool
	shortcut   []float32 // [out][in]; takes x to the output's width, if a residual stage changes that
}

func (d *dense) outputs(int) int { return d.out }

func (d *dense) apply(k asm.Kernels, dst, x []float32) {
	for i := range dst {
		sum := k.Dot(x, d.weights[i*len(x):])
		if d.bias != nil {
			sum += d.bias[i]
		}
		dst[i] = float32(d.activation(float64(sum)))
		if d.shortcut != nil {
			dst[i] += k.Dot(x, d.shortcut[i*len(x):])
		} else if d.residual {
			dst[i] += x[i]
		}
	}
}

func identity(x float64) float64 { return x }

// stageActivations is keyed by the class in torch.nn.
var stageActivations = map[string]func(float64) float64{
	"Identity": identity,
	"Tanh":     math.Tanh,
	"ReLU":     func(x float64) float64 { return max(x, 0) },
	"GELU":     func(x float64) float64 { return x * (1 + math.Erf(x/math.Sqrt2)) / 2 },
	"Sigmoid":  func(x float64) float64 { return 1 / (1 + math.Exp(-x)) },
}

// dense loads a layer with a bias from among the network's tensors.
func (l *loader) dense(name string, out, in int, activation func(float64) float64) *dense {
	t, _ := l.tensor(name+".weight", out, in)
	return &dense{weights: l.floats(t), bias: l.vector(name+".bias", out), out: out, activation: activation}
}

// module loads a module of sentence-transformers that takes vectors of a width.
func (l *loader) module(m source.Module, width int) stage {
	if m.Dir == "" {
		return unitLength{}
	}
	d := &dense{out: m.Out, activation: stageActivations[m.Activation], residual: m.Residual}
	if m.In != width {
		l.Fail(fmt.Errorf("the module in %s takes %d values, but is given %d", m.Dir, m.In, width))
	}
	checkpoint, err := weights.Open(m.Dir)
	if err != nil {
		l.Fail(err)
		return d
	}
	read := func(name string, shape ...int) []float32 {
		t, err := checkpoint.Tensor(name, shape...)
		l.Fail(err)
		return l.floats(t)
	}
	d.weights = read("linear.weight", m.Out, m.In)
	if m.Bias {
		d.bias = read("linear.bias", m.Out)
	}
	if m.Residual && m.In != m.Out {
		d.shortcut = read("residual.weight", m.Out, m.In)
	}
	l.Fail(checkpoint.Close())
	return d
}

// answers loads the stage that gives a decoder's logit for yes less that for no. It needs only those two rows of the
// output layer, which the converter to GGUF has made a classifier of.
func (l *loader) answers(hidden int) stage {
	name, rows, answers := source.ClassifierLayer+".weight", 2, []int{0, 1}
	if ids := l.info.Pipeline.Answers; ids != nil {
		name, rows, answers = "lm_head.weight", l.info.Vocabulary, ids
		if !l.source.Has(name) && l.flag("tie_word_embeddings", false) {
			name = l.base("embed_tokens.weight", "model.") + "embed_tokens.weight"
		}
	}
	d := &dense{weights: l.floats(l.stacked(name, answers[0], rows, hidden)), out: 1, activation: identity}
	if len(answers) > 1 {
		for i, weight := range l.floats(l.stacked(name, answers[1], rows, hidden)) {
			d.weights[i] -= weight
		}
	}
	return d
}
