package tokenizer

// merger collects the ids of one text, word by word.
//
// A word's symbols form a linked list, and its possible merges wait in a heap,
// so a word of n characters takes O(n log n). That matters because a model
// without a pre-tokenizer sees a whole prompt as one word.
type merger struct {
	bpe    *bpe
	barred map[int32]bool // ids that no word may yield
	ids    []int32

	symbols []symbol
	queue   mergeQueue
}

// symbol's id is none once it has been merged into its left neighbour.
type symbol struct {
	id         int32
	prev, next int
}

func (m *merger) add(word string) {
	if id, ok := m.bpe.words[word]; ok && !m.barred[id] {
		m.ids = append(m.ids, id)
		return
	}
	start := len(m.ids)
	m.ids = m.bpe.spell(m.ids, word, m.barred)
	if len(m.ids)-start < 2 {
		return
	}
	m.link(m.ids[start:])
	m.mergeAll()
	m.ids = m.ids[:start]
	for at := 0; at != none; at = m.symbols[at].next {
		m.ids = append(m.ids, m.symbols[at].id)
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
		left.id, left.next, right.id = best.id, right.next, none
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
	heap, size := *q, len(*q)-1
	first, last := heap[0], heap[size]
	i := 0
	for child := 1; child < size; child = 2*i + 1 {
		if child+1 < size && heap[child+1].before(heap[child]) {
			child++
		}
		if !heap[child].before(last) {
			break
		}
		heap[i], i = heap[child], child
	}
	heap[i] = last
	*q = heap[:size]
	return first
}
