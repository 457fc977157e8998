package model

import (
	"math"
	"slices"
)

// router picks a few experts for each token, and weighs them.
type router struct {
	logits          projection // one for each expert, and then any for a shared expert's gate
	count, perToken int

	sigmoid     bool    // scores each expert alone, in place of a softmax over all
	renormalize bool    // a token's weights sum to 1 over those chosen
	epsilon     float64 // added to a sum of sigmoids before it divides
	scale       float64 // of all weights, or 0 for none

	// These are optional, and by expert.
	biases []float32 // of a sigmoid, for choosing but not for weighing
	scales []float32 // of a weight

	// The experts may form equal groups, of which a token uses those whose two best score most.
	groups, groupsPerToken int
}

// routing is the scratch memory of a router.
type routing struct {
	*router
	scores       buffer   // the logits
	merits       buffer   // [experts], and then [groups]: what they are chosen by
	choices      []choice // [tokens][perToken], the best first
	groupChoices []choice // [tokens][groupsPerToken]
}

type choice struct {
	index  int // of an expert or group
	weight float32
	row    int // among the experts' inputs
}

func (r *routing) of(row int) []choice { return r.choices[row*r.perToken:][:r.perToken] }

// route makes the choices for the rows of x.
func (p *pass) route(by *router, x *buffer) {
	r := &p.routing
	r.router = by
	r.choices, r.groupChoices = resized(r.choices, p.rows*r.perToken), resized(r.groupChoices, p.rows*r.groupsPerToken)
	r.merits.resize(p.rows, r.count+r.groups)
	p.project(&r.scores, &r.logits, x)
	p.eachRow(r)
}

func (r *routing) apply(_ *pass, row int) {
	logits, merits := r.scores.row(row)[:r.count], r.merits.row(row)[:r.count]
	copy(merits, logits)
	for expert, bias := range r.biases {
		merits[expert] = sigmoid(logits[expert]) + bias
	}
	if r.groups > 0 {
		r.keepBestGroups(row, merits)
	}
	chosen := r.of(row)
	pickHighest(chosen, merits)
	r.weigh(chosen, logits)
}

// keepBestGroups takes the merit from all experts outside a token's groups.
func (r *routing) keepBestGroups(row int, merits []float32) {
	size, groupMerits := r.count/r.groups, r.merits.row(row)[r.count:]
	for group := range groupMerits {
		var best [2]choice
		members := merits[group*size:][:size]
		pickHighest(best[:], members)
		groupMerits[group] = members[best[0].index] + members[best[1].index]
	}
	kept := r.groupChoices[row*r.groupsPerToken:][:r.groupsPerToken]
	pickHighest(kept, groupMerits)
	for expert := range merits {
		if !slices.Contains(kept, choice{index: expert / size}) {
			merits[expert] = float32(math.Inf(-1))
		}
	}
}

// pickHighest fills chosen with the indices of the highest merits, in order. The lower index wins a tie.
func pickHighest(chosen []choice, merits []float32) {
	wanted := len(chosen)
	chosen = chosen[:0]
	for index, merit := range merits {
		rank := len(chosen)
		for rank > 0 && merit > merits[chosen[rank-1].index] {
			rank--
		}
		if rank < wanted {
			chosen = slices.Insert(chosen[:min(len(chosen), wanted-1)], rank, choice{index: index})
		}
	}
}

func (r *router) weigh(chosen []choice, logits []float32) {
	score := func(logit float32) float64 {
		if r.sigmoid {
			return float64(sigmoid(logit))
		}
		return math.Exp(float64(logit - logits[chosen[0].index]))
	}
	total := r.epsilon
	switch {
	case r.renormalize:
		for _, c := range chosen {
			total += score(logits[c.index])
		}
	case r.sigmoid:
		total = 1
	default:
		for _, logit := range logits {
			total += score(logit)
		}
	}
	for i, c := range chosen {
		weight := score(logits[c.index]) / total
		if r.scale != 0 {
			weight *= r.scale
		}
		if r.scales != nil {
			weight *= float64(r.scales[c.index])
		}
		chosen[i].weight = float32(weight)
	}
}

// router loads a softmax router. The keys are those of the number of experts, and of how many a token has.
func (l *loader) router(name string, hidden int, biased bool, countKey, perTokenKey string) router {
	r := router{count: l.Size(countKey, 0), perToken: l.Size(perTokenKey, 0)}
	if r.perToken > r.count {
		l.Refuse(perTokenKey, "there are only %d experts", r.count)
	}
	r.logits = project(l.exactLinear(name, r.count, hidden, biased))
	return r
}
