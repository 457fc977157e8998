package soak

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/internal/race"
	"github.com/quire/quire/messages"
)

// noTimeout has a future wait forever.
const noTimeout = -1

// endLife stops a proxy or has it restarted, and reports whether it lives on.
func (u *user) endLife(p *proxy) (restarted bool) {
	if p.restarts < maxRestarts && u.chance(2) {
		u.did("owner restarts")
		p.restart()
		return true
	}
	u.did("owner stops")
	p.stop()
	return false
}

// loseOwner stops or restarts the user's proxy while it owns sequences and a pin, and has requests in flight.
// The runtime must release all of them. A leaked pin shows later, when the ledger is reconciled.
func (u *user) loseOwner(like *sequence) error {
	target, err := u.openByMessage(u.rt.PID(), &messages.Open{Prompt: u.prompt(like)})
	if err != nil {
		return err
	}
	pinned, err := ask[messages.Pinned](context.Background(), u.proxy, target.PID(), &messages.Pin{})
	if err != nil && !errors.Is(err, messages.ErrUnfindable) {
		return err
	}
	var inFlight []*call
	for u.chance(2) {
		to, request := u.claimRequest(target, nil)
		u.did("in flight", fmt.Sprintf("%T", request))
		inFlight = append(inFlight, u.proxy.sendOrphaned(to, request))
	}
	owned := []handle{target}
	u.sequences = slices.DeleteFunc(u.sequences, func(s *sequence) bool {
		if s.direct() == nil {
			owned = append(owned, s.handle)
		}
		return s.direct() == nil
	})
	u.retained = append(u.retained, pinned, owned)

	restarted := u.endLife(u.proxy)
	if !restarted {
		u.proxy = u.newProxy()
	}
	for _, c := range inFlight {
		answer, err := u.awaitOrphaned(c)
		if err != nil {
			return err
		}
		u.retained = append(u.retained, answer)
		if restarted && c.to.Equal(target.PID()) {
			u.release(answer)
		}
	}
	return u.awaitClosed(owned)
}

// release closes a fork or unpins a pin. If a sequence made it after its owner's restart, it belongs to the
// restarted owner, so the runtime does not release it.
func (u *user) release(answer any) {
	switch m := answer.(type) {
	case *messages.Opened:
		u.system.Root.Send(m.Sequence, &messages.Close{})
	case *messages.Pinned:
		u.system.Root.Send(u.rt.PID(), &messages.Unpin{Pinned: m})
	}
}

func (u *user) awaitClosed(sequences []handle) error {
	return eventually(func() (unmet, fatal error) {
		for _, s := range sequences {
			_, err := askTokens(context.Background(), u.proxy, s.PID(), &messages.Count{})
			if !errors.Is(err, messages.ErrClosed) {
				return fmt.Errorf("%s has outlived its owner", s.PID().Id), err
			}
		}
		return nil, nil
	})
}

// claimRequest returns a random request that takes memory, and where to send it. A nil owner means the sender.
func (u *user) claimRequest(s handle, owner *actor.PID) (to *actor.PID, request any) {
	switch u.rng.IntN(5) {
	case 0:
		return s.PID(), &messages.Fork{Owner: owner}
	case 1:
		return s.PID(), &messages.Pin{Owner: owner}
	case 2:
		batch := []messages.Input{{Sequence: s.PID(), Tokens: u.tokens(9)}}
		return u.rt.PID(), &messages.Begin{Batch: batch, Owner: owner}
	case 3:
		return u.rt.PID(), &messages.Restore{Reader: bytes.NewReader(u.saved), Identity: identity, Owner: owner}
	}
	return u.rt.PID(), &messages.Open{Prompt: u.prompt(nil), Owner: owner}
}

// awaitOrphaned waits for the answer to a call whose sender may be gone.
func (u *user) awaitOrphaned(c *call) (answer any, err error) {
	select {
	case answer := <-c.answer:
		return answer, nil
	case <-u.disasterOver:
		return nil, messages.ErrClosed
	}
}

// dropAnswer asks for memory and never takes it. If the request was a Begin, the step must leave no trace.
func (u *user) dropAnswer(s *sequence) error {
	var err error
	switch {
	case !u.chance(2 + len(u.users)/16): // The other cases are rare, as each costs a garbage collection.
		u.did("sender has gone", s)
		err = u.askAsGoneSender(s)
	case race.Enabled || u.chance(2): // In Proto.Actor a future's timeout races with its answer.
		u.did("answer dropped", s)
		err = u.askThroughFuture(s, noTimeout)
	default:
		u.did("future times out", s)
		err = u.askThroughFuture(s, u.shortTime())
	}
	if err != nil {
		return err
	}
	return cmp.Or(u.awaitCollected(s), u.compare(s))
}

// askAsGoneSender sends a request from a PID that does not exist, for an owner that lives on. Nobody gets the
// answer, so the runtime must release the memory at once.
func (u *user) askAsGoneSender(s *sequence) error {
	c := u.sendFrom(u.system.NewLocalPID("gone"), s, u.proxy.pid)
	answer, err := u.awaitOrphaned(c)
	// A refusal holds no memory, and its request would keep the sequence's PID from the collector.
	if _, refused := answer.(*messages.Failed); !refused {
		u.retained = append(u.retained, answer)
	}
	return err
}

func (u *user) askThroughFuture(s *sequence, timeout time.Duration) error {
	future := actor.NewFuture(u.system, timeout)
	c := u.sendFrom(future.PID(), s, nil)
	ended := make(chan error, 1)
	go func() { ended <- future.Wait() }()
	select {
	case <-ended:
	case <-u.disasterOver:
		u.system.Root.Stop(future.PID())
		return messages.ErrClosed
	}
	// After a timeout the answer is a dead letter, unless it has slipped into the future as that ended.
	for answer, _ := future.Result(); answer == nil; answer, _ = future.Result() {
		select {
		case <-c.answer:
			return nil
		case <-u.disasterOver:
			return messages.ErrClosed
		case <-time.After(time.Millisecond):
		}
	}
	return nil
}

// sendFrom sends a request that takes memory, in the name of a sender that is no actor.
func (u *user) sendFrom(sender *actor.PID, s *sequence, owner *actor.PID) *call {
	c := newCall(u.claimRequest(s, owner))
	c.orphaned = true
	u.system.Root.RequestWithCustomSender(c.to, &messages.Call{ID: c, Request: c.request}, sender)
	return c
}
