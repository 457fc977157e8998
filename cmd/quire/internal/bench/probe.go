package bench

import (
	"runtime"

	"github.com/quire/quire/attention"
)

// probes measure what the machine can do at best with one tier's instructions.
type probes struct {
	stream           func(memory []byte) // reads memory, a multiple of 256 bytes long
	floats, integers saturation          // in float32, and in 8 bits with the best instructions that the kernels use
}

// saturation runs independent chains of multiply-adds.
type saturation struct {
	run   func(operands *[32]float32, rounds int)
	width int // multiply-adds in one step of a chain
}

const chains = 12 // in a round of a saturation

var plainProbes = probes{streamGo, saturation{saturateGo, 1}, saturation{saturateGo, 1}}

// bandwidth returns the bytes per second at which the workers read memory.
func (p probes) bandwidth(workers attention.Workers, memory []byte) (float64, error) {
	const chunk = 2 << 20
	chunks := len(memory) / chunk
	return rate(float64(chunks*chunk), func() error {
		return workers.Parallel(chunks, func(_, i int) { p.stream(memory[i*chunk:][:chunk]) })
	})
}

// peak returns the workers' operations per second.
func (s saturation) peak(workers attention.Workers) (float64, error) {
	const rounds = 20_000
	var operands [32]float32
	for i := range operands {
		operands[i] = 1 / float32(3+i)
	}
	tasks := 500 * workers.Workers()
	return rate(float64(tasks)*rounds*chains*2*float64(s.width), func() error {
		return workers.Parallel(tasks, func(int, int) { s.run(&operands, rounds) })
	})
}

func streamGo(memory []byte) {
	var sum byte
	for at := 0; at < len(memory); at += 64 {
		sum += memory[at]
	}
	runtime.KeepAlive(sum)
}

func saturateGo(operands *[32]float32, rounds int) {
	x := operands[0]
	a, b, c, d, e, f := operands[1], operands[2], operands[3], operands[4], operands[5], operands[6]
	g, h, i, j, k, l := operands[7], operands[8], operands[9], operands[10], operands[11], operands[12]
	for range rounds {
		a, b, c, d, e, f = a*x+x, b*x+x, c*x+x, d*x+x, e*x+x, f*x+x
		g, h, i, j, k, l = g*x+x, h*x+x, i*x+x, j*x+x, k*x+x, l*x+x
	}
	runtime.KeepAlive(a + b + c + d + e + f + g + h + i + j + k + l)
}
