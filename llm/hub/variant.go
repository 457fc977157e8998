package hub

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/quire/quire/llm/internal/gguf"
)

const (
	ggufSuffix = ".gguf"
	defaultTag = "Q4_K_M" // llama.cpp's first choice too
)

var (
	// quantization matches the words of a name that read like Q4_K_M, UD-IQ2_XS or BF16.
	quantization = regexp.MustCompile(`(?i)(?:^|[-._/])((?:UD-)?(?:[IT]?Q\d|B?F16|F32|FP16|FP32|MXFP4|NVFP4)\w*)`)
	// companion matches the files that go with a model: vision projectors and drafters.
	companion = regexp.MustCompile(`(?i)mmproj|^(mtp|dflash|eagle3|dspark)-`)
)

// A variant is one of a repository's GGUF models: a file, or the parts of a split one.
type variant struct {
	name  string // its path without the part's number and the suffix
	label string // its quantization, or "" if the name does not tell
	parts int    // how many files there should be
	files []string
}

func isGGUF(file string) bool { return strings.EqualFold(path.Ext(file), ggufSuffix) }

// findVariants sorts a repository's files into models.
func findVariants(files []string) (variants []*variant) {
	type identity struct {
		name  string
		parts int
	}
	found := make(map[identity]*variant)
	for _, file := range slices.Sorted(slices.Values(files)) {
		if !isGGUF(file) || companion.MatchString(path.Base(file)) {
			continue
		}
		name, _, parts, split := gguf.SplitName(file)
		if !split || parts == 0 {
			name = file[:len(file)-len(ggufSuffix)]
			parts = 1
		}
		label := labelOf(name)
		if label == "" && strings.Contains(strings.ToLower(path.Base(name)), "imatrix") {
			continue // statistics for the quantizer
		}
		v := found[identity{name, parts}]
		if v == nil {
			v = &variant{name: name, label: label, parts: parts}
			found[identity{name, parts}] = v
			variants = append(variants, v)
		}
		v.files = append(v.files, file)
	}
	return variants
}

// labelOf returns the last word that reads like a quantization, as the model's own name may have one too.
func labelOf(name string) string {
	for _, element := range []string{path.Base(name), path.Dir(name)} {
		if words := quantization.FindAllStringSubmatch(element, -1); words != nil {
			return strings.ToUpper(words[len(words)-1][1])
		}
	}
	return ""
}

// matching returns the variants that a tag names. It tries the most exact kind of match first.
func matching(variants []*variant, tag string) []*variant {
	is := func(text string) bool { return strings.EqualFold(text, tag) }
	word := regexp.MustCompile(`(?i)(^|[-./])` + regexp.QuoteMeta(tag) + `([-./]|$)`)
	for _, names := range []func(v *variant) bool{
		func(v *variant) bool { return slices.Contains(v.files, tag) },
		func(v *variant) bool { return slices.ContainsFunc(v.files, is) || is(v.name+ggufSuffix) },
		func(v *variant) bool { return is(path.Base(v.files[0])) || is(path.Base(v.name)+ggufSuffix) },
		func(v *variant) bool { return is(v.label) },
		func(v *variant) bool { return word.MatchString(v.name) },
	} {
		found := slices.DeleteFunc(slices.Clone(variants), func(v *variant) bool { return !names(v) })
		if len(found) > 0 {
			return found
		}
	}
	return nil
}

// chooseVariant returns the files of the model that a tag names. An empty tag names the default model.
func chooseVariant(files []string, tag string) ([]string, error) {
	variants := findVariants(files)
	found := variants
	if tag != "" {
		found = matching(variants, tag)
	} else if len(variants) > 1 {
		found = matching(variants, defaultTag)
	}
	switch {
	case len(variants) == 0:
		return nil, errNoGGUF
	case len(found) == 1:
		return found[0].complete()
	case tag == "":
		return nil, fmt.Errorf("there are several GGUF models: add a colon and one of %s", listTags(variants, variants))
	case len(found) == 0:
		return nil, fmt.Errorf("no GGUF model has the tag %s: there are %s", tag, listTags(variants, variants))
	default:
		return nil, fmt.Errorf("several GGUF models have the tag %s: use one of %s", tag, listTags(found, variants))
	}
}

func (v *variant) complete() ([]string, error) {
	for i := range v.parts {
		number := 0
		if i < len(v.files) {
			_, number, _, _ = gguf.SplitName(v.files[i])
		}
		if v.parts > 1 && number != i+1 {
			return nil, fmt.Errorf("%s-%05d-of-%05d%s is missing", v.name, i+1, v.parts, ggufSuffix)
		}
	}
	return v.files, nil
}

// listTags lists a tag for each variant in some, which identifies it among all.
func listTags(some, all []*variant) string {
	uses := make(map[string]int)
	for _, v := range all {
		uses[v.label]++
	}
	tags := make([]string, len(some))
	for i, v := range some {
		tags[i] = v.label
		if v.label == "" || uses[v.label] > 1 {
			tags[i] = v.files[0]
		}
	}
	return strings.Join(tags, ", ")
}
