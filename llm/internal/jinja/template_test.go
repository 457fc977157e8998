package jinja

import (
	"encoding/json"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quire/quire/internal/race"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func markNothing(string, string) []Range { return nil }

// greeting returns an input with a chat of n messages.
func greeting(n int) Input {
	message := new(Dict)
	message.Set("role", "user")
	message.Set("content", "hi")
	return Input{
		Variables: map[string]Value{"messages": &List{Items: slices.Repeat([]Value{message}, n)}},
		Now:       time.Date(2025, 3, 7, 16, 5, 9, 0, time.UTC),
		Timeout:   time.Hour,
	}
}

func render(source string, input Input) (string, error) {
	t, err := Compile(source, markNothing)
	if err != nil {
		return "", err
	}
	text, err := t.Render(input)
	return text.String, err
}

type pythonCase struct {
	Source string
	Text   *string // nil where Python fails
}

// pythonCases have texts from transformers, through tools/tokenizer_fixtures.py.
func pythonCases(t testing.TB) []pythonCase {
	var file struct{ Templates []pythonCase }
	data, err := os.ReadFile("testdata/python.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &file))
	require.NotEmpty(t, file.Templates)
	return file.Templates
}

func TestTemplatesRenderAsInPython(t *testing.T) {
	for _, c := range pythonCases(t) {
		text, err := render(c.Source, greeting(1))
		if c.Text != nil {
			assert.NoError(t, err, c.Source)
			assert.Equal(t, *c.Text, text, c.Source)
		} else if assert.Error(t, err, c.Source) {
			assert.NotContains(t, err.Error(), "internal error", c.Source)
		}
	}
}

// The expected text is from Jinja without its sandbox.
func TestListsAndDictsCanBeChanged(t *testing.T) {
	text, err := render(`{% set a = [1] %}{% set d = {'a': 1} %}
		{%- set _ = [a.append(2), a.extend([3]), a.insert(-1, 4), d.update({'b': 2}, c=3)] -%}
		{{ a.pop(0) }} {{ a.pop() }} {{ a }} {{ d.pop('a') }} {{ d.pop('x', 5) }} {{ d }}`, greeting(1))
	require.NoError(t, err)
	assert.Equal(t, "1 3 [2, 4] 1 5 {'b': 2, 'c': 3}", text)
}

func TestStrftime(t *testing.T) {
	text, err := render("{{ strftime_now('%d %b %Y, %A %-d at %H:%M:%S; Jan 2 is 100%%') }}", greeting(1))
	require.NoError(t, err)
	assert.Equal(t, "07 Mar 2025, Friday 7 at 16:05:09; Jan 2 is 100%", text)
}

func TestWhatIsNotImplementedIsRefused(t *testing.T) {
	for source, want := range map[string]string{
		"{% include 'a' %}":                        `line 1: the statement "include" is not supported`,
		"\n{% for a in b recursive %}{% endfor %}": "line 2: recursive loops",
		"a\n\n{{ 'a'.zfill(2) }}":                  "line 3: the method zfill is not supported",
		"{{ 'a' | urlize }}":                       "unknown filter",
		"{{ '%5d' % 1 }}":                          "takes only",
		"{{ 2 ** 64 }}":                            "beyond 64 bits",
		"{{ {'items': 1}.items }}":                 "a function cannot be written out",
	} {
		_, err := render(source, greeting(1))
		assert.ErrorContains(t, err, want, source)
	}
}

func TestHostileTemplatesAreRefused(t *testing.T) {
	if race.Enabled {
		t.Skip("slow under the race detector, and on one goroutine")
	}
	defer debug.SetMaxStack(debug.SetMaxStack(32 << 20))
	const (
		tooDeep = "values nest more than 100 deep"
		tooMuch = "copy or search more than|longer than"
		cycles  = "{% set a = [] %}{% set b = [] %}{{ a.append(a) }}{{ b.append(b) }}"
	)
	doubled := "{% set a = 1 %}{% set b = 1 %}" + strings.Repeat("{% set a = [a, a] %}{% set b = [b, b] %}", 60)
	templates := map[string]string{
		"{% set a = {} %}{{ a.update({'a': a}) }}{{ a }}":       tooDeep,
		doubled + "{{ a == b }}":                                tooMuch,
		doubled + "{{ a | upper }}":                             tooMuch,
		"{{ range(9999) | select('in', range(9999)) | first }}": tooMuch,
		"{{ [1] * 9999999999 }}":                                tooMuch,
		"{{ [1] | batch(999999999, 0) }}":                       tooMuch,

		"{% for a in range(9999) %}{% for b in messages * 999 %}{% endfor %}{% endfor %}": "ran more than",
		"{% macro m(a=m()) %}{% endmacro %}{{ m() }}":                                     "macros nest",
		"{% set n = namespace() %}{% macro m() %}{% set n.c = caller %}{{ caller() }}{% endmacro %}" +
			"{% call m() %}{{ n.c() }}{% endcall %}": "macros nest",
		strings.Repeat("{% set a %}", 65): "blocks nest",
		strings.Repeat("{% filter list %}", 60) + "a" + strings.Repeat("{% endfilter %}", 60): tooMuch,
	}
	deep := strings.Repeat("{% filter e"+strings.Repeat("|e", 500)+" %}", 60) + "{{ m() }}"
	templates["{% macro m() %}"+deep+strings.Repeat("{% endfilter %}", 60)+"{% endmacro %}{{ m() }}"] = "macros nest"
	for _, code := range []string{
		"a == b", "a < b", "a in [b]", "a is ne(b)", "a ~ ''", "a | tojson", "[a, b] | sort", "[a, b] | max",
		"a.count(b)", "[a] | select('eq', b)", "'%s' % a", "'{}'.format(a)", "a | join",
	} {
		templates[cycles+"{% set c = "+code+" %}"] = tooDeep
	}
	for source, want := range templates {
		if _, err := render(source, greeting(1)); assert.Error(t, err, source) {
			assert.Regexp(t, want, err.Error(), source)
		}
	}
}

// Each of these would take hours within the limits on work and steps.
func TestSlowTemplatesEndAtTheDeadline(t *testing.T) {
	input := greeting(1)
	input.Timeout = 20 * time.Millisecond
	input.Variables["long"] = strings.Repeat("é", 1<<20)
	for _, code := range []string{"long | length", "long[9999999]", "long.isalpha()", "long is lower"} {
		source := "{% for a in range(99999) %}" + strings.Repeat("{% set b = "+code+" %}", 100) + "{% endfor %}"
		_, err := render(source, input)
		assert.ErrorIs(t, err, ErrTimeout, code)
	}
}

// Work quadratic in the number of messages would exceed the budget.
func TestLookingAtTheMessagesInALoopIsLinear(t *testing.T) {
	_, err := render(`{% macro f(all) %}{% endmacro %}{% for m in messages %}
		{{ messages | length }}{{ messages[loop.index0].role }}{{ m == messages | last }}{{ messages != [] }}
		{{ messages is iterable }}{{ f(messages) }}{{ (messages or [])[0] == m }}{% endfor %}`, greeting(10_000))
	assert.NoError(t, err)
}
