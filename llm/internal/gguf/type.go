package gguf

import "fmt"

// Type is how a tensor's values are stored, by ggml's number.
type Type uint64

// layout is a type's name, and the size of its block in values and in bytes.
type layout struct {
	name          string
	values, bytes int
}

// layouts has every type of ggml, so that any file can be listed.
var layouts = map[Type]layout{
	0:  {"F32", 1, 4},
	1:  {"F16", 1, 2},
	2:  {"Q4_0", 32, 18},
	3:  {"Q4_1", 32, 20},
	6:  {"Q5_0", 32, 22},
	7:  {"Q5_1", 32, 24},
	8:  {"Q8_0", 32, 34},
	9:  {"Q8_1", 32, 36},
	10: {"Q2_K", 256, 84},
	11: {"Q3_K", 256, 110},
	12: {"Q4_K", 256, 144},
	13: {"Q5_K", 256, 176},
	14: {"Q6_K", 256, 210},
	15: {"Q8_K", 256, 292},
	16: {"IQ2_XXS", 256, 66},
	17: {"IQ2_XS", 256, 74},
	18: {"IQ3_XXS", 256, 98},
	19: {"IQ1_S", 256, 50},
	20: {"IQ4_NL", 32, 18},
	21: {"IQ3_S", 256, 110},
	22: {"IQ2_S", 256, 82},
	23: {"IQ4_XS", 256, 136},
	24: {"I8", 1, 1},
	25: {"I16", 1, 2},
	26: {"I32", 1, 4},
	27: {"I64", 1, 8},
	28: {"F64", 1, 8},
	29: {"IQ1_M", 256, 56},
	30: {"BF16", 1, 2},
	34: {"TQ1_0", 256, 54},
	35: {"TQ2_0", 256, 66},
	39: {"MXFP4", 32, 17},
	40: {"NVFP4", 64, 36},
	41: {"Q1_0", 128, 18},
	42: {"Q2_0", 64, 18},
	43: {"F8_E4M3", 1, 1},

	OllamaMXFP4: {"MXFP4", 32, 17},
}

// OllamaMXFP4 is the type in Ollama's first files of gpt-oss, which give it the number of the withdrawn Q4_2.
// Its blocks have their codes in OpenAI's order, not in ggml's. No file has this number.
const OllamaMXFP4 Type = 1 << 32

// withdrawn has the types that ggml no longer reads.
var withdrawn = map[Type]string{
	4: "Q4_2", 5: "Q4_3", 31: "Q4_0_4_4", 32: "Q4_0_4_8", 33: "Q4_0_8_8",
	36: "IQ4_NL_4_4", 37: "IQ4_NL_4_8", 38: "IQ4_NL_8_8",
}

// String returns ggml's name for the type, such as "Q4_K".
func (t Type) String() string {
	if l, ok := layouts[t]; ok {
		return l.name
	}
	return fmt.Sprintf("type %d", uint64(t))
}

// Block returns how many values one block holds, and in how many bytes. A
// row is a whole number of blocks. Every tensor that [Open] returns has a
// known type; any other gives zeros.
func (t Type) Block() (values, bytes int) {
	return layouts[t].values, layouts[t].bytes
}

// size returns the bytes that a tensor of the given shape takes.
func (t Type) size(shape []int) (int64, error) {
	if name, ok := withdrawn[t]; ok {
		return 0, fmt.Errorf("its type, %s, has been withdrawn from GGUF: get another quantization, such as Q4_0", name)
	}
	l, ok := layouts[t]
	if !ok {
		return 0, fmt.Errorf("unknown tensor type %d: "+
			"the file may be for a newer llama.cpp, or for a fork such as ik_llama.cpp", uint64(t))
	}
	values, row := int64(1), 1
	for _, row = range shape {
		values *= int64(row)
	}
	if row%l.values != 0 {
		return 0, fmt.Errorf("its rows of %d values are not whole %s blocks of %d", row, t, l.values)
	}
	return values / int64(l.values) * int64(l.bytes), nil
}
