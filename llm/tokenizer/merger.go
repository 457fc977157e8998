package tokenizer

import "sync"

// windowSymbols is how many symbols of a long word are merged at a time.
const windowSymbols = 4096

// merger collects the ids of one text, word by word.
//
// A word's symbols form a linked list, and its possible merges wait in a heap,
// so a word of n characters takes O(n log n). That matters because a model
// without a pre-tokenizer sees a whole prompt as one word.
type merger struct {
	*output
	bpe    *bpe
	joins  func() *joins
	window int // in symbols

	spelling []byte
	unmerged []int32
	symbols  []symbol
	queue    mergeQueue
}

// symbol is a node of a word's linked list. Its id is none once it has been merged into its left neighbour.
type symbol struct {
	id         int32
	prev, next int
}

// newMerging returns the encoder of a BPE model, and its joins, which are built on first use.
func newMerging(m *model, vocab *vocabulary) (wordEncoder, func() *joins, error) {
	b, err := newBPE(m)
	table := sync.OnceValue(func() *joins { return newJoins(vocab.tokens, b) })
	return func(out *output) func(span) {
		return (&merger{output: out, bpe: b, joins: table, window: windowSymbols}).addWord
	}, table, err
}

func (m *merger) addWord(word span) {
	if id, ok := m.wholeWord(word); ok && !m.barred[id] {
		m.addToken(id)
		return
	}
	start := m.ids.len()
	spelled := speller{bpe: m.bpe, barred: m.barred, rest: word}
	if room := m.room(); len(word.text) > max(room, m.window) && m.joins().exceeds(spelled, room) {
		m.meter.fail(tooLong(m.limit))
		return
	}
	for window := m.window; ; window *= 4 {
		if merged := m.mergeInWindows(spelled, window); merged {
			break
		}
		m.ids.truncate(start)
	}
	m.checkLimit()
}

// wholeWord looks a word up, if the model takes words whole.
func (m *merger) wholeWord(word span) (id int32, ok bool) {
	switch {
	case !m.bpe.wholeWords || len(word.text) > m.bpe.longest:
	case word.rawBytes:
		m.spelling = appendSpelled(m.spelling[:0], word.text)
		id, ok = m.bpe.vocab[string(m.spelling)]
	default:
		id, ok = m.bpe.vocab[word.text]
	}
	return id, ok
}

// mergeInWindows adds a word's tokens, and reports false if the window is too small for that.
//
// A list of tokens is a word's encoding if each adjacent pair is the encoding of its own text. So
// the encodings of two overlapping windows join up exactly if they agree on one token. Each window
// starts at a token near the end of the previous window, and must find that token again.
func (m *merger) mergeInWindows(word speller, window int) bool {
	m.unmerged = m.unmerged[:0]
	for first := int32(none); ; {
		m.unmerged = word.fill(m.unmerged, window)
		if len(m.unmerged) == 0 {
			return true
		}
		m.link(m.unmerged)
		m.mergeAll()
		if first != none && first != m.symbols[0].id {
			return false
		}
		if word.done() {
			for at := 0; at != none; at = m.symbols[at].next {
				m.ids.add(m.symbols[at].id)
			}
			return true
		}
		at := 0
		for ; m.symbols[at].next != none && m.symbols[at].next < window-window/8; at = m.symbols[at].next {
			m.ids.add(m.symbols[at].id)
		}
		if at == 0 {
			return false
		}
		first = m.symbols[at].id
		m.unmerged = append(m.unmerged[:0], m.unmerged[at:]...)
	}
}

func (m *merger) link(ids []int32) {
	m.symbols = m.symbols[:0]
	for i, id := range ids {
		m.symbols = append(m.symbols, symbol{id, i - 1, i + 1})
	}
	m.symbols[len(ids)-1].next = none
}

func (m *merger) mergeAll() {
	for at := range m.symbols {
		m.offer(at)
	}
	for len(m.queue) > 0 {
		best := m.queue.pop()
		if now, ok := m.ruleAt(best.at); !ok || now.id != best.id {
			continue // an earlier merge took one of the two
		}
		left := &m.symbols[best.at]
		right := &m.symbols[left.next]
		left.id = best.id
		left.next = right.next
		right.id = none
		if left.next != none {
			m.symbols[left.next].prev = best.at
		}
		m.offer(left.prev)
		m.offer(best.at)
	}
}

// offer queues the merge of a symbol with its successor, if there is such a rule.
func (m *merger) offer(at int) {
	if r, ok := m.ruleAt(at); ok && !m.barred[r.id] {
		m.queue.push(candidate{r, at})
	}
}

func (m *merger) ruleAt(at int) (rule, bool) {
	if at == none || m.symbols[at].id == none || m.symbols[at].next == none {
		return rule{}, false
	}
	left := m.symbols[at]
	r, ok := m.bpe.rules[pair{left.id, m.symbols[left.next].id}]
	return r, ok
}

// candidate is a rule that applied to the symbol at some index when it was queued.
type candidate struct {
	rule
	at int
}

func (c candidate) before(other candidate) bool {
	return c.rank < other.rank || c.rank == other.rank && c.at < other.at
}

// mergeQueue is a binary heap; container/heap would allocate on every push.
type mergeQueue []candidate

func (q *mergeQueue) push(c candidate) {
	heap := append(*q, c)
	i := len(heap) - 1
	for ; i > 0 && c.before(heap[(i-1)/2]); i = (i - 1) / 2 {
		heap[i] = heap[(i-1)/2]
	}
	heap[i] = c
	*q = heap
}

func (q *mergeQueue) pop() candidate {
	heap := *q
	size := len(*q) - 1
	first, last := heap[0], heap[size]
	i := 0
	for child := 1; child < size; child = 2*i + 1 {
		if child+1 < size && heap[child+1].before(heap[child]) {
			child++
		}
		if !heap[child].before(last) {
			break
		}
		heap[i] = heap[child]
		i = child
	}
	heap[i] = last
	*q = heap[:size]
	return first
}
