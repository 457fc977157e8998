// Package routing decides which node of a cluster takes a request. It sees only numbers, and neither sends
// nor waits, so a simulation runs the same code as a node.
//
// A node advertises the prefixes that it holds, at a few lengths. The node with a request asks one holder of each
// of its advertised prefixes, and some nodes at random. Each answers with a bid, and Rank orders those.
package routing

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"
)

// RandomBidders is how many nodes are asked at random.
const RandomBidders = 3

// leastStride keeps the choice of a node from confirming a guess at fewer tokens of another's prompt than
// a hit in the cache could.
const leastStride = 32

// Stride returns the tokens between the prefixes that nodes compare.
func Stride(blockSize int) int { return max(blockSize, leastStride) }

// Key names a prefix. Two that collide cost a poor choice of node, never a wrong result.
type Key uint64

// KeyOf returns the key for a prefix's digest.
func KeyOf(digest [32]byte) Key { return Key(binary.LittleEndian.Uint64(digest[:])) }

// Advertised reports whether a prefix of some strides is advertised: their number is a power of two.
func Advertised(strides int) bool { return bits.OnesCount(uint(strides)) == 1 }

// Job is a request, as far as it matters where it goes.
type Job struct {
	Keys   []Key // of its prefixes of one stride, of two, and so on
	Stride int
	Prompt int // tokens to have before the next token comes
	Answer int // the most tokens that may follow, in all its answers
}

// Asked returns the prefixes whose holders are asked to bid.
func (j *Job) Asked() (keys []Key) {
	for i, key := range j.Keys {
		if Advertised(i + 1) {
			keys = append(keys, key)
		}
	}
	return keys
}

// Held returns how many of the job's tokens a node has, given a test for one prefix.
func (j *Job) Held(has func(Key) bool) int {
	strides := slices.IndexFunc(j.Keys, func(key Key) bool { return !has(key) })
	if strides < 0 {
		strides = len(j.Keys)
	}
	return min(strides*j.Stride, max(j.Prompt-1, 0))
}

// Bid is what a node says of a job. Times are in seconds.
type Bid struct {
	Node string
	Kind string // only nodes of one kind exchange blocks
	Held int    // tokens of the prompt
	// Unavailable says that the node takes no more requests. Its blocks can still be pulled.
	Unavailable bool

	Wait     float64 // for the work that it has
	Recent   float64 // the work that it has had lately
	PerToken float64 // to compute one
	// A pull takes PullLatency, and PullPerToken for each token.
	PullLatency, PullPerToken float64
}

// Offer is a bid with the quickest way for that node to reach the first token.
type Offer struct {
	Bid
	Source  string  // the node to pull from, or ""
	Reused  int     // tokens that are held or pulled
	Seconds float64 // to the first token

	handicap float64
}

// recentHandicap is how much slower the bidder with most recent work counts than one without any. Speeds are
// measured roughly, and without it the node that seems fastest would get every request while all are idle.
const recentHandicap = 0.5

// Rank returns an offer for each available bid, the best first.
func Rank(job *Job, bids []Bid) (offers []Offer) {
	holders, busiest := map[string]Bid{}, 0.0 // the best holder of each kind
	for _, bid := range bids {
		if bid.Held > holders[bid.Kind].Held {
			holders[bid.Kind] = bid
		}
		busiest = max(busiest, bid.Recent)
	}
	for _, bid := range bids {
		if bid.Unavailable {
			continue
		}
		o := offerOf(job, bid, holders[bid.Kind])
		if busiest > 0 {
			o.handicap = recentHandicap * bid.Recent / busiest
		}
		offers = append(offers, o)
	}
	slices.SortStableFunc(offers, func(a, b Offer) int { return cmp.Compare(a.score(), b.score()) })
	return offers
}

func offerOf(job *Job, bid, holder Bid) Offer {
	o := Offer{Bid: bid, Reused: bid.Held, Seconds: bid.Wait + float64(job.Prompt-bid.Held)*bid.PerToken}
	more := float64(holder.Held - bid.Held)
	if saved := more*(bid.PerToken-bid.PullPerToken) - bid.PullLatency; more > 0 && saved > 0 {
		o.Source, o.Reused = holder.Node, holder.Held
		o.Seconds -= saved
	}
	return o
}

func (o Offer) score() float64 { return o.Seconds * (1 + o.handicap) }

// LongestWait returns the wait beyond which an offer would lose to the next. Requests that arrive together see
// the same bids, so a node whose wait has grown past that hands the request back.
func (o Offer) LongestWait(next Offer) float64 {
	return o.Wait + max(next.score()/(1+o.handicap)-o.Seconds, 0)
}
