package hub

import (
	"os"
	"os/user"
	"regexp"
	"runtime"
	"strings"
)

var (
	posixVariable   = regexp.MustCompile(`\$(\w+|\{[^}]*\})`)
	windowsVariable = regexp.MustCompile(posixVariable.String() + `|%[^%]+%`)
)

// expandPath expands a leading "~" or "~user" and then variables, as huggingface_hub does.
// A shell has not done so if the path comes from a service's or a container's settings.
func expandPath(path string) string {
	variable := posixVariable
	if runtime.GOOS == "windows" {
		variable = windowsVariable
	}
	return variable.ReplaceAllStringFunc(expandHome(path), func(reference string) string {
		if value, set := os.LookupEnv(strings.Trim(reference, "${}%")); set {
			return value
		}
		return reference
	})
}

func expandHome(path string) string {
	if !strings.HasPrefix(path, "~") {
		return path
	}
	end := 1
	for end < len(path) && !os.IsPathSeparator(path[end]) {
		end++
	}
	home, err := homeOf(path[1:end])
	if err != nil {
		return path
	}
	return home + path[end:]
}

// homeOf returns a user's home folder. The empty name stands for the current user.
func homeOf(name string) (string, error) {
	if home, err := os.UserHomeDir(); name == "" && err == nil {
		return home, nil
	}
	find := user.Current // A service often has no HOME.
	if name != "" {
		find = func() (*user.User, error) { return user.Lookup(name) }
	}
	account, err := find()
	if err != nil {
		return "", err
	}
	return account.HomeDir, nil
}
