package demo

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/attention"
	"github.com/quire/quire/messages"
)

// arguments are the values of a command's placeholders.
type arguments struct {
	name     string           // NAME, which exists
	sequence *actors.Sequence // the sequence that NAME names
	target   string           // TARGET, which may exist, or NEW, which does not
	slot     string           // SLOT
	from, to int              // P0 and P1
	number   int              // N, D or DELTA
	count    int              // K
	position *int             // P
	prompt   messages.Prompt  // ID...
	options  []string         // OPTION...
}

// bind reads a command's arguments from words, which must fit its form.
func (s *session) bind(form, words []string) (a arguments, err error) {
	for i, placeholder := range form {
		switch placeholder {
		case "NAME":
			a.name = words[i]
			a.sequence, err = s.find(a.name)
		case "TARGET", "NEW":
			a.target = words[i]
			err = s.checkTarget(a.target, placeholder == "NEW")
		case "SLOT":
			a.slot = words[i]
		case "P0":
			a.from, err = integer(placeholder, words[i])
		case "P1":
			a.to = messages.End
			if !strings.EqualFold(words[i], "end") {
				a.to, err = integer(placeholder, words[i])
			}
		case "N":
			a.number, err = integerWithin(placeholder, words[i], 0, s.maxTokens)
		case "K":
			a.count, err = integerWithin(placeholder, words[i], 0, s.maxTokens)
		case "D", "DELTA":
			a.number, err = integer(placeholder, words[i])
		case "P":
			a.position = new(int)
			*a.position, err = integerWithin(placeholder, words[i], 0, attention.MaxPosition)
		case "ID...":
			a.prompt, err = s.readPrompt(words[i:])
		case "OPTION...":
			a.options = words[i:]
		}
		if err != nil {
			return a, err
		}
	}
	return a, nil
}

const maxSequences = 1024

// checkTarget checks the name of a sequence that a command may open.
func (s *session) checkTarget(name string, mustBeNew bool) error {
	switch exists := s.sequences[name] != nil; {
	case name == "*":
		return errors.New("* cannot name a sequence")
	case exists && mustBeNew:
		return fmt.Errorf("there is a sequence %.40q already", name)
	case !exists && len(s.sequences) >= maxSequences:
		return fmt.Errorf("%d sequences are open, which is the limit", maxSequences)
	}
	return nil
}

// readPrompt reads token ids, runs of them such as 0-9, and a salt.
func (s *session) readPrompt(words []string) (prompt messages.Prompt, err error) {
	for _, word := range words {
		if key, salt, found := strings.Cut(word, "="); found && strings.EqualFold(key, "salt") {
			prompt.Salt = salt
			continue
		}
		first, last, err := readIDs(word)
		if err != nil {
			return prompt, err
		}
		if err := s.checkGrowth(len(prompt.Tokens)+1, last-first); err != nil {
			return prompt, err
		}
		prompt.Tokens = append(prompt.Tokens, countUp(int32(first), last-first+1)...)
	}
	return prompt, nil
}

func readIDs(word string) (first, last int, err error) {
	low, high, isRun := strings.Cut(word, "-")
	if !isRun {
		high = low
	}
	first, err = integerWithin("ID", low, 0, math.MaxInt32)
	if err == nil {
		last, err = integerWithin("ID", high, first, math.MaxInt32)
	}
	if err != nil {
		return 0, 0, fmt.Errorf("%.40q is not a token id from 0 to %d, or a rising run such as 0-9",
			word, math.MaxInt32)
	}
	return first, last, nil
}

func integer(what, word string) (int, error) {
	n, err := strconv.Atoi(word)
	if errors.Is(err, strconv.ErrRange) {
		return 0, fmt.Errorf("%s is %.40q, which has too many digits", what, word)
	} else if err != nil {
		return 0, fmt.Errorf("%s is %.40q, which is not a whole number", what, word)
	}
	return n, nil
}

func integerWithin(what, word string, least, most int) (int, error) {
	n, err := integer(what, word)
	if err == nil && (n < least || n > most) {
		return 0, fmt.Errorf("%s is %d, but must be from %d to %d", what, n, least, most)
	}
	return n, err
}

// countUp returns n numbers from first on.
func countUp[T int | int32](first T, n int) []T {
	numbers := make([]T, n)
	for i := range numbers {
		numbers[i] = first + T(i)
	}
	return numbers
}
