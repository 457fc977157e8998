package tokenizer

import (
	"errors"
	"fmt"
)

// Pattern matching in one encoding may take baseSteps, plus stepsPerByte for each byte of the text.
// Real models take under a tenth of that. Unlike a time limit, a count of steps gives the same
// answer on a busy machine, and needs no timer.
const baseSteps, stepsPerByte = 1 << 25, 512

// ErrTooLong is wrapped by the error for a text of more tokens than [Tokenizer.WithLimit] allows.
var ErrTooLong = errors.New("the prompt is too long")

// meter counts the work of one encoding. Every stage stops once it holds an error.
type meter struct {
	steps, maxSteps int64
	err             error

	loops []loopState // scratch for regular expressions
}

func newMeter(textBytes int) *meter {
	return &meter{maxSteps: baseSteps + stepsPerByte*int64(textBytes)}
}

func (m *meter) fail(err error) {
	if m.err == nil {
		m.err = err
	}
}

// spend counts steps of matching, and reports whether matching may go on.
func (m *meter) spend(steps int) bool {
	m.steps += int64(steps)
	if m.steps > m.maxSteps && m.err == nil {
		m.err = fmt.Errorf("a pattern of the tokenizer takes too long on this text: more than %d steps", m.maxSteps)
	}
	return m.err == nil
}

func tooLong(limit int) error { return fmt.Errorf("%w: it has more than %d tokens", ErrTooLong, limit) }
