// Command release makes the release archives and their SHA-256 sums. Run it from the root of a checkout:
//
//	go run ./internal/release [-out DIR] [OS/ARCH ...]
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
)

var allTargets = []string{
	"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64", "windows/arm64",
}

func main() {
	out := flag.String("out", "dist", "the folder to write to")
	flag.Parse()
	targets := flag.Args()
	if len(targets) == 0 {
		targets = allTargets
	}
	if err := release(*out, targets); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

// release builds all targets before it writes, since new files in a checkout would change its version.
func release(out string, targets []string) (err error) {
	scratch, err := os.MkdirTemp("", "quire-release")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	var bundles []*bundle
	for _, target := range targets {
		b, err := build(target, scratch)
		if err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
		bundles = append(bundles, b)
	}

	if err := os.MkdirAll(out, 0o777); err != nil {
		return err
	}
	var sums []byte
	for _, b := range bundles {
		name, archive, err := b.pack()
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(out, name), archive, 0o666); err != nil {
			return err
		}
		fmt.Println(filepath.Join(out, name))
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums, 0o666)
}
