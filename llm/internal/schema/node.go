package schema

import (
	"fmt"
	"math/big"
	"regexp"

	"github.com/quire/quire/llm/internal/grammar"
)

// types is a set of JSON's types. Numbers are two, so that "not an integer" is a set too.
type types uint8

const (
	null types = 1 << iota
	boolean
	integer
	fraction
	text
	array
	object

	number  = integer | fraction
	scalars = null | boolean | number | text
	anyType = scalars | array | object
)

var typeNames = map[string]types{
	"null": null, "boolean": boolean, "integer": integer, "number": number,
	"string": text, "array": array, "object": object,
}

type logic uint8

const (
	leaf logic = iota // its keywords hold
	allOf
	anyOf
	oneOf
	not
)

// node is a schema as a formula: keywords, or a logical operator on other nodes. References make
// cycles among nodes, but only through the keywords of arrays and objects.
type node struct {
	id       int
	logic    logic
	operands []*node
	*keywords
	source *value // where errors point to

	negation *node // once it is known
}

// keywords are a schema's conditions on a value. Each holds for values of other types than its own.
type keywords struct {
	types    types
	allowed  map[scalar]bool // if not nil, a scalar must be one of these
	excluded map[scalar]bool

	minimum, maximum *bound
	multipleOf       *big.Rat

	length     counts
	pattern    *value
	notPattern *value
	format     *value

	itemCount   counts
	prefixItems []*node
	items       *node // for those after the prefix

	propertyCount counts
	names         []string // of properties, in order
	properties    map[string]*node
	patterned     []patternProperty
	additional    *node
	propertyNames *node
	required      []string

	refusals []refusal
}

// scalar is a value other than an array or an object. Equal values are equal scalars.
type scalar struct {
	kind types
	text string
}

type bound struct {
	value     *big.Rat
	exclusive bool
}

type counts struct{ low, high int }

var anyCount = counts{0, grammar.Unbounded}

func (c counts) and(other counts) counts {
	return counts{max(c.low, other.low), min(c.high, other.high)}
}

type patternProperty struct {
	names  *grammar.Expr
	schema *node
}

// refusal is a keyword that cannot be enforced. It is an error once a value of its types is possible.
type refusal struct {
	types types
	err   error
}

func newKeywords(types types) *keywords {
	return &keywords{types: types, length: anyCount, itemCount: anyCount, propertyCount: anyCount}
}

// Error reports a keyword that is invalid, or that cannot be enforced.
type Error struct {
	Keyword string
	Pointer string // to the schema that has the keyword, as in "#/properties/age"
	Reason  string
}

func (e *Error) Error() string {
	return fmt.Sprintf("%q at %.200s %s", e.Keyword, e.Pointer, e.Reason)
}

// errorAt returns an error about the keyword whose value is v.
func errorAt(v *value, format string, args ...any) error {
	if v.parent == nil {
		return fmt.Errorf("the schema "+format, args...)
	}
	return &Error{Keyword: v.name, Pointer: v.parent.pointer(), Reason: fmt.Sprintf(format, args...)}
}

// shortNumber matches the numbers that are cheap to write out in full. Every float64 is one.
var shortNumber = regexp.MustCompile(`^[-.\d]{1,400}(?:[eE][-+]?0*[0-3]?\d?\d)?$`)

// rational returns the value of a number, or nil if v is none or is too long.
func rational(v *value) *big.Rat {
	if v.kind != fraction || !shortNumber.MatchString(v.text) {
		return nil
	}
	r, _ := new(big.Rat).SetString(v.text)
	return r
}

// decimal writes a number out without an exponent or trailing zeros.
func decimal(r *big.Rat) string {
	digits, _ := r.FloatPrec()
	return r.FloatString(digits)
}
