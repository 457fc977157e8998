package cluster

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/quire/quire/internal/routing"
	"github.com/quire/quire/internal/serving"
	"github.com/quire/quire/llm"
)

const (
	// maxOutbids is how often a call may be handed back for a node's wait, before one must take it.
	maxOutbids = 3
	// searchAuctions is how many are held to find one more node, as each asks only a few.
	searchAuctions = 10
	// retryPause lies between auctions that find no node.
	retryPause = 50 * time.Millisecond
	// absentPatience is how long a new call waits for a model that has not been heard of lately.
	absentPatience = 2 * time.Second
	// resumePatience is how long a call that has been under way waits for any node.
	resumePatience = 30 * time.Second
)

var errHandedOver = errors.New("the node is leaving, and another can take the call")

// placement finds a node for a call, and another each time that one fails.
type placement struct {
	*route
	call  *call
	job   routing.Job
	needs limits
	token func(llm.Token) bool // takes a stream's tokens

	bids     []bid // of the last auction, with what has been learned since; nil asks for a new one
	auctions int   // so far; 0 while the bids are only the model's reader

	// The latest try.
	winner     bid
	given      time.Time
	progressed bool // it has given a token

	history
}

// history is what has become of a call so far.
type history struct {
	started     time.Time
	interrupted time.Time // when a node last lost the call, if one has
	kind        string    // of the node that gave the last token

	// Since the last token: how often the call was handed back, and how often its stream broke.
	outbids, breaks int
	refusal         *serving.Failure // the last 429 or 503
	failure         *serving.Failure // the last other error
	failed          []string         // the nodes that gave such errors
}

// run returns the call's last result.
func (p *placement) run(ctx context.Context) (result, error) {
	p.call.Model, p.started = modelID(p.card), time.Now()
	for ctx.Err() == nil {
		if p.bids == nil {
			p.bids = p.node.auction(ctx, p.card, &p.job, p.kind)
			p.auctions++
		}
		offers := p.offers()
		if len(offers) == 0 {
			if err := p.wait(ctx); err != nil {
				return result{}, err
			}
			continue
		}
		last, err := p.try(ctx, offers)
		switch {
		case err != nil && ctx.Err() != nil:
		case err != nil:
			p.noteLoss(err)
		case last.Outbid > 0:
			p.outbids++
			p.bidOf(p.winner.Node).Wait = last.Outbid
		case last.Failure == nil:
			p.noteBegun()
			p.node.catalog.noteReader(p.card, p.winner)
			return last, nil
		default:
			if final := p.noteFailure(last.Failure); final {
				return result{}, last.Failure.Err()
			}
		}
	}
	return result{}, ctx.Err()
}

// try gives the call to the first of some offers.
func (p *placement) try(ctx context.Context, offers []routing.Offer) (result, error) {
	o := offers[0]
	t := &terms{LongestWait: math.Inf(1), Source: o.Source, Reused: o.Reused}
	if p.call.Method.computes() {
		t.Prompt, t.Answers = p.job.Work(o.Reused)
		if len(offers) > 1 && p.outbids < maxOutbids {
			t.LongestWait = o.LongestWait(offers[1])
		}
	}
	p.call.Terms = t
	p.winner, p.given, p.progressed = *p.bidOf(o.Node), time.Now(), false

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	last, err := p.callWinner(ctx, listener{token: p.take, leaving: p.onLeaving(ctx, cancel)})
	if err != nil && ctx.Err() != nil {
		return result{}, context.Cause(ctx)
	}
	return last, err
}

func (p *placement) bidOf(node string) *bid {
	return &p.bids[slices.IndexFunc(p.bids, func(b bid) bool { return b.Node == node })]
}

func (p *placement) isOwn(b bid) bool { return b.Node == p.node.link.ID() }

