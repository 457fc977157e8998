package tokenizer

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"
)

type templateFunction = func(args []jinja.Value, kwargs map[string]jinja.Value) (jinja.Value, error)

// templateFunctions returns the functions for one rendering. Those that start
// with an underscore are called by the code that [rewriteTemplate] writes.
func templateFunctions(now time.Time) map[string]templateFunction {
	return map[string]templateFunction{
		"_count":  workCounter(),
		"_trim":   trimFilter,
		"_tojson": toJSONFilter,
		"range":   boundedRange,
		"strftime_now": func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
			if len(args) != 1 || !args[0].IsString() {
				return jinja.None(), errors.New("strftime_now takes one format")
			}
			text, err := strftime(now, args[0].AsString())
			return jinja.NewString(text), err
		},
	}
}

// workCounter counts its calls as steps. Its argument is the change in the depth of macros.
func workCounter() templateFunction {
	var steps, depth int64
	return func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
		steps++
		depth += args[0].AsInt()
		switch {
		case steps > maxTemplateSteps:
			return jinja.None(), fmt.Errorf("loops and macros ran more than %d times", maxTemplateSteps)
		case depth > maxMacroDepth:
			return jinja.None(), fmt.Errorf("macros nest more than %d deep", maxMacroDepth)
		}
		return jinja.NewString(""), nil
	}
}

func trimFilter(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	var text string
	if args[0].IsString() {
		text = args[0].AsString()
	} else if !args[0].IsUndefined() {
		text = args[0].String()
	}
	chars := pythonSpace
	if len(args) > 1 && !args[1].IsNone() {
		if !args[1].IsString() {
			return jinja.None(), errors.New("trim takes a string of characters")
		}
		chars = args[1].AsString()
	}
	return jinja.NewString(strings.Trim(text, chars)), nil
}

func boundedRange(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	bounds := []int64{0, 0, 1}
	for i, arg := range args {
		if !arg.IsInt() || i >= len(bounds) {
			return jinja.None(), errors.New("range takes one to three integers")
		}
		bounds[i] = arg.AsInt()
	}
	start, stop, step := bounds[0], bounds[1], bounds[2]
	if len(args) == 1 {
		start, stop = 0, start
	}
	if step == 0 {
		return jinja.None(), errors.New("range has a step of 0")
	}
	var items []jinja.Value
	for i := start; step > 0 && i < stop || step < 0 && i > stop; i += step {
		if len(items) == maxRangeLength {
			return jinja.None(), fmt.Errorf("range is longer than %d", maxRangeLength)
		}
		items = append(items, jinja.NewInt(i))
	}
	return jinja.NewList(items), nil
}

var (
	timeDirective = regexp.MustCompile(`%-?.`)
	timeLayouts   = map[string]string{
		"%Y": "2006", "%y": "06", "%m": "01", "%-m": "1", "%B": "January", "%b": "Jan",
		"%d": "02", "%-d": "2", "%e": "_2", "%j": "002", "%A": "Monday", "%a": "Mon",
		"%H": "15", "%I": "03", "%-I": "3", "%p": "PM", "%M": "04", "%S": "05",
		"%F": time.DateOnly, "%T": time.TimeOnly, "%%": "%",
		"%Z": "", "%z": "", // transformers' clock has no time zone
	}
)

func strftime(t time.Time, format string) (text string, err error) {
	text = timeDirective.ReplaceAllStringFunc(format, func(directive string) string {
		layout, ok := timeLayouts[directive]
		if !ok {
			err = unsupported("the strftime_now directive", directive)
		}
		return t.Format(layout)
	})
	return text, err
}
