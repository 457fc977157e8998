package tokenizer

// The patterns by which byte-level tokenizers cut text into words. A tokenizer.json spells its own, but a GGUF
// file or a tiktoken.model does not.

// Their parts.
const (
	contraction = `(?i:'s|'t|'re|'ve|'m|'ll|'d)`
	wordLead    = `[^\r\n\p{L}\p{N}]?`
	letters     = wordLead + `\p{L}+|`
	digit       = `\p{N}`
	threeDigits = `\p{N}{1,3}`
	signs       = `| ?[^\s\p{L}\p{N}]+[\r\n]*`
	signsSlash  = `| ?[^\s\p{L}\p{N}]+[\r\n/]*`
	spaceRuns   = `|\s*[\r\n]+|\s+(?!\S)|\s+`

	// A capital starts a new word, as in camelCase.
	upper     = `\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}`
	lower     = `\p{Ll}\p{Lm}\p{Lo}\p{M}`
	lowerWord = wordLead + `[` + upper + `]*[` + lower + `]+`
	upperWord = wordLead + `[` + upper + `]+[` + lower + `]*`

	casedWords            = lowerWord + `|` + upperWord + `|`
	casedWithContractions = lowerWord + contraction + `?|` + upperWord + contraction + `?|`

	upperNotHan = `[` + upper + `&&[^\p{Han}]]`
	lowerNotHan = `[` + lower + `&&[^\p{Han}]]`
)

const (
	// gpt2Words is also built into the ByteLevel pre-tokenizer.
	gpt2Words = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`

	llama3Words = contraction + `|` + letters + threeDigits + signs + spaceRuns
	qwen2Words  = contraction + `|` + letters + digit + signs + spaceRuns
	qwen35Words = contraction + `|` + wordLead + `[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*` + spaceRuns

	tekkenWords          = casedWords + digit + signsSlash + spaceRuns
	tekkenThousandsWords = casedWords + `\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))|\p{N}{1,2}` + signsSlash + spaceRuns
	o200kWords           = casedWithContractions + threeDigits + signsSlash + spaceRuns

	kimiWords = `\p{Han}+|` +
		wordLead + upperNotHan + `*` + lowerNotHan + `+` + contraction + `?|` +
		wordLead + upperNotHan + `+` + lowerNotHan + `*` + contraction + `?|` +
		threeDigits + signs + spaceRuns

	hanAndKana = "[\u4E00-\u9FA5\u3040-\u30FF]+"

	youtuWords   = casedWithContractions + digit + signsSlash + spaceRuns
	youtuScripts = "[\uAC00-\uD7A3\u3131-\u318E]+" +
		"|[\uFF01\u2026\u201C\u201D\u2018\u2019\u2014\uFF1A\uFF1B\uFF0C\u3001-\u303F\uFE30-\uFE4F]+" +
		"|[\u3105-\u312F]+|" + hanAndKana

	deepseekV3Words = `[!-/:-@\[-\x60{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*` +
		spaceRuns

	deepseekScripts = "[\u0800-\u9FA5\uAC00-\uD7FF]+"
	deepseekSigns   = `\s?[!-/:-~` + "\uFF01-\uFF0F\uFF1A-\uFF5E\u2018-\u201F\u3000-\u3002]+"

	// deepseekLetters has most letters that have a case.
	deepseekLetters = `\s?[` +
		"A-Za-z\u00B5\u00C0-\u00D6\u00D8-\u00F6\u00F8-\u01BA\u01BC-\u01BF\u01C4-\u0293\u0295-\u02AF\u0370-\u0373" +
		"\u0376\u0377\u037B-\u037D\u037F\u0386\u0388-\u038A\u038C\u038E-\u03A1\u03A3-\u03F5\u03F7-\u0481" +
		"\u048A-\u052F\u0531-\u0556\u10A0-\u10C5\u13A0-\u13F5\u13F8-\u13FD\u1C90-\u1CBA\u1CBD-\u1CBF\u1D00-\u1D2B" +
		"\u1D6B-\u1D77\u1D79-\u1D9A\u1E00-\u1F15\u1F18-\u1F1D\u1F20-\u1F45\u1F48-\u1F4D\u1F50-\u1F57\u1F59\u1F5B" +
		"\u1F5D\u1F5F-\u1F7D\u1F80-\u1FB4\u1FB6-\u1FBC\u1FBE\u1FC2-\u1FC4\u1FC6-\u1FCC\u1FD0-\u1FD3\u1FD6-\u1FDB" +
		"\u1FE0-\u1FEC\u1FF2-\u1FF4\u1FF6-\u1FFC\u2102\u2107\u210A-\u2113\u2115\u2119-\u211D\u2124\u2126\u2128" +
		"\u212A-\u212D\u212F-\u2134\u2139\u213C-\u213F\u2145-\u2149\u214E\u2183\u2184\u2C00-\u2C7B\u2C7E-\u2CE4" +
		"\u2CEB-\u2CEE\u2CF2\u2CF3\uA640-\uA66D\uA680-\uA69B\uA722-\uA76F\uA771-\uA787\uA78B-\uA78E\uAB70-\uABBF" +
		"\uFB00-\uFB06\uFB13-\uFB17\uFF21-\uFF3A\uFF41-\uFF5A\U00010400-\U0001044F\U000104B0-\U000104D3" +
		"\U000104D8-\U000104FB\U00010C80-\U00010CB2\U00010CC0-\U00010CF2\U000118A0-\U000118DF" +
		"\U0001E900-\U0001E943" +
		`]+`
)
