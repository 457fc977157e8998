package schema_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm/internal/grammar"
	"github.com/quire/quire/llm/internal/schema"
)

// cases has for each schema some texts of its grammar and some others, a bar apart.
var cases = []struct{ schema, accepted, refused string }{
	{`true`, `null|[1, {"a": "b"}]|-0.5e-3|"é\u00e9\ud83d\ude00\n"`, `|nul|01|"\ud83d"|[1,]|{"a"}|1.|"\x"`},
	{`{"type": ["null", "boolean"]}`, `null|true|false`, `0|"true"`},
	{`{"enum": ["a\"b", 1.50, null, [1], {"k": 2}]}`, `"a\"b"|1.5|null|[1]|{"k": 2}`, `"a"|1|[]|[1, 1]|{}`},
	{`{"const": "日本"}`, `"日本"`, `"日"|"日本語"`},
	{`{"type": "integer", "minimum": -5, "exclusiveMaximum": 120}`, `-5|0|99|119`, `-6|120|1000|1.5`},
	{`{"type": "number", "exclusiveMinimum": 0, "maximum": 1.25}`, `0.001|1|1.25|1.2499`, `0|0.0|-0|1.251|2|1e1`},
	{`{"type": "number", "multipleOf": 0.25}`, `0|-1.75|3.50`, `0.1|1.255`},
	{`{"type": "string", "minLength": 2, "maxLength": 3}`, `"ab"|"😀😀😀"|"\n\u0001"`, `"a"|"abcd"|"\n"`},
	{`{"type": "string", "pattern": "b+c$"}`, `"abbc"|"bc"`, `"bcd"|"c"`},
	{`{"type": "string", "pattern": "^\\S\"$", "maxLength": 9}`, `"a\""`, `" \""|"a"`},
	{`{"type": "string", "format": "date"}`, `"2024-02-29"|"2000-02-29"`, `"2023-02-29"|"1900-02-29"|"2024-04-31"`},
	{`{"type": "string", "format": "date-time"}`, `"2024-01-01T23:59:59.5+01:00"`, `"2024-01-01T24:00:00Z"`},
	{`{"type": "string", "format": "email"}`, `"a.b@example.org"`, `"a..b@example.org"|"a@"`},
	{`{"type": "string", "format": "hostname"}`, `"a-b.axn--c"`, `"a-.b"|"xn--X"|"a.XN--b"`},
	{`{"type": "string", "format": "ipv4"}`, `"10.0.0.255"`, `"10.0.0.256"|"01.0.0.1"`},
	{`{"type": "string", "format": "ipv6"}`, `"::1"|"1:2::10.0.0.1"`, `"1::2::3"|"1:2"`},
	{`{"type": "string", "format": "uuid"}`, `"123e4567-e89b-12d3-a456-426614174000"`, `"123e4567"`},
	{
		`{"type": "string", "format": "uuid4"}`, `"123e4567-e89b-42d3-a456-426614174000"`,
		`"123e4567-e89b-12d3-a456-426614174000"|"123e4567-e89b-42d3-c456-426614174000"`,
	},
	{`{"type": "string", "format": "ipvanyaddress"}`, `"::1"|"10.0.0.1"`, `"10.0.0"|"10.0.0.1/8"`},
	{`{"type": "string", "format": "base64"}`, `"a2V5"|"aw=="`, `"aw"`},
	{`{"type": "array", "items": {"type": "null"}, "minItems": 1, "maxItems": 2}`, `[null]|[null,null]`, `[]|[1]`},
	{`{"type": "array", "prefixItems": [{"const": 1}, {"const": 2}], "items": false}`, `[]|[1, 2]`, `[2]|[1, 2, 3]`},
	{
		`{"type": "object", "properties": {"z": {"const": 1}, "a": {"const": 2}}, "required": ["a"],
			"additionalProperties": false}`,
		`{"a": 2}|{"z":1,"a":2}|{ "z": 1, "a": 2 }`, `{}|{"z": 1}|{"a": 2, "z": 1}|{"a": 2, "b": 2}|{"a": 2, "a": 2}`,
	},
	{
		`{"type": "object", "properties": {"a": {"type": "null"}}, "patternProperties": {"^x": {"const": 1}},
			"additionalProperties": {"type": "boolean"}}`,
		`{"a": null, "ab": true, "xy": 1}`, `{"a": true}|{"xy": true}|{"b": 1}|{"\u0061": true}`,
	},
	{
		`{"type": "object", "properties": {"next": {"anyOf": [{"$ref": "#"}, {"type": "null"}]}}, "required": ["next"],
			"additionalProperties": false}`,
		`{"next": {"next": {"next": null}}}`, `{"next": {}}|{"next": {"next": null}`,
	},
	{`{"properties": {"a": {"properties": {"b": {}}}}}`, `{}|{"a": {"b": {"c": 1}}}`, `{"b": 1}|{"a": {"c": 1}}`},
	{`{"allOf": [{"type": "integer", "minimum": 3}, {"maximum": 4}]}`, `3|4`, `2|5`},
	{`{"type": "integer", "oneOf": [{"minimum": 3}, {"maximum": 5}]}`, `2|6`, `3|5`},
	{`{"type": "string", "not": {"enum": ["a"]}}`, `""|"ab"`, `"a"|"\u0061"`},
	{`{"type": "integer", "if": {"minimum": 10}, "then": {"multipleOf": 10}}`, `7|20`, `21`},
	{`{"type": "object", "dependentRequired": {"a": ["b"]}}`, `{}|{"b": 1}`, `{"a": 1}`},
	{`{"$ref": "#/$defs/a~1b", "$defs": {"a/b": {"type": "null"}}}`, `null`, `1`},
	{"\ufeff{\"type\":\r\n\"null\"}\r\n", `null`, `1`},
}

