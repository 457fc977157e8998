package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestConstraintFlags(t *testing.T) {
	save := func(text string) string {
		path := filepath.Join(t.TempDir(), "constraint")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	for _, c := range []struct {
		flags []string
		want  string
	}{
		{[]string{"--json-schema", `{"enum": [7]}`}, `^7\n$`},
		{[]string{"--json-schema-file", save("\ufeff{\r\n\"enum\": [7]}\r\n")}, `^7\n$`},
		{[]string{"--regex", `\d{3}é`, "--samples=2", "--temperature=1"}, `^(\d{3}é\n){2}$`},
		{[]string{"--choice=yes, sir", "--choice=no"}, `^(yes, sir|no)\n$`},
		{[]string{"--grammar", `root ::= "a" [0-9]`, "--raw"}, `^a\d\n$`},
		{[]string{"--grammar-file", save("\ufeffroot ::= \"a\" b\r\nb ::= \"b\"\r\n")}, `^ab\n$`},
	} {
		got := quire(t, "hello", append([]string{"generate", tiny}, c.flags...)...)
		assert.Zero(t, got.status, got.errOut)
		assert.Regexp(t, c.want, got.out)
	}
	for _, c := range []struct {
		flags  []string
		status int
		want   string
	}{
		{[]string{"--json-object", "-n1"}, 1, "the answer was cut off"},
		{[]string{"--json-object", "-n1", "--samples=2"}, 1, "the answer was cut off"},
		{[]string{"--json-object", "--regex=a"}, 2, "can't be used together"},
		{[]string{"--json-schema="}, 1, "--json-schema is empty"},
		{[]string{"--grammar-file", save("")}, 1, "constraint is empty"},
		{[]string{"--json-schema", `{"contains": {}}`}, 1, `"contains" at # cannot be enforced`},
	} {
		got := quire(t, "hello", append([]string{"generate", tiny}, c.flags...)...)
		assert.Equal(t, c.status, got.status, c.flags)
		assert.Contains(t, got.errOut, c.want)
	}
}
