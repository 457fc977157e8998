// Package httpsoak floods a server of its own through HTTP, with faults. It checks that other clients are
// served as on an idle server, and that the server's memory stays within its bound.
package httpsoak

import (
	"cmp"
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/soak/tiny"
)

// Options describe a soak. It runs in rounds, each on a new server.
type Options struct {
	Executable  string        // quire, which is run with the argument serve
	Model       string        // the default is a tiny one with random weights
	CacheMemory int64         // the default is room for two full contexts
	Seed        uint64        // picks the rounds and their prompts, but not how requests interleave
	Duration    time.Duration // roughly; at least one pass over the floods is played
	// Only names floods and faults for a single round, which lasts for Duration.
	Only     []string
	Progress func(Round) // optional, called after each round
}

// Round is what one round has measured.
type Round struct {
	Names []string // of its floods and faults
	// PeakBytes is the server's peak resident memory, or 0 if the system does not tell it.
	PeakBytes, BoundBytes int64
	Probes                int
	SlowestProbe          time.Duration
}

// Report is what a soak has done.
type Report struct {
	Rounds []Round
	Events map[string]int // how often each flood got each reply, and each fault was seen to act
}

const (
	// overheadBytes is the resident memory that a server may take beyond its weights and cache.
	overheadBytes = 256 << 20

	// A server's timeout for any reply or exit is minTimeout, plus a second for every
	// bytesPerSecond of weights, as a larger model's steps take longer.
	minTimeout     = 15 * time.Second
	bytesPerSecond = 2 << 20

	longestRound = 20 * time.Second
)

// soak is what all rounds share.
type soak struct {
	Options
	dir    string // for its files
	secret string // the suffix of every API key

	vocabulary, context int
	boundBytes          int64
	timeout             time.Duration

	events events
}

// Run soaks the server. An error names the seed and the round's floods and faults.
func Run(ctx context.Context, options Options) (report Report, err error) {
	chosen, err := planOf(options.Only)
	if err != nil {
		return Report{}, err
	}
	s, err := newSoak(ctx, options)
	if err != nil {
		return Report{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.dir)) }()

	report.Events = s.events.counts
	random := rand.New(rand.NewPCG(s.Seed, 0))
	start := time.Now()
	if len(s.Only) > 0 {
		err = s.playAll(ctx, []plan{chosen}, s.Duration, &report)
		return report, err
	}
	for {
		pass := planPass(random)
		// The other half goes to starting servers, checking them and stopping them.
		err = s.playAll(ctx, pass, min(s.Duration/2/time.Duration(len(pass)), longestRound), &report)
		if err != nil || time.Since(start) >= s.Duration*3/4 {
			return report, err
		}
	}
}

// newSoak prepares a soak and its model. Remove its folder when done.
func newSoak(ctx context.Context, options Options) (_ *soak, err error) {
	if options.Duration < 0 {
		return nil, fmt.Errorf("a soak takes a duration from 0 up, not %v", options.Duration)
	}
	s := &soak{Options: options, secret: cryptorand.Text(), events: events{counts: map[string]int{}}}
	s.dir, err = os.MkdirTemp("", "quire-soak-")
	if err != nil {
		return nil, err
	}
	if err := s.prepareModel(ctx); err != nil {
		return nil, errors.Join(err, os.RemoveAll(s.dir))
	}
	return s, nil
}

// prepareModel writes or downloads the model, and works out what depends on its size.
func (s *soak) prepareModel(ctx context.Context) error {
	if s.Model == "" {
		s.Model = filepath.Join(s.dir, "model")
		if err := tiny.Write(s.Model, tiny.Weights()); err != nil {
			return err
		}
	}
	in, err := llm.Inspect(ctx, llm.Config{Model: s.Model})
	if err != nil {
		return err
	} else if in.Refusal != "" {
		return errors.New("this model cannot run: " + in.Refusal)
	}
	s.vocabulary, s.context = in.Vocabulary, min(in.Context, tiny.Context)
	s.CacheMemory = cmp.Or(s.CacheMemory, 2*(in.Cache.TokenBytes*int64(s.context)+in.Cache.FixedBytes))
	s.boundBytes = in.WeightBytes + s.CacheMemory + overheadBytes
	s.timeout = minTimeout + time.Duration(in.WeightBytes/bytesPerSecond)*time.Second
	return nil
}

// playAll plays a round for each plan, with floods that last for length, and adds the rounds to a report.
func (s *soak) playAll(ctx context.Context, plans []plan, length time.Duration, report *Report) error {
	for _, p := range plans {
		round, err := s.play(ctx, p, uint64(len(report.Rounds)), length)
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			return fmt.Errorf("seed %d, round of %s: %w", s.Seed, strings.Join(p.names(), ","), err)
		}
		report.Rounds = append(report.Rounds, round)
		if s.Progress != nil {
			s.Progress(round)
		}
	}
	return nil
}

// events counts what has happened, by name.
type events struct {
	mu     sync.Mutex
	counts map[string]int
}

func (e *events) add(format string, args ...any) { e.addMany(fmt.Sprintf(format, args...), 1) }

func (e *events) addMany(name string, count int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.counts[name] += count
}
