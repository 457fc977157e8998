// Package internal has only the tests of the tree's shape.
package internal

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/quire/quire/"

var root = os.DirFS("..")

// source is a Go file that is not a test, for any system.
type source struct {
	name, pkg string
	imports   []string
	syntax    *ast.File
}

// inModule reports whether the go command looks for this module's packages in dir.
func inModule(dir string) bool {
	_, err := fs.Stat(root, path.Join(dir, "go.mod"))
	nested := err == nil
	return !nested && path.Base(dir) != "testdata" && path.Base(dir)[0] != '.'
}

func sources(t *testing.T) (all []source) {
	require.NoError(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && !inModule(name):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		text, err := fs.ReadFile(root, name)
		require.NoError(t, err)
		s := source{name: name, pkg: path.Dir(name)}
		s.syntax, err = parser.ParseFile(token.NewFileSet(), name, text, parser.SkipObjectResolution)
		require.NoError(t, err)
		for _, spec := range s.syntax.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			s.imports = append(s.imports, imported)
		}
		all = append(all, s)
		return nil
	}))
	require.NotEmpty(t, all)
	return all
}

// documented returns the packages in the first column of the table under a heading of docs/architecture.md.
func documented(t *testing.T, heading string) (packages []string) {
	page, err := fs.ReadFile(root, "docs/architecture.md")
	require.NoError(t, err)
	_, section, _ := strings.Cut(strings.ReplaceAll(string(page), "\r", ""), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n#")
	for _, cell := range regexp.MustCompile("(?m)^\\| `(.*?)` \\|").FindAllStringSubmatch(section, -1) {
		packages = append(packages, strings.Split(cell[1], "`, `")...)
	}
	require.NotEmpty(t, packages, heading)
	return packages
}

func TestImportsPointDownTheDocumentedOrder(t *testing.T) {
	order := slices.Concat(documented(t, "Packages for tests"), documented(t, "Packages"))
	all := sources(t)
	for _, pkg := range order {
		exists := slices.ContainsFunc(all, func(s source) bool { return s.pkg == pkg })
		assert.True(t, exists, "docs/architecture.md lists %s, which does not exist", pkg)
	}
	for _, s := range all {
		rank := slices.Index(order, s.pkg)
		assert.GreaterOrEqual(t, rank, 0, "%s is not listed in docs/architecture.md", s.pkg)
		for _, imported := range s.imports {
			if pkg, ours := strings.CutPrefix(imported, module); ours {
				assert.Greater(t, slices.Index(order, pkg), rank, "%s imports %s, which is not below it", s.name, pkg)
			}
		}
	}
}

func TestModelsUseOnlyTheRuntimesPublicAPI(t *testing.T) {
	allowed := []string{
		"actors", "messages", "attention", "recurrent", "eviction", "asm",
		// These know nothing of the cache.
		"internal/interrupt", "internal/logqueue", "internal/safetensors", "internal/vmem",
		"internal/serving", "internal/wire",
	}
	for _, s := range sources(t) {
		for _, imported := range s.imports {
			if pkg, ours := strings.CutPrefix(imported, module); ours && within(s.pkg, "llm") && !within(pkg, "llm") {
				assert.Contains(t, allowed, pkg, s.name)
			}
		}
	}
}

func TestTestLibrariesAreOnlyInTests(t *testing.T) {
	libraries := []string{
		"github.com/stretchr", "go.uber.org/goleak", "pgregory.net/rapid", "github.com/anishathalye/porcupine",
		"net/http/httptest",
	}
	helpers := documented(t, "Packages for tests")
	for _, s := range sources(t) {
		for _, imported := range s.imports {
			inLibrary := func(library string) bool { return within(imported, library) }
			forTests := slices.ContainsFunc(libraries, inLibrary) ||
				within(imported, "testing") && !slices.Contains(helpers, s.pkg)
			assert.False(t, forTests, "%s imports %s", s.name, imported)
		}
	}
}

func TestUsersInheritNoBrowserDriverOrVendorsClient(t *testing.T) {
	text, err := fs.ReadFile(root, "go.mod")
	require.NoError(t, err)
	assert.NotRegexp(t, `github.com/(chromedp|openai)/`, string(text), "tests that need these belong in e2e")
	assert.NotRegexp(t, `(?m)^replace\b`, string(text), "go install refuses a module with a replace directive")
}

func TestOnlyTheClusterLinksNATS(t *testing.T) {
	for _, s := range sources(t) {
		for _, imported := range s.imports {
			if within(imported, "github.com/nats-io") {
				assert.Equal(t, "cluster/internal/link", s.pkg, s.name) // Only what stands above it can import it.
			}
		}
	}
}

func TestActorsStateHasNoMutex(t *testing.T) {
	for _, s := range sources(t) {
		if s.pkg != "seqactor" && s.pkg != "blockpool" {
			continue
		}
		assert.NotContains(t, s.imports, "sync", s.name)
		for node := range ast.Preorder(s.syntax) {
			if selector, ok := node.(*ast.SelectorExpr); ok {
				assert.NotContains(t, []string{"Lock", "RLock", "TryLock"}, selector.Sel.Name, s.name)
			}
		}
	}
}

func within(pkg, parent string) bool { return strings.HasPrefix(pkg+"/", parent+"/") }