func TestGrammarsOfSchemas(t *testing.T) {
	for _, c := range cases {
		g, err := compile(t, c.schema)
		require.NoError(t, err, c.schema)
		for text := range strings.SplitSeq(c.accepted, "|") {
			assert.True(t, accepts(g, text), "%s refuses %s", c.schema, text)
		}
		for text := range strings.SplitSeq(c.refused, "|") {
			assert.False(t, accepts(g, text), "%s accepts %s", c.schema, text)
		}
	}
}

func TestAModelCannotLoopOnWhiteSpaceOrDigits(t *testing.T) {
	g, err := compile(t, `true`)
	require.NoError(t, err)
	require.True(t, accepts(g, "[\n"+strings.Repeat(" ", 32)+"1\n]"))
	for _, text := range []string{
		" 1", "1 ", "[  1]", "[\n\n1]", "[\n" + strings.Repeat(" ", 33) + "1]",
		strings.Repeat("1", 21), "0." + strings.Repeat("1", 25),
	} {
		assert.False(t, accepts(g, text), "%q", text)
	}
}

func TestErrorsNameTheKeyword(t *testing.T) {
	for source, want := range map[string]string{
		`{"properties": {"a": {"uniqueItems": true}}}`: `"uniqueItems" at #/properties/a cannot be enforced`,
		`{"contains": {}}`:                     `"contains" at # cannot be enforced`,
		`{"unevaluatedProperties": false}`:     `"unevaluatedProperties" at #`,
		`{"format": "colour"}`:                 `"format" at # cannot be enforced for "colour"`,
		`{"pattern": "a(?=a)"}`:                `"pattern" at # cannot be enforced`,
		`{"minProperties": 2}`:                 `"minProperties" at #`,
		`{"not": {"items": {"type": "null"}}}`: `"not" at # cannot be enforced: it needs a value that fails "items"`,
		`{"$ref": "https://example.org/a"}`:    `"$ref" at # refers to "https://example.org/a", which is not in`,
		`{"$ref": "#"}`:                        `"$ref" at # leads round in a circle`,
		`{"type": "text"}`:                     `"type" at # has "text", which is no type`,
		`{"maxLength": -1}`:                    `"maxLength" at # must be a whole number`,
		`{"items": 3}`:                         `"items" at # must be an object or a boolean`,
		`{"type": "string",}`:                  `the schema is not JSON`,
		`{"type": "object", "required": ["a"], "properties": {"a": {"type": "object", "required": ["Name"],
			"properties": {"name": {}}, "additionalProperties": false}}}`: `"required" at #/properties/a names "Name"`,
		`{"enum": []}`: `no text can match`,
		`{"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]}`: `no text can match`,
	} {
		_, err := compile(t, source)
		assert.ErrorContains(t, err, want, source)
	}
}

