package scheduler

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// job has equal sequences, each of whose tokens takes one byte.
type job struct {
	width, length, drafts int
	computed              []int
	end                   int // its length when done
	whole                 bool
	leader                *job // whose prompt it shares
}

func newJob(length, width int) *job {
	return &job{width: width, length: length, computed: make([]int, width)}
}

func (j *job) Width() int  { return j.width }
func (j *job) Owed() int64 { return int64(j.width*j.length - j.held()) }

func (j *job) Awaits(other *job) bool { return j.leader == other && other.Owed() > 1 }

func (j *job) Demands(demands []Demand) []Demand {
	for _, computed := range j.computed {
		demands = append(demands, Demand{Pending: j.length - computed, Drafts: j.drafts, Whole: j.whole})
	}
	return demands
}

func (j *job) held() (bytes int) {
	for _, computed := range j.computed {
		bytes += computed
	}
	return bytes
}

func admit(s *Scheduler[*job], available int) {
	for _, ok := s.Next(); ok && s.Admit(int64(available)); {
		_, ok = s.Next()
	}
}

func running(tokens int, jobs ...*job) *Scheduler[*job] {
	s := New[*job](Limits{Tokens: tokens, Sequences: 64})
	s.running = jobs
	return s
}

func planned(s *Scheduler[*job]) (tokens []int) {
	for _, share := range s.Plan() {
		tokens = append(tokens, share.Tokens+share.Drafts)
	}
	return tokens
}

func TestDecodesThenChunksThenDrafts(t *testing.T) {
	drafting := newJob(1, 1)
	drafting.drafts = 4
	jobs := []*job{newJob(100, 1), drafting, newJob(30, 1), newJob(1, 1)}
	require.Equal(t, []int{62, 1, 1}, planned(running(64, jobs...)))
	require.Equal(t, []int{100, 1, 8, 1}, planned(running(110, jobs...)))
	require.Equal(t, []int{100, 3, 30, 1}, planned(running(134, jobs...)))
}

func TestWholePromptsAreNotCut(t *testing.T) {
	jobs := []*job{newJob(100, 1), newJob(1, 1), newJob(30, 1), newJob(5, 1)}
	jobs[0].whole, jobs[2].whole = true, true
	require.Equal(t, []int{100, 1}, planned(running(64, jobs...)))
	require.Equal(t, []int{100, 1}, planned(running(120, jobs...)), "nor is a prompt passed")
	require.Equal(t, []int{100, 1, 30, 2}, planned(running(133, jobs...)))

	s := running(64, jobs[0])
	s.Plan()
	s.Relieve()
	require.Equal(t, []int{50}, planned(s), "unless memory is short")
}

func TestAdmission(t *testing.T) {
	leader := newJob(20, 1)
	follower := newJob(25, 1)
	follower.leader = leader
	for name, c := range map[string]struct {
		jobs                []*job
		available, admitted int
	}{
		"sums what all are owed":       {[]*job{newJob(10, 1), newJob(10, 1), newJob(10, 1)}, 29, 2},
		"lets a lone job try":          {[]*job{newJob(10, 1), newJob(1, 1)}, 5, 1},
		"lets nobody overtake":         {[]*job{newJob(10, 1), newJob(30, 1), newJob(1, 1)}, 20, 1},
		"counts a job's sequences":     {[]*job{newJob(1, 2), newJob(1, 2), newJob(1, 1)}, 99, 2},
		"waits for tokens to spare":    {[]*job{newJob(64, 1), newJob(1, 1)}, 99, 1},
		"waits for a prefix under way": {[]*job{leader, follower}, 99, 1},
	} {
		s := New[*job](Limits{Tokens: 64, Sequences: 4})
		s.Add(c.jobs...)
		admit(s, c.available)
		require.Equal(t, c.jobs[:c.admitted], s.Running(), name)
	}
}

func TestRemediesInOrder(t *testing.T) {
	oldest, newest := newJob(4, 1), newJob(1, 1)
	newest.drafts = 2
	s := running(64, oldest, newest)
	for _, want := range []struct {
		plan   []int
		remedy Remedy
		job    *job
	}{
		{[]int{4, 3}, Retry, newest},
		{[]int{4, 1}, Preempt, newest},
		{[]int{4}, Retry, oldest},
		{[]int{2}, Retry, oldest},
		{[]int{1}, GiveUp, oldest},
	} {
		admit(s, 99)
		require.Equal(t, want.plan, planned(s))
		remedy, job := s.Relieve()
		require.Equal(t, want.remedy, remedy)
		require.Same(t, want.job, job)
	}
	s.Remove(oldest)
	admit(s, 99)
	require.Equal(t, []int{3}, planned(s), "the pressure left with the job")
}

func TestEveryJobThatFitsAloneFinishes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		number := func(name string, most int) int { return rapid.IntRange(1, most).Draw(t, name) }
		limits, budget := Limits{Tokens: number("tokens", 40), Sequences: 2 + number("sequences", 8)}, number("budget", 300)
		s := New[*job](limits)
		for range number("jobs", 20) {
			j := newJob(number("prompt", 50), number("width", 3))
			j.end, j.drafts = j.length+number("answer", 30), number("drafts", 3)-1
			s.Add(j)
		}
		for steps := 0; len(s.Running())+len(s.Waiting()) > 0; steps++ {
			require.Less(t, steps, 100_000, "somebody starves")
			simulateStep(t, s, budget)
		}
	})
}

func simulateStep(t *rapid.T, s *Scheduler[*job], available int) {
	budget := available
	for _, j := range s.Running() {
		available -= j.held()
	}
	admit(s, available)
	plan, tokens := s.Plan(), 0
	for _, share := range plan {
		tokens += share.Tokens + share.Drafts
	}
	require.True(t, tokens > 0 && tokens <= s.limits.Tokens && len(plan) <= s.limits.Sequences)

	if tokens > available {
		oldest := s.Running()[0]
		switch remedy, j := s.Relieve(); remedy {
		case Preempt:
			require.NotSame(t, oldest, j)
			clear(j.computed)
		case GiveUp:
			require.Greater(t, j.width*j.length, budget)
			s.Remove(j)
		}
		return
	}
	for _, share := range plan {
		share.Job.computed[share.Sequence] += share.Tokens
	}
	for _, j := range slices.Clone(s.Running()) {
		if j.Owed() == 0 {
			if j.length++; j.length == j.end {
				s.Remove(j)
			}
		}
	}
}
