package schema_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm/internal/grammar"
)

// walk returns a random text of a grammar, or false if that gets too long. It leans towards the bytes that
// end a value, and towards those of the names and values that randomSchema uses.
func walk(g *grammar.Grammar, rng *rand.Rand) (text string, ended bool, err error) {
	const favoured = `""""]]}},,,abcx012.`
	m := g.NewMatcher(byteVocabulary)
	var written []byte
	for len(written) < 400 {
		var ids, likely []int32
		err := m.Mask(func(mask grammar.Mask) {
			for id := range int32(endToken + 1) {
				if mask.Allows(id) {
					ids = append(ids, id)
				}
			}
			for _, id := range favoured + string(rune(endToken)) {
				if mask.Allows(id) {
					likely = append(likely, id)
				}
			}
		})
		if err != nil {
			return "", false, err
		}
		if len(likely) > 0 && rng.IntN(3) > 0 {
			ids = likely
		}
		id := pick(rng, ids...)
		if id == endToken {
			return string(written), true, nil
		}
		if err := m.Accept(id); err != nil {
			return "", false, err
		}
		written = append(written, byte(id))
	}
	return "", false, nil
}

func pick[T any](rng *rand.Rand, items ...T) T { return items[rng.IntN(len(items))] }

func newValidator(source string) (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(strings.TrimPrefix(source, "\ufeff")))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	if err := compiler.AddResource("test:///schema", document); err != nil {
		return nil, err
	}
	return compiler.Compile("test:///schema")
}

func validate(validator *jsonschema.Schema, text string) error {
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		return err
	}
	return validator.Validate(value)
}

// requireValidWalks returns how many of the walks have ended.
func requireValidWalks(t *testing.T, source string, g *grammar.Grammar, rng *rand.Rand, walks int) (valid int) {
	validator, err := newValidator(source)
	require.NoError(t, err, source)
	for range walks {
		text, ended, err := walk(g, rng)
		require.NoError(t, err, source)
		if ended {
			require.NoError(t, validate(validator, text), "%s gives %s", source, text)
			valid++
		}
	}
	return valid
}

func randomSchema(rng *rand.Rand, depth int) string {
	number := func() string { return pick(rng, "0", "1", "2", "-1", "1.5", "-0.25", "10", "12", "100.01") }
	count := func() int { return rng.IntN(4) }
	sub := func() string { return randomSchema(rng, depth-1) }
	name := func() string { return pick(rng, `"a"`, `"b"`, `"ab"`, `"é\""`) }
	scalars := []func() string{
		func() string {
			return `"type": ` + pick(rng, `"integer"`, `"number"`, `"string"`, `["null", "string"]`)
		},
		func() string {
			return `"enum": [` + number() + `, ` + name() + `, ` + pick(rng, "true", `[1]`, `{"a": 0}`) + `]`
		},
		func() string { return `"const": ` + pick(rng, number(), name(), "null") },
		func() string { return pick(rng, `"minimum": `, `"exclusiveMinimum": `) + number() },
		func() string { return pick(rng, `"maximum": `, `"exclusiveMaximum": `) + number() },
		func() string { return `"multipleOf": ` + pick(rng, "2", "3", "0.5") },
		func() string { return fmt.Sprint(pick(rng, `"minLength": `, `"maxLength": `), count()) },
		func() string { return `"pattern": ` + pick(rng, `"^a"`, `"b$"`, `"^[ab]*$"`, `"\\d|\""`) },
	}
	structures := []func() string{
		func() string { return `"type": ` + pick(rng, `"object"`, `"object"`, `"array"`) },
		func() string {
			return `"properties": {"a": ` + sub() + `, "b": ` + pick(rng, sub(), `{"$ref": "#"}`) + `}`
		},
		func() string { return `"required": [` + name() + `]` },
		func() string { return `"additionalProperties": ` + pick(rng, "false", sub()) },
		func() string { return `"patternProperties": {"^a": ` + sub() + `}` },
		func() string { return `"propertyNames": {"maxLength": 1}` },
		func() string { return `"dependentRequired": {"a": ["b"]}` },
		func() string { return fmt.Sprint(pick(rng, `"minProperties": `, `"maxProperties": `), count()) },
		func() string { return `"items": ` + sub() },
		func() string { return `"prefixItems": [` + sub() + `, ` + sub() + `]` },
		func() string { return fmt.Sprint(pick(rng, `"minItems": `, `"maxItems": `), count()) },
		func() string { return pick(rng, `"anyOf"`, `"oneOf"`, `"allOf"`) + `: [` + sub() + `, ` + sub() + `]` },
		func() string { return `"not": ` + sub() },
		func() string { return `"if": ` + sub() + `, "then": ` + sub() + `, "else": ` + sub() },
	}
	keywords := scalars
	if depth > 0 {
		keywords = append(keywords, structures...)
	}
	var members []string
	for _, i := range rng.Perm(len(keywords))[:1+rng.IntN(2+depth)] {
		members = append(members, keywords[i]())
	}
	return "{" + strings.Join(members, ", ") + "}"
}

func TestRandomWalksAreValid(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	valid := 0
	for range 600 {
		source := randomSchema(rng, 2)
		if g, err := compile(t, source); err == nil {
			valid += requireValidWalks(t, source, g, rng, 10)
		}
	}
	require.Greater(t, valid, 3000)
}

func TestRandomWalksOfTheCasesAreValid(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 0))
	sources := []string{}
	for _, c := range cases {
		sources = append(sources, c.schema)
	}
	for format := range strings.FieldsSeq(
		"time duration hostname uri uri-reference iri json-pointer relative-json-pointer") {
		sources = append(sources, `{"type": "string", "format": "`+format+`"}`)
	}
	for _, source := range sources {
		g, err := compile(t, source)
		require.NoError(t, err)
		require.Positive(t, requireValidWalks(t, source, g, rng, 50), source)
	}
}

// FuzzSchema requires that a schema is refused, or gives texts that are JSON.
func FuzzSchema(f *testing.F) {
	for _, c := range cases {
		f.Add(c.schema, uint64(1))
	}
	anything, err := newValidator("true")
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, source string, seed uint64) {
		g, err := compile(t, source)
		if err != nil {
			return
		}
		text, ended, err := walk(g, rand.New(rand.NewPCG(seed, 0)))
		if !errors.Is(err, grammar.ErrTooComplex) {
			require.NoError(t, err)
		}
		if ended {
			require.NoError(t, validate(anything, text), text)
		}
	})
}