func TestLimits(t *testing.T) {
	var doubling, choices []string
	for i := range 40 {
		doubling = append(doubling, fmt.Sprintf(`{"pattern": "%c.{30}$"}`, 'α'+i))
		choices = append(choices, fmt.Sprintf(`{"anyOf": [{"required": ["a%d"]}, {"required": ["b%[1]d"]}]}`, i))
	}
	for source, want := range map[string]string{
		`{"title": "` + strings.Repeat("a", schema.MaxBytes) + `"}`:          "the limit is 1048576",
		strings.Repeat(`{"items":`, 200) + `{}` + strings.Repeat(`}`, 200):   "nests more than 128 deep",
		`{"type": "object", "allOf": [` + strings.Join(choices, ",") + `]}`:  "more than 1024 alternatives",
		`{"type": "string", "allOf": [` + strings.Join(doubling, ",") + `]}`: grammar.ErrTooComplex.Error(),
	} {
		_, err := compile(t, source)
		assert.ErrorContains(t, err, want)
	}
}

func TestLenientArgumentsKeepWhatCanBeEnforced(t *testing.T) {
	const source = `{"type": "object", "required": ["tags", "net"], "properties": {
		"tags": {"type": "array", "uniqueItems": true, "maxItems": 2}, "net": {"type": "string", "format": "cidr"}}}`
	g, err := grammar.Build(t.Context(), func(b *grammar.Builder) (*grammar.Expr, error) {
		return schema.CompileArguments(b, []byte(source),
			&schema.Arguments{Values: schema.JSON, AfterName: "=", Separator: ",", Lenient: true})
	})
	require.NoError(t, err)
	assert.True(t, accepts(g, `tags=[1,1],net="x"`))
	for _, text := range []string{`tags=[1,2,3],net="x"`, `tags=[],net=1`, `tags=[]`} {
		assert.False(t, accepts(g, text), text)
	}
}

func TestArguments(t *testing.T) {
	const source = `{"type": "object", "properties": {"zip": {"type": "string"}, "rush": {"type": "boolean"}},
		"required": ["zip"]}`
	for _, c := range []struct {
		arguments         schema.Arguments
		accepted, refused string
	}{
		{
			schema.Arguments{Values: schema.Python, AfterName: "=", Separator: ", "},
			`zip="a"|zip="a", rush=True`, `|zip=a|zip="a", rush=true|zip="a", other=1`,
		},
		{
			schema.Arguments{
				Values: schema.JSON, BeforeName: "<", AfterName: ">", AfterValue: "</>", BareStringsEndAt: "</>",
			},
			`<zip>a"b</>|<zip></><rush>true</>`, `<zip>a</>b</>|<zip>a</><rush>yes</>`,
		},
	} {
		g, err := grammar.Build(t.Context(), func(b *grammar.Builder) (*grammar.Expr, error) {
			return schema.CompileArguments(b, []byte(source), &c.arguments)
		})
		require.NoError(t, err)
		for text := range strings.SplitSeq(c.accepted, "|") {
			assert.True(t, accepts(g, text), text)
		}
		for text := range strings.SplitSeq(c.refused, "|") {
			assert.False(t, accepts(g, text), text)
		}
	}
}
