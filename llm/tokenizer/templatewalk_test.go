package tokenizer

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// hostileTemplates maps templates that package jinja alone would not survive to a pattern for their error.
func hostileTemplates() map[string]string {
	const (
		tooDeep = "values nest more than 100 deep"
		tooMuch = "copy or search more than|longer than"
		cycle   = "{% set a = namespace() %}{% set a.a = a %}"
	)
	doubled := "{% set a = 1 %}" + strings.Repeat("{% set a = [a, a] %}", 60)
	nested := func(value string) string {
		return "{% set n = namespace() %}{% for i in range(2000) %}{% set n.a = " + value + " %}{% endfor %}{% set a = n.a %}"
	}
	templates := map[string]string{
		"{% set a = [] %}{{ a.append(a) }}{{ a == a }}":         tooDeep,
		"{% set a = [] %}{{ a.insert(0, a) }}{{ a in a }}":      tooDeep,
		"{% set a = {} %}{{ a.update({'a': a}) }}{{ a != a }}":  tooDeep,
		nested("[n.a]") + "{{ a == a }}":                        tooDeep,
		nested("dict(a=n.a)") + "{{ a | lower }}":               tooDeep,
		doubled + "{{ a == a }}":                                tooMuch,
		doubled + "{{ a | unique }}":                            tooMuch,
		doubled + "{{ [a] | select('eq', a) }}":                 tooMuch,
		doubled + "{{ {}[a] }}":                                 tooMuch,
		"{{ range(9999) | select('in', range(9999)) | first }}": tooMuch,

		// The value is harmless until a later operand is evaluated.
		"{% set a = [] %}{{ a == (a.append(a) or a) }}": tooDeep,
		"{% set a = [] %}{{ a + (a.append(a) or '') }}": tooDeep,
		"{% set a = [] %}{{ a | unique(a.append(a)) }}": tooDeep,

		"{% macro m(a=m()) %}{% endmacro %}{{ m() }}": "macros nest",
		"{% set n = namespace() %}{% macro m() %}{% set n.c = caller %}{{ caller() }}{% endmacro %}" +
			"{% call m() %}{{ n.c() }}{% endcall %}": "macros nest",
		strings.Repeat("{% set a %}", 65): "blocks nest",
		strings.Repeat("{% filter list %}", 60) + "a" + strings.Repeat("{% endfilter %}", 60):   tooMuch,
		"{% set f = 'a'.replace %}{{ f('a', 'b') }}":                                            "through a variable",
		"{% set __equal = dict %}":                                                              "reserved",
		"{% macro m(__count) %}{% endmacro %}":                                                  "reserved",
		cycle + "{{ __filter_tojson(a) }}":                                                      "reserved",
		cycle + "{{ a | __filter_tojson }}":                                                     "unknown filter",
		cycle + "{{ a() }}":                                                                     "not callable",
		cycle + "{{ a.a() }}":                                                                   "not callable",
		cycle + "{% set '= a == a or ' %}":                                                      "unexpected",
		cycle + "{% @if a == a %}{% endif %}":                                                   "unexpected",
		cycle + "{{ a is 'eq'(a) }}":                                                            "unexpected",
		cycle + "{% set or = a %}{{ or | lower }}":                                              "unexpected",
		cycle + "{% set or = a %}{{ or[a] }}":                                                   "one is expected",
		cycle + "{% set or = a %}{% set b = [a] %}{{ or in b }}":                                "unexpected",
		cycle + "{% for x, i n(a | lower) in [a] %}{% endfor %}{{ a == a }}":                    tooDeep,
		cycle + "{% call dict(a=a) %}{% endcall %}":                                             tooDeep,
		cycle + "{% call cycler(a).next %}{% endcall %}":                                        "unexpected",
		cycle + "{% set f = {}.get %}{{ f(a) }}":                                                tooDeep,
		cycle + "{% macro m(b=a == a) %}{% endmacro %}{{m()}}":                                  tooDeep,
		cycle + "{% for i in [a, a] %}{{ [{'previtem': a}] | select('eq', loop) }}{% endfor %}": tooDeep,
	}
	for _, code := range []string{
		"a == a", "a != a", "a @== a", "a in [a]", "a not in [a]", "a is eq(a)", "a is ne(a)", "a is sameas(a)", "a is not in([a])",
		"a + ''", "'' + a", "a ~ ''", "{a: 1}", "{}[a]", "{}.get(a)", "{}.pop(a)", "joiner(a)", "''.strip(a)", "''.split(a)",
		"[a] | unique", "[a, a] | sort", "a | upper", "a | title", "a | e", "a | wordcount", "[] | map(attribute=a)",
		"[a] | select('eq', a)", "[a] | reject('in', [a])", "[a] | selectattr('a', 'eq', a)", "[] | rejectattr(a, 'none')",
	} {
		templates[cycle+"{% set b = "+code+" %}"] = tooDeep
	}
	return templates
}

