package tokenizer

import (
	"fmt"
	"slices"
)

// maxGrowth bounds the factor by which the stages together can lengthen a text. Without it, a few
// dozen stages that each double the text would fill the memory.
const maxGrowth = 4096

// typeGrowth is the most output bytes per input byte, by type of stage.
var typeGrowth = map[string]int{
	"NFC": 3, "NFD": 3, "NFKC": 11, "NFKD": 11, "Lowercase": 2, "BertNormalizer": 6, "ByteLevel": 4, "WordPiece": 2,
}

func checkGrowth(stages ...*component) error {
	if growth(stages) > maxGrowth {
		return fmt.Errorf("the stages could make a text more than %d times longer", maxGrowth)
	}
	return nil
}

func growth(stages []*component) float64 {
	product := 1.0
	for _, c := range stages {
		if c != nil {
			own := max(typeGrowth[c.Type], longestReplacement(c.Charsmap), 1)
			product *= float64(own + len(c.Content) + len(c.Prepend) + len(c.Replacement))
			product *= growth(slices.Concat(c.Normalizers, c.PreTokenizers, c.Decoders))
		}
	}
	return product
}
