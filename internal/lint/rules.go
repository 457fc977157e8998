//go:build ruleguard

// Package lint has the project's own rules for golangci-lint, which runs them through gocritic.
package lint

import "github.com/quasilyte/go-ruleguard/dsl"

// conditionsOnlyAsk allows only a declaration before the condition of an if or a switch. A pattern
// cannot stand for any else, so chains are spelled out, as far as a switch would not be clearer.
func conditionsOnlyAsk(m dsl.Matcher) {
	m.Match(
		`if $init; $_ { $*_ }`,
		`if $init; $_ { $*_ } else { $*_ }`,
		`if $init; $_ { $*_ } else if $*_ { $*_ }`,
		`if $init; $_ { $*_ } else if $*_ { $*_ } else { $*_ }`,
		`if $init; $_ { $*_ } else if $*_ { $*_ } else if $*_ { $*_ }`,
		`if $init; $_ { $*_ } else if $*_ { $*_ } else if $*_ { $*_ } else { $*_ }`,
		`switch $init; { $*_ }`,
		`switch $init; $_ { $*_ }`,
	).Where(!m["init"].Text.Matches(`^[\w, ]+ :=`)).At(m["init"]).
		Report("a condition has no side effect: give this statement a line of its own")
}
