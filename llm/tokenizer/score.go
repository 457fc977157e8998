package tokenizer

import (
	"cmp"
	"math"
	"strconv"
	"strings"
)

// parseScore reads a number as Python's tokenizers does: it rounds the digits to a float, and then scales that by a
// power of ten. A quarter of XLM-RoBERTa's scores are then off by their last bit, which decides between paths that
// would tie, as in a run of one letter.
func parseScore(text string) (float64, error) {
	exact, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return 0, err
	}
	mantissa, power, _ := strings.Cut(strings.ToLower(strings.TrimPrefix(text, "-")), "e")
	integer, fraction, _ := strings.Cut(mantissa, ".")
	digits, digitsErr := strconv.ParseUint(integer+fraction, 10, 64)
	exponent, exponentErr := strconv.Atoi(cmp.Or(power, "0"))
	exponent -= len(fraction)
	if usual := digitsErr == nil && exponentErr == nil && -maxExactPower <= exponent && exponent < 0; usual {
		return math.Copysign(float64(digits)/math.Pow10(-exponent), exact), nil
	}
	return exact, nil
}

// maxExactPower is the highest power of ten that [math.Pow10] rounds correctly.
const maxExactPower = 31
