package hub

import (
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
)

const defaultRevision = "main"

var (
	repoPattern   = regexp.MustCompile(`^(\w([\w.-]{0,94}\w)?/)?\w([\w.-]{0,94}\w)?$`)
	commitPattern = regexp.MustCompile(`^[0-9a-f]{40}$`)
	hashPattern   = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
)

// IsName reports whether s looks like a model's name on the hub: "owner/repo"
// or "repo", optionally followed by "@" and a branch, tag or commit.
//
// "owner/repo:Q4_K_M" names one of a repository's GGUF models, by its
// quantization in any letter case or by its file. That part may stand before
// or after the revision.
func IsName(s string) bool {
	_, _, _, ok := parseName(s)
	return ok
}

func parseName(s string) (repo, tag, revision string, ok bool) {
	repo, revision, pinned := strings.Cut(s, "@")
	if !pinned {
		revision = defaultRevision
	}
	repo, tag, tagged := strings.Cut(repo, ":")
	if !tagged {
		revision, tag, tagged = strings.Cut(revision, ":")
	}
	// Without an owner, it may be a path such as C:model.gguf.
	if tagged && (!isLocal(tag) || !strings.Contains(repo, "/")) {
		return "", "", "", false
	}
	// The hub forbids "--", which stands for "/" in the cache's folder names.
	ok = repoPattern.MatchString(repo) && !strings.Contains(repo, "--") && !strings.Contains(repo, "..")
	return repo, tag, revision, ok && isLocal(revision)
}

// isLocal reports whether a slash-separated name stays inside the folder that
// it is joined to, on every operating system.
func isLocal(name string) bool {
	return name != "." && fs.ValidPath(name) && filepath.IsLocal(name) && !strings.ContainsAny(name, "\\:\x00")
}
