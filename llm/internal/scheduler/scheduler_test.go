package scheduler

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// job has equal sequences, each of whose tokens takes one byte.
type job struct {
	owner                 Owner
	width, length, drafts int
	computed              []int
	end                   int // its length when done
	whole, span, paused   bool
	leader                *job // whose prompt it shares
}

func newJob(length, width int) *job {
	return &job{width: width, length: length, computed: make([]int, width)}
}

// decoding returns a job of an owner that has one token to compute in each sequence.
func decoding(owner Owner, width int) *job {
	j := newJob(1, width)
	j.owner = owner
	return j
}

func (j *job) Owner() Owner { return j.owner }
func (j *job) Length() int  { return j.length }
func (j *job) Width() int   { return j.width }
func (j *job) Paused() bool { return j.paused }
func (j *job) Owed() int64  { return int64(j.width*j.length) - j.Held() }

func (j *job) Awaits(other *job) bool { return j.leader == other && other.Owed() > 1 }

func (j *job) Demands(demands []Demand) []Demand {
	for _, computed := range j.computed {
		demands = append(demands, Demand{Pending: j.length - computed, Drafts: j.drafts, Whole: j.whole, Span: j.span})
	}
	return demands
}

func (j *job) Held() (bytes int64) {
	for _, computed := range j.computed {
		bytes += int64(computed)
	}
	return bytes
}

func available(s *Scheduler[*job], budget int) int64 {
	bytes := int64(budget)
	for _, j := range s.Admitted() {
		bytes -= j.Held()
	}
	return bytes
}

func admit(s *Scheduler[*job], budget int) {
	for j := range s.Candidates() {
		decision, victim := s.Admit(j, available(s, budget))
		for decision == Preempt {
			clear(victim.computed)
			decision, victim = s.Admit(j, available(s, budget))
		}
	}
}

// admitted returns a scheduler that has admitted the jobs in their order.
func admitted(tokens, sequences int, jobs ...*job) *Scheduler[*job] {
	s := New[*job](Limits{Tokens: tokens, Sequences: sequences, Drafts: tokens})
	for _, j := range jobs {
		s.Add(j)
		admit(s, 1<<40)
	}
	return s
}

// planned returns each admitted job's tokens over a number of plans, none of which is carried out.
func planned(s *Scheduler[*job], steps int) []int {
	tokens := make([]int, len(s.Admitted()))
	for range steps {
		for _, share := range s.Plan() {
			tokens[slices.Index(s.Admitted(), share.Job)] += share.Tokens + share.Drafts
		}
	}
	return tokens
}

func TestDecodesThenChunksThenDrafts(t *testing.T) {
	drafting := newJob(1, 1)
	drafting.drafts = 4
	jobs := []*job{newJob(100, 1), drafting, newJob(90, 1), newJob(1, 1)}
	require.Equal(t, []int{62, 1, 0, 1}, planned(admitted(64, 64, jobs...), 1))
	require.Equal(t, []int{100, 1, 8, 1}, planned(admitted(110, 64, jobs...), 1))
	require.Equal(t, []int{100, 3, 90, 1}, planned(admitted(194, 64, jobs...), 1))
}

func TestAShortPromptDoesNotQueueBehindLongOnes(t *testing.T) {
	s := admitted(128, 64, newJob(9000, 1), newJob(9000, 1), newJob(300, 1), newJob(20, 1))
	require.Equal(t, []int{44, 0, 64, 20}, planned(s, 1))
}

func TestTurnsAreFairAtEveryLevel(t *testing.T) {
	s := admitted(64, 3,
		decoding(Owner{Tenant: "a", User: "x"}, 60), decoding(Owner{Tenant: "a", User: "x"}, 4),
		decoding(Owner{Tenant: "a", User: "y"}, 9), decoding(Owner{Tenant: "b"}, 3))
	require.Equal(t, []int{30, 30, 60, 120}, planned(s, 80))

	turns := make([]int, 5)
	s = admitted(64, 2, decoding(Owner{}, 5))
	for range 10 {
		for _, share := range s.Plan() {
			turns[share.Sequence]++
		}
	}
	require.Equal(t, []int{4, 4, 4, 4, 4}, turns, "among a job's own sequences")
}

