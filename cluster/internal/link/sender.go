package link

import (
	"maps"
	"time"

	"github.com/nats-io/nats.go"
)

// One goroutine makes all calls to NATS's client, any of which can wait for seconds while a hub is frozen.

type subscription struct {
	subject Subject
	group   string
}

// Listen has the subject's messages go to its topic's handler. Of the nodes that listen in one group, a random
// one gets each message; with no group, all do. It takes effect before any message that is sent later.
func (l *Link) Listen(subject Subject, group string) { l.setInterest(subject, group, true) }

// Ignore undoes Listen.
func (l *Link) Ignore(subject Subject, group string) { l.setInterest(subject, group, false) }

func (l *Link) setInterest(subject Subject, group string, wanted bool) {
	s := subscription{subject, group}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.interest[s] == wanted {
		return
	}
	if wanted {
		l.interest[s] = true
	} else {
		delete(l.interest, s)
	}
	if _, pending := l.changed[s]; pending { // This undoes it.
		delete(l.changed, s)
		return
	}
	l.changed[s] = wanted
	signal(l.wake)
}

// keepSending sends on a connection, and makes a new one if there is none or NATS's client has given it up.
func (l *Link) keepSending(conn *nats.Conn) {
	for l.ctx.Err() == nil {
		if conn != nil {
			l.sendOn(conn)
		}
		l.pause(5 * reconnectWait)
		conn = nil
		if l.ctx.Err() == nil {
			conn, _ = l.dial(l.options()...) // The first failure or the loss has been logged.
		}
	}
	conn.Close()
}

func (l *Link) sendOn(conn *nats.Conn) {
	defer conn.Close()
	l.mu.Lock()
	l.changed = maps.Clone(l.interest)
	l.mu.Unlock()
	subscribed := map[subscription]*nats.Subscription{}
	l.maxPayload.Store(conn.MaxPayload())
	l.subscribe(conn, subscribed)
	l.setConnected(true, nil)
	for {
		select {
		case m := <-l.out:
			l.subscribe(conn, subscribed)
			_ = conn.PublishMsg(m) // A message may be lost anyway.
		case <-l.wake:
			if conn.IsClosed() {
				l.setConnected(false, conn.LastError())
				return
			}
			l.subscribe(conn, subscribed)
		case <-l.ctx.Done():
			for len(l.out) > 0 {
				_ = conn.PublishMsg(<-l.out)
			}
			if l.Connected() {
				_ = conn.FlushTimeout(time.Second)
			}
			return
		}
	}
}

// subscribe makes the changes of Listen and Ignore.
func (l *Link) subscribe(conn *nats.Conn, subscribed map[subscription]*nats.Subscription) {
	l.mu.Lock()
	changed := l.changed
	if len(changed) == 0 {
		l.mu.Unlock()
		return
	}
	l.changed = map[subscription]bool{}
	l.mu.Unlock()
	// These calls fail only on a closed connection, and the next one subscribes anew.
	for s, wanted := range changed {
		switch existing := subscribed[s]; {
		case wanted && existing == nil:
			subscribed[s], _ = conn.ChanQueueSubscribe(string(s.subject), s.group, l.in)
		case !wanted && existing != nil:
			_ = existing.Unsubscribe()
			delete(subscribed, s)
		}
	}
}
