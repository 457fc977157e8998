package main

import (
	"debug/buildinfo"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

const command = "./cmd/quire"

// manual lists the files that ship with the program: the docs, and all that they link to.
var manual = []string{
	"README.md", "CHANGELOG.md", "LICENSE", "docs/*", "*/*example*_test.go", "llm/server/example_test.go",
}

// build compiles a target, and gathers the files of its archive.
func build(target, scratch string) (*bundle, error) {
	if !slices.Contains(allTargets, target) {
		return nil, fmt.Errorf("choose from %s", strings.Join(allTargets, ", "))
	}
	system, arch, _ := strings.Cut(target, "/")
	goCommand := func(args ...string) (string, error) {
		cmd := exec.Command("go", args...)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch, "GOAMD64=v1", "GOARM64=v8.0")
		cmd.Stderr = os.Stderr
		out, err := cmd.Output()
		return strings.TrimSpace(string(out)), err
	}

	b := &bundle{zip: system == "windows", program: "quire"}
	binary := filepath.Join(scratch, system+"-"+arch)
	if b.zip {
		b.program += ".exe"
	}
	_, err := goCommand("build", "-trimpath", "-buildvcs=true", "-ldflags=-s -w", "-o", binary, command)
	if err != nil {
		return nil, err
	}
	version, committed, err := stamp(binary)
	if err != nil {
		return nil, err
	}
	b.name = fmt.Sprintf("quire-%s-%s-%s", version, system, arch)
	b.time = committed
	b.files = map[string]string{b.program: binary}
	for _, pattern := range manual {
		names, _ := fs.Glob(os.DirFS("."), pattern) // The patterns are well formed.
		for _, name := range names {
			b.files[name] = name
		}
	}
	modules, err := goCommand("list", "-deps", "-f",
		`{{if eq .ImportPath "runtime"}}go {{.Root}}{{end}}`+
			`{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}`, command)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(modules) {
		module, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
		if err := b.addLicences(module, dir); err != nil {
			return nil, err
		}
	}
	return b, nil
}

// stamp returns the version that a binary will print, and the time of its commit.
func stamp(binary string) (version string, committed time.Time, err error) {
	info, err := buildinfo.ReadFile(binary)
	if err != nil {
		return "", committed, err
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.time" {
			committed, err = time.Parse(time.RFC3339, setting.Value)
			return info.Main.Version, committed, err
		}
	}
	return "", committed, errors.New("the build has no version: this is not a git checkout")
}

var licenceFile = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)`)

func (b *bundle) addLicences(module, dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool {
		return e.IsDir() || !licenceFile.MatchString(e.Name())
	})
	if len(entries) == 0 {
		return fmt.Errorf("%s has no licence file in %s", module, dir)
	}
	for _, e := range entries {
		b.files[path.Join("licenses", module, e.Name())] = filepath.Join(dir, e.Name())
	}
	return nil
}
