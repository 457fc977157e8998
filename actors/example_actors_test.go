package actors_test

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/messages"
)

// An engine written as actors, in the caller's own actor system. Clients send prompts to a scheduler,
// which batches them continuously and speaks to the runtime by messages alone, so that no handler
// blocks. The pool is too small for all requests at once, and the last prompt could never fit.
func Example_actors() {
	silent := func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }
	system := actor.NewActorSystem(actor.WithLoggerFactory(silent))
	defer system.Shutdown()
	rt, err := actors.Start(actors.Config{System: system, Layers: toyLayers, Type: asm.F32, BlockSize: 4, Blocks: 7})
	check(err)
	defer func() { check(rt.Close()) }()
	engine := system.Root.Spawn(actor.PropsFromProducer(func() actor.Actor { return &scheduler{runtime: rt.PID()} }))

	systemPrompt := []int32{3, 1, 4, 1, 5, 9, 2, 6}
	questions := [][]int32{{1, 1}, {2, 7}, {8, 0}, make([]int32, 100)}
	answers := make([]*generated, len(questions))
	var asked, answered sync.WaitGroup
	for i, question := range questions {
		asked.Add(1)
		answered.Add(1)
		system.Root.Spawn(actor.PropsFromFunc(func(ctx actor.Context) { // a client
			switch m := ctx.Message().(type) {
			case *actor.Started:
				ctx.Request(engine, &generate{prompt: slices.Concat(systemPrompt, question), count: 14})
				asked.Done()
			case *generated:
				answers[i] = m
				answered.Done()
			}
		}))
	}
	asked.Wait()
	system.Root.Send(engine, &modelLoaded{})
	answered.Wait()

	reused, preemptions := 0, 0
	for _, answer := range answers {
		fmt.Println(answer.tokens, answer.err)
		reused += answer.reused
		preemptions += answer.preemptions
	}
	fmt.Println("prefix reused:", reused > 0)
	fmt.Println("preempted:", preemptions > 0)
	// Output:
	// [6 4 5 0 9 3 5 2 2 1 6 5 7 5] <nil>
	// [4 7 5 1 4 4 3 4 5 7 3 8 6 3] <nil>
	// [9 6 1 7 1 0 8 7 2 9 7 5 6 4] <nil>
	// [] the request is too long for the cache
	// prefix reused: true
	// preempted: true
}

// The scheduler's own protocol.
type (
	modelLoaded struct{} // Requests queue until then.

	generate struct {
		prompt []int32
		count  int // of tokens to generate
	}
	generated struct {
		tokens              []int32
		reused, preemptions int
		err                 error
	}
)

var errTooLong = errors.New("the request is too long for the cache")

// job is a request that the scheduler has not answered yet.
type job struct {
	*generate
	generated
	client   *actor.PID
	sequence *actor.PID // nil while it waits
	computed int        // tokens that the sequence holds
}

func (j *job) allTokens() []int32 { return slices.Concat(j.prompt, j.tokens) }

// scheduler owns the sequences and steps that it asks for: if it stops or is restarted, the runtime
// ends them. It goes round Open, CheckFit, Begin, the model's phases and Commit.
type scheduler struct {
	runtime          *actor.PID
	waiting, running []*job // the oldest first
	loaded           bool
	full             bool // memory was short, so admit nothing until a job has ended
	awaited          int  // answers of the runtime, and ends of steps and sequences
}

func (s *scheduler) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		ctx.Watch(s.runtime)
	case *modelLoaded:
		s.loaded = true
	case *generate:
		s.waiting = append(s.waiting, &job{generate: m, client: ctx.Sender()})
	case *messages.Reply:
		s.onReply(ctx, m)
	case *actor.Terminated: // It follows all of that actor's answers.
		if m.Who.Equal(s.runtime) {
			s.finish(ctx, messages.ErrClosed, slices.Concat(s.running, s.waiting)...)
			ctx.Stop(ctx.Self())
			return
		}
		s.awaited--
	default:
		return
	}
	if s.loaded && s.awaited == 0 {
		s.schedule(ctx)
	}
}

// schedule starts a round. It admits one job at most, so that the next finds their common prefix cached.
func (s *scheduler) schedule(ctx actor.Context) {
	switch {
	case len(s.waiting) > 0 && !s.full:
		j := s.waiting[0]
		s.ask(ctx, j, &messages.Open{Prompt: messages.Prompt{Tokens: j.allTokens()}})
	case len(s.running) > 0:
		s.ask(ctx, nil, &messages.CheckFit{Batch: s.batch()})
	}
}

// ask sends the runtime a request. The id comes back in the reply, and may be any value.
func (s *scheduler) ask(ctx actor.Context, id, request any) {
	s.awaited++
	ctx.Request(s.runtime, &messages.Call{ID: id, Request: request})
}

// batch has what each running job has not computed: the rest of its prompt, or its last token.
func (s *scheduler) batch() (batch []messages.Input) {
	for _, j := range s.running {
		batch = append(batch, messages.Input{Sequence: j.sequence, Tokens: j.allTokens()[j.computed:]})
	}
	return batch
}

func (s *scheduler) onReply(ctx actor.Context, reply *messages.Reply) {
	switch id := reply.ID.(type) {
	case *job:
		s.awaited--
		s.onOpened(ctx, id, reply.Answer)
	case *forwardPass:
		s.onPhase(ctx, id, reply.Answer)
	default:
		s.awaited--
		s.onBatch(ctx, reply.Answer)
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
		s.ask(ctx, nil, &messages.CheckFit{Batch: s.batch()})
	case *messages.Failed:
		s.finish(ctx, m.Err, j)
	}
}

// onBatch takes the answer to CheckFit or Begin.
func (s *scheduler) onBatch(ctx actor.Context, answer any) {
	switch m := answer.(type) {
	case *messages.Fit:
		if m.Fits {
			s.ask(ctx, nil, &messages.Begin{Batch: s.batch()})
		} else {
			s.preempt(ctx)
		}
	case *messages.Began:
		s.awaitEnd(ctx, m.Step)
		// A step runs its requests in order, so the whole pass can be sent at once.
		pass := newForwardPass(m, s.batch())
		for _, phase := range append(pass.phases(), &messages.Commit{}) {
			ctx.Request(m.Step, &messages.Call{ID: pass, Request: phase})
		}
	case *messages.Failed:
		if errors.As(m.Err, new(*messages.ShortageError)) { // CheckFit takes nothing, so others may have since.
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

// finish answers the clients of some jobs.
func (s *scheduler) finish(ctx actor.Context, err error, jobs ...*job) {
	for _, j := range jobs {
		s.closeSequence(ctx, j)
		j.err = err
		ctx.Send(j.client, &j.generated)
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
	s.awaited++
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
