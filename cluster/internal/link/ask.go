package link

import (
	"context"
	"sync"
	"time"
)

// Replies are those to one question. They queue without limit, so close them when done.
type Replies struct {
	link  *Link
	box   string
	ready chan struct{}

	mu     sync.Mutex
	unread []Message
}

// Ask sends a question to some subjects. If the link is down, each has a reply at once that is Undelivered.
func (l *Link) Ask(question []byte, subjects ...Subject) *Replies {
	r := &Replies{link: l, box: l.mailbox(l.id, l.newBox()), ready: make(chan struct{}, 1)}
	l.mu.Lock()
	l.boxes[r.box] = r.add
	l.mu.Unlock()
	for _, subject := range subjects {
		if queued := l.send(string(subject), r.box, question); !queued {
			r.add(Message{Undelivered: true})
		}
	}
	return r
}

func (r *Replies) add(m Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unread = append(r.unread, m)
	signal(r.ready)
}

// Next returns the next reply, unless there is none by a deadline or the context ends.
func (r *Replies) Next(ctx context.Context, deadline time.Time) (_ Message, ok bool) {
	for timeout := time.After(time.Until(deadline)); ; {
		if m, ok := r.pop(); ok {
			return m, true
		}
		select {
		case <-r.ready:
		case <-timeout:
			return r.pop()
		case <-ctx.Done():
			return Message{}, false
		}
	}
}

func (r *Replies) pop() (m Message, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.unread) == 0 {
		return Message{}, false
	}
	m, r.unread = r.unread[0], r.unread[1:]
	return m, true
}

// Close drops all further replies.
func (r *Replies) Close() {
	r.link.mu.Lock()
	defer r.link.mu.Unlock()
	delete(r.link.boxes, r.box)
}
