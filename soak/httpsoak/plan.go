package httpsoak

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// fault names something that goes wrong in the server's environment.
type fault string

const (
	hungRead   fault = "hung-read"
	lostFolder fault = "lost-folder"
	unreadLog  fault = "unread-log"
	sigterm    fault = "sigterm"
	nanWeights fault = "nan"
)

var faults = []fault{hungRead, lostFolder, unreadLog, sigterm, nanWeights}

// plan is what one round has.
type plan struct {
	floods []flood
	faults []fault
}

func (p plan) has(f fault) bool { return slices.Contains(p.faults, f) }

func (p plan) names() (names []string) {
	for _, f := range p.floods {
		names = append(names, f.name)
	}
	for _, f := range p.faults {
		names = append(names, string(f))
	}
	return names
}

// planOf returns the round with the named floods and faults. The name all stands for every one.
func planOf(names []string) (p plan, err error) {
	known := plan{floods, faults}.names()
	for _, name := range names {
		switch i := slices.Index(known, name); {
		case name == "all":
			return plan{floods, faults}, nil
		case i < 0:
			return plan{}, fmt.Errorf("%q is no flood or fault; those are %s", name, strings.Join(known, ", "))
		case i < len(floods):
			p.floods = append(p.floods, floods[i])
		default:
			p.faults = append(p.faults, fault(name))
		}
	}
	return p, nil
}

// planPass returns rounds with each flood alone, with random mixes, and with all at once.
func planPass(random *rand.Rand) (pass []plan) {
	const mixes = 2
	for _, f := range floods {
		pass = append(pass, plan{floods: []flood{f}})
	}
	for range mixes {
		pass = append(pass, plan{someOf(random, floods), someOf(random, faults)})
	}
	return append(pass, plan{floods, faults})
}

func someOf[T any](random *rand.Rand, all []T) []T {
	return slices.DeleteFunc(slices.Clone(all), func(T) bool { return random.IntN(2) == 0 })
}
