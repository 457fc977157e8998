package actors_test

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/messages"
)

// An engine written as actors, in the caller's own actor system. A scheduler batches requests
// continuously and speaks to the runtime by messages alone, so that no handler blocks. It crashes
// once, in the middle of a step, and its supervisor restarts it. The pool is too small for all
// requests at once, one prompt could never fit, and one request misses its deadline.
func Example_actors() {
	silent := func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }
	system := actor.NewActorSystem(actor.WithLoggerFactory(silent))
	defer system.Shutdown()
	rt, err := actors.Start(actors.Config{System: system, Layers: toyLayers, Type: asm.F32, BlockSize: 4, Blocks: 7})
	check(err)
	defer func() { check(rt.Close()) }()

	steps := 0
	crashOnce := func() {
		steps++
		if steps == 3 {
			panic("a bug in the scheduler")
		}
	}
	restart := actor.NewOneForOneStrategy(3, time.Minute, func(reason any) actor.Directive {
		fmt.Println("restarting after", reason)
		return actor.RestartDirective
	})
	newFrontEnd := func() actor.Actor { return &frontEnd{runtime: rt.PID(), onStep: crashOnce} }
	engine := system.Root.Spawn(actor.PropsFromProducer(newFrontEnd, actor.WithSupervisor(restart)))

	withSystemPrompt := func(question ...int32) []int32 { return append([]int32{3, 1, 4, 1, 5, 9, 2, 6}, question...) }
	var futures []*actor.Future
	for _, request := range []*generate{
		{prompt: withSystemPrompt(1, 1), count: 14},
		{prompt: withSystemPrompt(2, 7), count: 14},
		{prompt: withSystemPrompt(8, 0), count: 14},
		{prompt: make([]int32, 100), count: 14},
		{prompt: withSystemPrompt(5, 5), count: 14, deadline: time.Now()},
	} {
		futures = append(futures, system.Root.RequestFuture(engine, request, time.Minute))
	}
	system.Root.Send(engine, &modelLoaded{})

	reused, preemptions := 0, 0
	for _, future := range futures {
		result, err := future.Result()
		check(err)
		answer := result.(*generated)
		fmt.Println(answer.tokens, answer.err)
		reused += answer.reused
		preemptions += answer.preemptions
	}
	fmt.Println("prefix reused:", reused > 0)
	fmt.Println("preempted:", preemptions > 0)
	// Output:
	// restarting after a bug in the scheduler
	// [6 4 5 0 9 3 5 2 2 1 6 5 7 5] <nil>
	// [4 7 5 1 4 4 3 4 5 7 3 8 6 3] <nil>
	// [9 6 1 7 1 0 8 7 2 9 7 5 6 4] <nil>
	// [] the request is too long for the cache
	// [] context deadline exceeded
	// prefix reused: true
	// preempted: true
}

// The engine's own protocol.
type (
	modelLoaded struct{} // Requests queue until it arrives.

	generate struct {
		prompt   []int32
		count    int        // of tokens to generate
		deadline time.Time  // for getting into the batch; zero for none
		client   *actor.PID // set by the front end
	}
	generated struct {
		request             *generate
		tokens              []int32
		reused, preemptions int
		err                 error
	}

	schedulerReady struct{}                       // after each start and restart
	backlog        struct{ requests []*generate } // the answer to schedulerReady
)

var errTooLong = errors.New("the request is too long for the cache")

// frontEnd supervises the scheduler. It keeps the unanswered requests, so that a restart loses none.
type frontEnd struct {
	runtime, scheduler *actor.PID
	onStep             func()
	unanswered         []*generate
}

func (f *frontEnd) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *modelLoaded:
		newScheduler := func() actor.Actor {
			return &scheduler{runtime: f.runtime, onStep: f.onStep, ending: map[string]bool{}}
		}
		f.scheduler = ctx.Spawn(actor.PropsFromProducer(newScheduler))
	case *schedulerReady:
		ctx.Send(f.scheduler, &backlog{slices.Clone(f.unanswered)})
	case *generate:
		m.client = ctx.Sender()
		f.unanswered = append(f.unanswered, m)
		if f.scheduler != nil {
			ctx.Send(f.scheduler, m)
		}
	case *generated:
		f.unanswered = slices.DeleteFunc(f.unanswered, func(request *generate) bool { return request == m.request })
		ctx.Send(m.request.client, m)
	}
}

// job is a request that the scheduler has not answered yet.
type job struct {
	*generate
	generated
	sequence *actor.PID // nil while it waits
	computed int        // tokens that the sequence holds
}

func (j *job) allTokens() []int32 { return slices.Concat(j.prompt, j.tokens) }