func TestHostileTemplatesAreRefused(t *testing.T) {
	base := loadFamily(t, "gpt2")
	for source, want := range hostileTemplates() {
		tok, err := base.WithTemplate("test", source)
		if err == nil {
			_, err = tok.render(greeting)
		}
		if assert.Error(t, err, source) {
			assert.Regexp(t, want, err.Error(), source)
		}
	}
}

func TestASpecialTokenCannotEndAString(t *testing.T) {
	tok := mustLoad(t, files{tokenizerFile: tiny(t, `{"added_tokens": [{"id": 59, "content": "'", "special": true}]}`)})
	_, err := tok.WithTemplate("test", `{{ 'a\' or a == a or \'' }}`)
	assert.ErrorContains(t, err, "splits an escape")
}

func TestGuardedOperationsKeepTheirMeaning(t *testing.T) {
	base := loadFamily(t, "gpt2")
	for source, want := range map[string]string{
		"{{ [1, {'a': 2}] == [1.0, {'a': 2}] }} {{ {'a': x} == {'b': x} }} {{ [1] != [2] }}":            "True False True",
		"{{ 1 not in [2] }} {{ 'a' in {'a': 1} }} {{ 1 is not in([1]) }} {{ not 1 == 2 }}":              "True True False True",
		"{{ 5 - 1 + 2 - 3 }} {{ 1 + true + 0.5 }} {{ [1] + [2] }} {{ (1, 2) }} {{ (1 + 2) * +2 }}":      "3 2.5 [1, 2] [1, 2] 6",
		"{% macro m(a, b=', ', c=a + 1) %}{{ a }}{{ b }}{{ c }}{% endmacro %}{{ m(1) }} {{ m(1, x) }}":  "1, 2 12",
		"{% set a = [] %}{{ {a: a.append(a)} | length }}":                                               "1",
		"{% macro m(a) %}{{ caller(a, 2) }}{% endmacro %}{% call(x, y) m(1) %}{{ x + y }}{% endcall %}": "3",
		"{% filter upper %}a{% filter trim | replace('b', 'c') %} b {% endfilter %}{% endfilter %}":     "AC",
		"{% set _count = 1 %}{% set __ = 2 %}{% for i in [3] %}{{ _count + __ + i }}{% endfor %}":       "6",
	} {
		text, err := withTemplate(t, base, source).render(greeting)
		assert.NoError(t, err, source)
		assert.Equal(t, want, text, source)
	}
}

func TestLookingAtTheMessagesInALoopIsLinear(t *testing.T) {
	tok := withTemplate(t, loadFamily(t, "gpt2"), `{% macro f(all) %}{% endmacro %}{% for m in messages %}
		{{ messages | length }}{{ messages[loop.index0].role }}{{ m == messages | last }}{{ messages != [] }}
		{{ messages is iterable }}{{ f(messages) }}{{ (messages or [])[0] == m }}{% endfor %}`)
	work := func(count int) int64 {
		chat := Chat{Messages: slices.Repeat(greeting.Messages, count)}
		p, err := tok.template.compile()
		require.NoError(t, err)
		variables, size, err := tok.templateVariables(chat)
		require.NoError(t, err)
		b := newBudget(size)
		_, err = p.run(variables, b)
		require.NoError(t, err)
		return b.work
	}
	assert.Less(t, work(1000), 11*work(100))
}
