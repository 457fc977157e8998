package blockpool

import (
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// A checkpoint is state after exactly so many tokens. It is a leaf of the index,
// below the node of the last full block before those end.

func (p *Pool) mark(m *private.Mark) {
	a := p.accounts[m.Holder]
	n := p.index.child(a, m.Place, private.Spell(m.Tokens, m.Place*p.plan.BlockSize, a.keys), true)
	for _, id := range m.State {
		if b := p.blocks[id]; b.node == nil {
			p.enter(b, n)
		}
	}
	p.index.prune(n)
}

// lastCheckpoint returns the latest checkpoint within a prompt's first tokens,
// whose full blocks are on the path, and its length.
func (p *Pool) lastCheckpoint(prompt *messages.Prompt, path []*node, tokens int) (*node, int) {
	for place := p.plan.Blocks(tokens) - 1; place >= 0; place-- {
		parent, first := p.index.roots[prompt.Salt], place*p.plan.BlockSize
		if place > 0 {
			parent = path[place-1]
		}
		if parent == nil || len(parent.checkpoints) == 0 {
			continue
		}
		symbols := private.Spell(prompt.Tokens[first:min(first+p.plan.BlockSize, tokens)], first, prompt.Keys)
		for ; len(symbols) > 0; symbols = symbols[:len(symbols)-1] {
			if at, found := search(parent.checkpoints, symbols); found && complete(parent.checkpoints[at].copies[len(p.plan.Groups):]) {
				return parent.checkpoints[at], first + len(symbols)
			}
		}
	}
	return nil, 0
}

// stateRoom returns how many more blocks the cap lets a state group hold.
func (p *Pool) stateRoom(group int) int {
	room := p.plan.MaxStateBlocks - p.groups[group].Held
	for _, b := range p.loan.blocks {
		if b.group == group && b.refs == 0 {
			room--
		}
	}
	return room
}

// checkCap checks a reservation against the cap on state blocks. It returns how many
// of each group it wants, and how many there is room for.
func (p *Pool) checkCap(asked [][]private.Need) (wanted, room int, err error) {
	first, room := len(p.plan.Groups), p.plan.MaxStateBlocks
	for i := 0; first < len(p.groups) && i < len(asked); i++ {
		wanted += asked[i][first].Blocks // State groups always need alike.
	}
	for g := first; g < len(p.groups); g++ {
		if room = min(room, p.stateRoom(g)); wanted > room {
			size := int64(p.groups[g].BlockBytes)
			return 0, 0, &messages.ShortageError{
				Group: p.groups[g].Name, Need: int64(wanted) * size, Available: int64(room) * size, Budget: int64(p.plan.MaxStateBlocks) * size,
			}
		}
	}
	return wanted, room, nil
}

// fitState grants a reservation's optional checkpoints as far as there are spare bytes
// and room under the cap. It returns the needs with those made firm, and their bytes.
func (p *Pool) fitState(asked [][]private.Need, wanted, room int, spare int64) (_ [][]private.Need, bytes int64) {
	first := len(p.plan.Groups)
	if first == len(p.groups) {
		return asked, 0
	}

	// Beyond each sequence's first two, checkpoints displace a third of the cache at most.
	each, fitted := p.plan.StateBytes(), make([][]private.Need, len(asked))
	for i, needs := range asked {
		fitted[i] = append([]private.Need(nil), needs...)
		for n := 0; n < needs[first].Optional && wanted < room && (bytes+each <= spare/3 || n < 2 && bytes+each <= spare); n++ {
			for g := first; g < len(needs); g++ {
				fitted[i][g].Blocks++
			}
			wanted, bytes = wanted+1, bytes+each
		}
	}
	for g := first; g < len(p.groups); g++ {
		for p.groups[g].Evictable > p.stateRoom(g)-wanted && p.evictOne(p.queues[g:g+1]) {
		}
	}
	return fitted, bytes
}