// scheduler owns the sequences and steps that it asks for: if it stops or is restarted, the runtime
// ends them. Each round is Open, CheckFit, Begin, the model's phases and Commit.
type scheduler struct {
	runtime          *actor.PID
	onStep           func() // lets the example inject a crash
	waiting, running []*job // the oldest first
	hasBacklog       bool
	full             bool // memory was short, so admit nothing until a job has ended

	// The next round waits for these.
	unanswered int             // requests to the runtime
	ending     map[string]bool // steps and sequences that have yet to stop, by the id of their PID
}

// requestID comes back in the reply. An id may be any value.
type requestID struct {
	sender  *scheduler // A restart keeps the PID and the mailbox, but makes a new scheduler.
	subject any        // a *job, a *forwardPass, or nil
}

func (s *scheduler) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		s.ask(ctx, nil, &messages.GetStats{}, noDeadline)
	case *backlog:
		s.hasBacklog = true
		s.enqueue(m.requests...)
	case *generate:
		if s.hasBacklog { // Otherwise the backlog will have it.
			s.enqueue(m)
		}
	case *messages.Reply:
		if id := m.ID.(requestID); id.sender == s {
			s.onReply(ctx, id.subject, m.Answer)
		}
	case *actor.Terminated: // It follows all of that actor's answers.
		delete(s.ending, m.Who.Id)
	default:
		return
	}
	if s.unanswered == 0 && len(s.ending) == 0 {
		s.schedule(ctx)
	}
}

func (s *scheduler) enqueue(requests ...*generate) {
	for _, request := range requests {
		s.waiting = append(s.waiting, &job{generate: request, generated: generated{request: request}})
	}
}

// schedule starts a round. It admits one job at most, so that the next finds their common prefix cached.
func (s *scheduler) schedule(ctx actor.Context) {
	switch {
	case len(s.waiting) > 0 && !s.full:
		j := s.waiting[0]
		s.ask(ctx, j, &messages.Open{Prompt: messages.Prompt{Tokens: j.allTokens()}}, j.deadline)
	case len(s.running) > 0:
		s.ask(ctx, nil, &messages.CheckFit{Batch: s.batch()}, noDeadline)
	}
}

var noDeadline time.Time

// ask sends the runtime a request. Past its deadline the request fails, and holds no memory.
func (s *scheduler) ask(ctx actor.Context, subject, request any, deadline time.Time) {
	s.unanswered++
	ctx.Request(s.runtime, &messages.Call{ID: requestID{s, subject}, Deadline: deadline, Request: request})
}

// batch has what each running job has not computed: the rest of its prompt, or its last token.
func (s *scheduler) batch() (batch []messages.Input) {
	for _, j := range s.running {
		batch = append(batch, messages.Input{Sequence: j.sequence, Tokens: j.allTokens()[j.computed:]})
	}
	return batch
}

func (s *scheduler) onReply(ctx actor.Context, subject, answer any) {
	if pass, fromStep := subject.(*forwardPass); fromStep {
		s.onPhase(ctx, pass, answer)
		return
	}
	s.unanswered--
	if j, opens := subject.(*job); opens {
		s.onOpened(ctx, j, answer)
	} else if stats, starts := answer.(*messages.Stats); starts {
		s.onStats(ctx, stats)
	} else {
		s.onBatch(ctx, answer)
	}
}

// onStats holds the start back until the runtime has freed what a crashed scheduler owned. Until
// then a request that fits could seem too long.
func (s *scheduler) onStats(ctx actor.Context, stats *messages.Stats) {
	if stats.Held > 0 {
		s.ask(ctx, nil, &messages.GetStats{}, noDeadline)
	} else {
		ctx.Send(ctx.Parent(), &schedulerReady{})
	}
}

func (s *scheduler) onOpened(ctx actor.Context, j *job, answer any) {
	switch m := answer.(type) {
	case *messages.Opened:
		j.sequence = m.Sequence
		j.computed = m.Reused
		j.reused += m.Reused
		s.waiting = s.waiting[1:]
		s.running = append(s.running, j)
		s.ask(ctx, nil, &messages.CheckFit{Batch: s.batch()}, noDeadline)
	case *messages.Failed:
		s.finish(ctx, m.Err, j)
	}
}