func (p *placement) callWinner(ctx context.Context, l listener) (result, error) {
	if !p.isOwn(p.winner) {
		return p.node.callPeer(ctx, p.winner.Node, p.call, l)
	}
	last, err := p.own.execute(ctx, p.own.Own, p.call, l)
	if err != nil && ctx.Err() == nil {
		return result{Failure: p.node.server.Describe(err)}, nil
	}
	return last, err
}

// take notes that the winner makes progress, and passes its token on.
func (p *placement) take(token llm.Token) bool {
	p.noteBegun()
	p.kind, p.progressed = p.winner.Kind, true
	p.breaks, p.outbids = 0, 0
	p.job.Prompt++
	return p.token(token)
}

// noteBegun names the winner as the node that began the request, unless the call has had a token.
func (p *placement) noteBegun() {
	computes := p.call.Method.computes()
	if p.kind != "" || !computes && p.call.Method != explainMethod {
		return
	}
	p.route.noteBegun(p.winner.Name)
	if computes && !p.isOwn(p.winner) {
		p.node.counters.forwarded.Add(1)
	}
}

// onLeaving returns the function that ends the winner's call if another node can go on with the same bits.
// Otherwise the winner goes on for as long as it lives.
func (p *placement) onLeaving(ctx context.Context, cancel context.CancelCauseFunc) func() {
	n, card, kind, needs := p.node, p.card, p.winner.Kind, p.needs
	suits := func(b bid) bool { return !b.Unavailable && b.Kind == kind && b.Limits.cover(needs) }
	return func() {
		if slices.ContainsFunc(n.auction(ctx, card, &routing.Job{}, kind), suits) {
			cancel(errHandedOver)
		}
	}
}

// noteLoss prepares a new auction after the winner has lost the call.
func (p *placement) noteLoss(cause error) {
	n := p.node
	p.bids = nil
	switch {
	case p.auctions == 0: // The reader is no longer there.
		return
	case errors.Is(cause, errHandedOver):
		n.counters.handedOver.Add(1)
	default:
		p.breaks++
		n.counters.failovers.Add(1)
		n.logger.Warn("going on with a request on another node", "from", p.winner.Name, "error", cause)
	}
	p.interrupted = time.Now()
}

// noteFailure takes the winner's error, and reports whether that is the call's. Another node may have room, or
// higher limits, or no fault. But a request that cannot be read is wrong anywhere.
func (p *placement) noteFailure(f *serving.Failure) (final bool) {
	refused := p.bidOf(p.winner.Node)
	refused.Unavailable = true
	switch {
	case f.Status == http.StatusTooManyRequests || f.Status == http.StatusServiceUnavailable:
		p.refusal, refused.busy = f, f.Status == http.StatusTooManyRequests || p.isOwn(*refused)
	case p.isOwn(*refused) || !p.call.Method.computes():
		return true
	default:
		p.failure, p.failed = f, append(p.failed, refused.Node)
	}
	if p.progressed {
		p.bids, p.interrupted = nil, time.Now()
	}
	return false
}

// wait prepares a new auction after the last has left no node, or returns why there will be none.
func (p *placement) wait(ctx context.Context) error {
	p.bids = nil
	fresh := p.interrupted.IsZero() // No node has had the call yet, so refusing it loses no work.
	needsAnother := p.failure != nil && p.own == nil || p.node.movingPins.Load()
	switch {
	case p.auctions == 0, needsAnother && p.auctions < searchAuctions:
		return nil
	case needsAnother:
		return cmp.Or(p.failure, p.refusal, p.errNoNode()).Err()
	case fresh && p.refusal != nil,
		fresh && !p.node.catalog.has(p.card) && time.Since(p.started) > absentPatience,
		time.Since(cmp.Or(p.interrupted, p.started)) > resumePatience,
		p.breaks >= maxBreaks && p.own == nil:
		return cmp.Or(p.refusal, p.errNoNode())
	}
	select {
	case <-time.After(retryPause):
	case <-ctx.Done():
	}
	return nil
}
