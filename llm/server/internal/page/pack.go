package page

import (
	"encoding/binary"

	"github.com/quire/quire/actors"
)

// Lists of blocks are long and repetitive, so they travel as runs of signed
// varints, which JSON carries in base64.

// packBlocks gives the length, group, holders and owner of each run of equal blocks.
func packBlocks(blocks []actors.MappedBlock) []byte {
	packed := []byte{}
	for len(blocks) > 0 {
		first := blocks[0]
		n := int32(1)
		for int(n) < len(blocks) && blocks[n] == first {
			n++
		}
		packed = appendVarints(packed, n, first.Group, first.Holders, first.Owner)
		blocks = blocks[n:]
	}
	return packed
}

// packNumbers gives, for each run of consecutive numbers, its distance from the
// end of the one before, and its length.
func packNumbers(numbers []int32) []byte {
	packed := []byte{}
	for end := int32(0); len(numbers) > 0; {
		first := numbers[0]
		n := int32(1)
		for int(n) < len(numbers) && numbers[n] == first+n {
			n++
		}
		packed = appendVarints(packed, first-end, n)
		numbers = numbers[n:]
		end = first + n
	}
	return packed
}

func appendVarints(packed []byte, values ...int32) []byte {
	for _, value := range values {
		packed = binary.AppendVarint(packed, int64(value))
	}
	return packed
}
