package tokenizer

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/ardanlabs/jinja"
)

// The operations in this file can make much text of little, so each asks the
// budget before it builds anything.

// argument returns the one given by name or else by position, which may be undefined.
func argument(args []jinja.Value, kwargs map[string]jinja.Value, position int, name string) jinja.Value {
	if v, ok := kwargs[name]; ok || position >= len(args) {
		return v
	}
	return args[position]
}

func (b *budget) times(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	x, y := args[0], args[1]
	if y.IsString() {
		x, y = y, x
	}
	switch {
	case x.IsString() && y.IsInt():
		if err := b.fits(0, y.AsInt(), int64(len(x.AsString()))); err != nil {
			return jinja.None(), err
		}
		return b.charge(jinja.NewString(strings.Repeat(x.AsString(), int(max(y.AsInt(), 0)))))
	case x.IsInt() && y.IsInt():
		return jinja.NewInt(x.AsInt() * y.AsInt()), nil
	case x.IsNumber() && y.IsNumber():
		return jinja.NewFloat(asFloat(x) * asFloat(y)), nil
	}
	return jinja.None(), errors.New("* takes two numbers, or a string and an integer")
}

func asFloat(number jinja.Value) float64 {
	if number.IsInt() {
		return float64(number.AsInt())
	}
	return number.AsFloat()
}

func (b *budget) join(args []jinja.Value, kwargs map[string]jinja.Value) (jinja.Value, error) {
	separator, err := b.str(argument(args, kwargs, 1, "d"))
	if err != nil {
		return jinja.None(), err
	}
	attribute := argument(args, kwargs, 2, "attribute")
	var out strings.Builder
	for i, item := range itemsOf(args[0]) {
		if attribute.IsString() && item.IsDict() {
			item = item.AsDict().Data[attribute.AsString()]
		}
		text, err := b.str(item)
		if err == nil {
			err = b.fits(int64(out.Len()+len(separator)+len(text)), 0, 0)
		}
		if err != nil {
			return jinja.None(), err
		}
		if i > 0 {
			out.WriteString(separator)
		}
		out.WriteString(text)
	}
	return b.charge(jinja.NewString(out.String()))
}

func (b *budget) replace(args []jinja.Value, kwargs map[string]jinja.Value) (jinja.Value, error) {
	text, err := b.str(args[0])
	if err != nil {
		return jinja.None(), err
	}
	if len(args) < 3 || !args[1].IsString() || !args[2].IsString() {
		return jinja.None(), errors.New("replace takes two strings")
	}
	from, to := args[1].AsString(), args[2].AsString()
	text = strings.ReplaceAll(text, markOpen+from+markClose, from) // or the replacement would inherit the marks
	count := int64(strings.Count(text, from))
	if limit := argument(args, kwargs, 3, "count"); limit.IsInt() && limit.AsInt() >= 0 {
		count = min(count, limit.AsInt())
	}
	if err := b.fits(int64(len(text)), count, int64(len(to))); err != nil {
		return jinja.None(), err
	}
	return b.charge(jinja.NewString(strings.Replace(text, from, to, int(count))))
}

// formatPiece matches a doubled brace, a field, a stray brace or plain text.
var formatPiece = regexp.MustCompile(`^(?:\{\{|\}\}|\{[^{}]*\}|[{}]|[^{}]+)`)

// format is str.format with fields such as {}, {0} and {name}. Package jinja's
// looks for fields again in what it has filled in, and so in a chat's text.
func (b *budget) format(args []jinja.Value, kwargs map[string]jinja.Value) (jinja.Value, error) {
	if !args[0].IsString() {
		return jinja.None(), errors.New("only a string has format")
	}
	if _, err := b.charge(args[0]); err != nil {
		return jinja.None(), err
	}
	var out strings.Builder
	for rest, automatic := args[0].AsString(), 0; rest != ""; {
		piece := formatPiece.FindString(rest)
		rest = rest[len(piece):]
		if piece == "{}" {
			piece, automatic = fmt.Sprintf("{%d}", automatic), automatic+1
		}
		text, err := b.fillField(piece, args[1:], kwargs)
		if err == nil {
			err = b.fits(int64(out.Len()+len(text)), 0, 0)
		}
		if err != nil {
			return jinja.None(), err
		}
		out.WriteString(text)
	}
	return b.charge(jinja.NewString(out.String()))
}

func (b *budget) fillField(piece string, args []jinja.Value, kwargs map[string]jinja.Value) (string, error) {
	name := strings.Trim(piece, "{}")
	if name == piece {
		return piece, nil
	}
	if piece == "{{" || piece == "}}" {
		return piece[:1], nil
	}
	if value, ok := kwargs[name]; ok {
		return b.str(value)
	}
	if i, err := strconv.ParseUint(name, 10, 16); err == nil && int(i) < len(args) {
		return b.str(args[i])
	}
	return "", fmt.Errorf("format has no value for %.40q, and takes only {}, {0} and {name}", piece)
}

func (b *budget) indent(args []jinja.Value, kwargs map[string]jinja.Value) (jinja.Value, error) {
	text, err := b.str(args[0])
	if err != nil {
		return jinja.None(), err
	}
	width := argument(args, kwargs, 1, "width")
	if width.IsUndefined() {
		width = jinja.NewInt(4)
	}
	pad, err := b.padding(width)
	if err != nil {
		return jinja.None(), err
	}
	lines := strings.Split(text, "\n")
	if err := b.fits(int64(len(text)), int64(len(lines)), int64(len(pad))); err != nil {
		return jinja.None(), err
	}
	first, blank := argument(args, kwargs, 2, "first").IsTruthy(), argument(args, kwargs, 3, "blank").IsTruthy()
	for i, line := range lines {
		if i == 0 && first || i > 0 && (line != "" || blank) {
			lines[i] = pad + line
		}
	}
	return b.charge(jinja.NewString(strings.Join(lines, "\n")))
}

// padding returns one level of indentation, which is given as itself or as a number of spaces.
func (b *budget) padding(width jinja.Value) (string, error) {
	if width.IsString() {
		return width.AsString(), nil
	}
	spaces, err := b.times([]jinja.Value{jinja.NewString(" "), width}, nil)
	if err != nil {
		return "", err
	}
	return spaces.AsString(), nil
}