// onBatch takes the answer to CheckFit or Begin.
func (s *scheduler) onBatch(ctx actor.Context, answer any) {
	switch m := answer.(type) {
	case *messages.Fit:
		if m.Fits {
			s.ask(ctx, nil, &messages.Begin{Batch: s.batch()}, noDeadline)
		} else {
			s.preempt(ctx)
		}
	case *messages.Began:
		s.awaitEnd(ctx, m.Step)
		s.onStep()
		// A step runs its requests in order, so the whole pass can be sent at once.
		pass := newForwardPass(m, s.batch())
		for _, phase := range append(pass.phases(), &messages.Commit{}) {
			ctx.Request(m.Step, &messages.Call{ID: requestID{s, pass}, Request: phase})
		}
	case *messages.Failed:
		if errors.As(m.Err, new(*messages.ShortageError)) { // CheckFit reserves nothing.
			s.preempt(ctx)
		} else {
			s.finish(ctx, m.Err, slices.Clone(s.running)...)
		}
	}
}

// onPhase takes a step's answers. The step stops after its commit, whether or not that succeeds.
func (s *scheduler) onPhase(ctx actor.Context, pass *forwardPass, answer any) {
	if failed, is := answer.(*messages.Failed); is {
		s.finish(ctx, failed.Err, slices.Clone(s.running)...)
		return
	}
	if _, committed := answer.(*messages.Done).Request.(*messages.Commit); !committed {
		return
	}
	for i, j := range slices.Clone(s.running) {
		j.computed = len(j.prompt) + len(j.tokens)
		j.tokens = append(j.tokens, pass.nextToken(i))
		if len(j.tokens) == j.count {
			s.finish(ctx, nil, j)
		}
	}
}

// preempt makes the newest job wait. Its blocks stay cached until they are needed, so it resumes
// from whatever is left of them.
func (s *scheduler) preempt(ctx actor.Context) {
	newest := s.running[len(s.running)-1]
	if len(s.running) == 1 {
		s.finish(ctx, errTooLong, newest)
		return
	}
	s.closeSequence(ctx, newest)
	newest.preemptions++
	s.running = s.running[:len(s.running)-1]
	s.waiting = slices.Insert(s.waiting, 0, newest)
	s.full = true
}

// finish ends some jobs, and sends their answers to the front end.
func (s *scheduler) finish(ctx actor.Context, err error, jobs ...*job) {
	for _, j := range jobs {
		s.closeSequence(ctx, j)
		j.err = err
		ctx.Send(ctx.Parent(), &j.generated)
	}
	finished := func(j *job) bool { return slices.Contains(jobs, j) }
	s.running = slices.DeleteFunc(s.running, finished)
	s.waiting = slices.DeleteFunc(s.waiting, finished)
	s.full = false
}

func (s *scheduler) closeSequence(ctx actor.Context, j *job) {
	if j.sequence != nil {
		s.awaitEnd(ctx, j.sequence) // The next CheckFit must count its blocks as available.
		ctx.Send(j.sequence, &messages.Close{})
		j.sequence = nil
	}
}

// awaitEnd holds the next round back until an actor has stopped. An answer would not come from one
// that has crashed, but Terminated does.
func (s *scheduler) awaitEnd(ctx actor.Context, pid *actor.PID) {
	s.ending[pid.Id] = true
	ctx.Watch(pid)
}

// The toy model has one number for each token. A layer replaces it by the sum of those that the token
// sees, modulo 10. With queries of zero, attention gives their mean.
var toyLayers = []messages.Layer{{Heads: 1, KeyDim: 1}, {Heads: 1, KeyDim: 1, Window: 3}}

// forwardPass has one step's buffers. They are the step's until it has answered.
type forwardPass struct {
	positions []int     // by row
	x         []float32 // by row
	lastRows  []int     // by input
}

func newForwardPass(began *messages.Began, batch []messages.Input) *forwardPass {
	pass := &forwardPass{positions: began.Positions}
	for _, input := range batch {
		for _, token := range input.Tokens {
			pass.x = append(pass.x, float32(token))
		}
		pass.lastRows = append(pass.lastRows, len(pass.x)-1)
	}
	return pass
}

// phases returns each layer's requests: attention, and then the model's own work on the same workers.
func (p *forwardPass) phases() (phases []any) {
	x := messages.Rows{Data: p.x}
	zeros, means := messages.Rows{Data: make([]float32, len(p.x))}, messages.Rows{Data: make([]float32, len(p.x))}
	for i, layer := range toyLayers {
		sum := func(_, row int) {
			seen := p.positions[row] + 1
			if layer.Window > 0 {
				seen = min(seen, layer.Window)
			}
			p.x[row] = float32(int(math.Round(float64(means.Data[row])*float64(seen))) % 10)
		}
		phases = append(phases,
			&messages.Attend{Layer: i, Query: zeros, Key: x, Value: x, Output: means},
			&messages.Parallel{Tasks: len(p.x), Do: sum},
		)
	}
	return phases
}

func (p *forwardPass) nextToken(input int) int32 { return int32(p.x[p.lastRows[input]]) }