func TestPriorityOrdersATenantsOwnJobsAndStopsNone(t *testing.T) {
	s := admitted(64, 1,
		decoding(Owner{Tenant: "a"}, 1), decoding(Owner{Tenant: "a", User: "x", Priority: -5}, 1),
		decoding(Owner{Tenant: "b", Priority: 9}, 1))
	require.Equal(t, []int{10, 70, 80}, planned(s, 160))
}

func TestWholePromptsAreNotCut(t *testing.T) {
	jobs := []*job{newJob(100, 1), newJob(1, 1), newJob(70, 1), newJob(65, 1)}
	jobs[0].whole, jobs[2].whole = true, true
	require.Equal(t, []int{100, 1, 0, 0}, planned(admitted(64, 64, jobs...), 1))
	require.Equal(t, []int{100, 1, 0, 0}, planned(admitted(160, 64, jobs...), 1), "nor is a prompt passed")
	require.Equal(t, []int{100, 1, 70, 2}, planned(admitted(173, 64, jobs...), 1))

	s := admitted(64, 64, jobs[0])
	s.Plan()
	s.Relieve()
	require.Equal(t, []int{50}, planned(s, 1), "unless memory is short")
}

func TestAdmission(t *testing.T) {
	leader, follower := newJob(20, 1), newJob(25, 1)
	follower.leader = leader
	for name, c := range map[string]struct {
		jobs             []*job
		budget, admitted int
	}{
		"sums what all are owed":       {[]*job{newJob(10, 1), newJob(10, 1), newJob(10, 1)}, 29, 2},
		"lets a lone job try":          {[]*job{newJob(10, 1), newJob(11, 1)}, 5, 1},
		"counts a job's sequences":     {[]*job{newJob(2, 2), newJob(2, 2), newJob(2, 1)}, 99, 2},
		"waits for a prefix under way": {[]*job{leader, follower}, 99, 1},
	} {
		s := New[*job](Limits{Tokens: 64, Sequences: 4, Admitted: 4})
		s.Add(c.jobs...)
		admit(s, c.budget)
		require.Equal(t, c.jobs[:c.admitted], s.Admitted(), name)
	}
}

func TestWhoMayTakeMemoryFromWhom(t *testing.T) {
	for name, c := range map[string]struct {
		owner  Owner
		length int
		takes  bool
	}{
		"a like job":       {Owner{}, 100, false},
		"a much shorter":   {Owner{}, 10, true},
		"another user's":   {Owner{User: "x"}, 100, true},
		"another tenant's": {Owner{Tenant: "b", Priority: 9}, 100, true},
		"a more urgent":    {Owner{Priority: -1}, 100, true},
	} {
		s := New[*job](Limits{Tokens: 64, Sequences: 4})
		first, newcomer := newJob(100, 1), newJob(c.length, 1)
		s.Add(first, newJob(100, 1), newJob(100, 1))
		admit(s, 200)
		newcomer.owner = c.owner
		s.Add(newcomer)
		admit(s, 200)
		require.Equal(t, c.takes, slices.Contains(s.Admitted(), newcomer), name)
		require.Contains(t, s.Admitted(), first, name)
	}
}

func TestLongRunnersGiveUpTheirMemoryInTurn(t *testing.T) {
	s := New[*job](Limits{Tokens: 64, Sequences: 4, Admitted: 1})
	jobs := []*job{newJob(1, 1), newJob(1, 1), newJob(1, 1)}
	s.Add(jobs...)
	var holders []int
	for range 4 * minTimeSlice {
		admit(s, 99)
		holders = append(holders, slices.Index(jobs, s.Plan()[0].Job))
	}
	require.Equal(t, []int{0, 1, 2, 0}, slices.Compact(holders))
}

