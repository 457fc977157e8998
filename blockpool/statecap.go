package blockpool

import (
	"slices"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// stateRoom returns how many more blocks the cap lets a state group hold.
func (p *Pool) stateRoom(group int) int {
	room := p.plan.MaxStateBlocks - p.groups[group].Held
	for _, b := range p.writeBack.blocks {
		if b.group == group && b.refs == 0 {
			room--
		}
	}
	return room
}

// leastStateRoom returns the smallest stateRoom of any state group.
func (p *Pool) leastStateRoom() int {
	room := p.plan.MaxStateBlocks
	for g := len(p.plan.Groups); g < len(p.groups); g++ {
		room = min(room, p.stateRoom(g))
	}
	return room
}

// statesNeeded returns how many states a reservation requires. It is the same in every state group.
func (p *Pool) statesNeeded(needs [][]private.Need) (states int) {
	for i := 0; len(p.plan.States) > 0 && i < len(needs); i++ {
		states += needs[i][len(p.plan.Groups)].Blocks
	}
	return states
}

// checkStateCap returns a shortage if a reservation would pass the cap on state blocks.
func (p *Pool) checkStateCap(needs [][]private.Need) *messages.ShortageError {
	states := p.statesNeeded(needs)
	for g := len(p.plan.Groups); g < len(p.groups); g++ {
		if room := p.stateRoom(g); states > room {
			size := int64(p.groups[g].BlockBytes)
			return &messages.ShortageError{
				Need: int64(states) * size, Available: int64(room) * size, Budget: int64(p.plan.MaxStateBlocks) * size,
				Group: p.groups[g].Name,
			}
		}
	}
	return nil
}

// addCheckpoints grants a reservation's optional checkpoints as far as there are spare bytes and room
// under the cap, and evicts what would pass the cap. It returns the needs with those added, and their bytes.
func (p *Pool) addCheckpoints(asked [][]private.Need, spare int64) (needs [][]private.Need, bytes int64) {
	if len(p.plan.States) == 0 {
		return asked, 0
	}
	firstGroup := len(p.plan.Groups)
	each := p.plan.StateBytes()
	states := p.statesNeeded(asked)
	room := p.leastStateRoom()
	// Beyond each sequence's first two, checkpoints displace a third of the cache at most.
	fits := func(nth int) bool { return states < room && (bytes+each <= spare/3 || nth < 2 && bytes+each <= spare) }
	for _, own := range asked {
		own = slices.Clone(own)
		for nth := 0; nth < own[firstGroup].Optional && fits(nth); nth++ {
			for g := firstGroup; g < len(own); g++ {
				own[g].Blocks++
			}
			states++
			bytes += each
		}
		needs = append(needs, own)
	}
	for g := firstGroup; g < len(p.groups); g++ {
		for p.freeable(g) > max(p.stateRoom(g)-states, 0) {
			p.evictBlock(p.nextVictim(p.queues[g : g+1]))
		}
	}
	return needs, bytes
}