func TestATurnEndsThoughItsAnswerGrows(t *testing.T) {
	s := New[*job](Limits{Tokens: 64, Sequences: 4, Admitted: 1})
	jobs := []*job{newJob(10, 1), newJob(10, 1)}
	s.Add(jobs...)
	const turn = 1 + minTimeSlice // a prefill, and the decodes
	for range 2 * turn {
		admit(s, 9999)
		j := s.Plan()[0].Job
		j.computed[0] = j.length
		j.length++
	}
	require.Equal(t, []int{10 + turn, 10 + turn}, []int{jobs[0].length, jobs[1].length})
}

func TestAPausedJobGetsNoTokensAndLosesItsMemoryFirst(t *testing.T) {
	paused, other := newJob(10, 1), newJob(20, 1)
	s := admitted(64, 4, paused, other)
	paused.paused = true
	admit(s, 99)
	require.Equal(t, []int{0, 20}, planned(s, 1))
	_, victim := s.Relieve()
	require.Same(t, paused, victim)
}

func TestRemediesInOrder(t *testing.T) {
	oldest, newest := newJob(4, 1), newJob(5, 1)
	newest.drafts, newest.computed[0] = 2, 4
	s := admitted(64, 64, oldest, newest)
	for _, want := range []struct {
		plan     []int
		decision Decision
		job      *job
	}{
		{[]int{4, 3}, Retry, newest},
		{[]int{4, 1}, Preempt, newest},
		{[]int{4}, Retry, oldest},
		{[]int{2}, Retry, oldest},
		{[]int{1}, GiveUp, oldest},
	} {
		admit(s, 99)
		require.Equal(t, want.plan, planned(s, 1))
		decision, job := s.Relieve()
		require.Equal(t, want.decision, decision)
		require.Same(t, want.job, job)
	}
	s.Remove(oldest)
	admit(s, 99)
	require.Equal(t, []int{3}, planned(s, 1), "the pressure left with the job")
}

func TestEveryJobThatFitsAloneFinishes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		number := func(name string, most int) int { return rapid.IntRange(1, most).Draw(t, name) }
		limits := Limits{Tokens: number("tokens", 80), Sequences: number("sequences", 8), Drafts: number("rows", 9)}
		s, budget := New[*job](limits), number("budget", 900)
		arrivals := number("jobs", 20)
		for steps := 0; arrivals+len(s.entries) > 0; steps++ {
			require.Less(t, steps, 200_000, "somebody starves")
			if arrivals > 0 && (steps%7 == 0 || len(s.entries) == 0) {
				j := newJob(number("prompt", 300), number("width", 3))
				j.owner = Owner{fmt.Sprint(number("tenant", 2)), fmt.Sprint(number("user", 3)), number("priority", 2)}
				j.end, j.drafts = j.length+number("answer", 300), number("drafts", 3)-1
				s.Add(j)
				arrivals--
			}
			simulateStep(t, s, budget)
		}
		require.Empty(t, s.tenants)
	})
}

func simulateStep(t *rapid.T, s *Scheduler[*job], budget int) {
	admit(s, budget)
	plan, tokens := s.Plan(), 0
	for _, share := range plan {
		tokens += share.Tokens + share.Drafts
	}
	if tokens == 0 || tokens > s.limits.Tokens || len(plan) > s.limits.Sequences {
		t.Fatalf("a plan has %d tokens of %d sequences", tokens, len(plan))
	}

	if int64(tokens) > available(s, budget) {
		switch decision, j := s.Relieve(); decision {
		case Preempt:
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
	for _, j := range s.Admitted() {
		if j.Owed() == 0 {
			j.length++
		}
		if j.length == j.end {
			s.Remove(j)
		}
	}
}

func TestASpanIsNeverCut(t *testing.T) {
	first, second := newJob(40, 1), newJob(50, 1)
	first.span, second.span = true, true
	require.Equal(t, []int{40, 0}, planned(admitted(64, 64, first, second), 1))

	s := admitted(16, 64, second)
	require.Equal(t, []int{50}, planned(s, 1))
	decision, _ := s.Relieve()
	require.Equal(t, GiveUp, decision)
}
