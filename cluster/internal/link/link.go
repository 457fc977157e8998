// Package link is a node's connection to the cluster, on core NATS: subjects to listen on, questions
// with any number of replies, and streams of bytes between two nodes.
//
// NATS delivers at most once, and nothing here waits for it: while the link is down or backed up, messages are
// dropped. A stream notices that, and fails.
package link

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/quire/quire/internal/serving"
)

// Config says how to reach the cluster. Its fields are those of cluster.Config.
type Config struct {
	Key               *Key
	Listen, Advertise string
	Join              []string
	Credentials       string
	Logger            *slog.Logger
}

// queueLength is that of the messages on their way in, and of those on their way out.
const queueLength = 1 << 14

// Link is safe for concurrent use.
type Link struct {
	id     string
	key    *Key
	logger *slog.Logger
	hub    *hub // or nil
	dial   func(...nats.Option) (*nats.Conn, error)

	connected   atomic.Bool
	maxPayload  atomic.Int64
	in, out     chan *nats.Msg
	wake        chan struct{} // tells the sender that the subscriptions or the connection have changed
	reconnected chan struct{}
	mailboxes   atomic.Uint64 // how many have been opened

	mu       sync.Mutex
	topics   map[string]Handler
	boxes    map[string]func(Message) // by their subjects
	conns    map[*Conn]bool
	accept   func(*Conn)
	interest map[subscription]bool
	changed  map[subscription]bool // since the sender has last looked

	ctx     context.Context
	stop    context.CancelFunc
	stopped sync.WaitGroup
}

// Message has arrived from another node.
type Message struct {
	Data []byte
	// Undelivered, on a message without data, says that nobody listens to the subject that was sent to.
	Undelivered bool

	link  *Link
	reply string
}

// Reply answers a message.
func (m Message) Reply(data []byte) {
	if m.reply != "" {
		m.link.send(m.reply, "", data)
	}
}

// Handler takes messages one at a time. It must not wait, as it holds up all others.
type Handler func(Message)

// Open starts any hub, and connects. If no hub or NATS can be reached, it goes on trying in the background.
func Open(c Config) (_ *Link, err error) {
	l := &Link{
		id: rand.Text()[:serving.IDLength], key: c.Key, logger: c.Logger,
		in: make(chan *nats.Msg, queueLength), out: make(chan *nats.Msg, queueLength), wake: make(chan struct{}, 1),
		reconnected: make(chan struct{}, 1),
		topics:      map[string]Handler{}, boxes: map[string]func(Message){}, conns: map[*Conn]bool{},
		interest: map[subscription]bool{}, changed: map[subscription]bool{},
	}
	l.ctx, l.stop = context.WithCancel(context.Background())
	first, err := l.connect(&c)
	if err != nil {
		l.stop()
		return nil, err
	}
	l.Listen(Subject(l.mailbox(l.id, "*")), "")
	if first != nil { // What is sent from now on waits for the subscriptions.
		l.maxPayload.Store(first.MaxPayload())
		l.connected.Store(true)
	}
	l.stopped.Go(func() { l.keepSending(first) })
	l.stopped.Go(l.dispatch)
	return l, nil
}

// connect returns the first connection, or nil if there is none yet.
func (l *Link) connect(c *Config) (*nats.Conn, error) {
	hubs, err := parseJoin(c)
	if err != nil {
		return nil, err
	}
	mutual, err := l.key.mutualTLS()
	if err != nil {
		return nil, err
	}
	var conn *nats.Conn
	if len(c.Join) > 0 {
		l.dial, err = l.dialer(c, hubs, mutual)
		if err != nil {
			return nil, err
		}
		options := l.options()
		if c.Listen != "" { // A hub only checks its key this way.
			options = []nats.Option{nats.Timeout(dialTimeout)}
		}
		conn, err = l.dial(options...)
		if refused := refusal(err, len(hubs) > 0); refused != nil {
			return nil, fmt.Errorf("cannot join: %w", refused)
		}
		if err != nil && len(hubs) > 0 {
			l.logger.Warn("cannot reach a hub yet, and keep trying", "error", err)
		} else if err != nil {
			l.logger.Warn("cannot reach NATS yet, and keep trying; a node's hub is joined without a scheme",
				"error", err)
		}
	}
	if c.Listen == "" {
		return conn, nil
	}

	reached := conn != nil
	conn.Close()
	l.hub, err = startHub(c, l.id, hubs, mutual)
	if err != nil {
		return nil, fmt.Errorf("cannot listen for the cluster: %w", err)
	}
	if reached {
		l.hub.awaitRoute(l.logger)
	}
	l.dial = func(options ...nats.Option) (*nats.Conn, error) {
		return nats.Connect("", append(options, nats.InProcessServer(l.hub))...)
	}
	conn, err = l.dial(l.options()...)
	if err != nil {
		l.hub.stop()
	}
	return conn, err
}

// Close sends what is queued, fails all streams, and stops any hub.
func (l *Link) Close() {
	l.stop()
	l.stopped.Wait()
	l.failConns(ErrBroken)
	l.hub.stop()
}

// ID returns the node's id, which is new in each process.
func (l *Link) ID() string { return l.id }

// Address returns that of the node's hub, or "".
func (l *Link) Address() string {
	if l.hub == nil {
		return ""
	}
	return l.hub.address.String()
}

// Connected reports whether the link is up. On a hub it always is.
func (l *Link) Connected() bool { return l.connected.Load() }

// Reconnected is signalled each time that the link is up again.
func (l *Link) Reconnected() <-chan struct{} { return l.reconnected }

func (l *Link) setConnected(connected bool, cause error) {
	if was := l.connected.Swap(connected); was == connected || l.ctx.Err() != nil {
		return
	}
	if connected {
		l.logger.Info("connected to the cluster")
		signal(l.reconnected)
		return
	}
	l.logger.Warn("cut off from the cluster, and serving alone", "error", cause)
	l.failConns(fmt.Errorf("%w: this node is cut off", ErrBroken))
}

// Subject is where messages are sent.
type Subject string

// Subject returns the subject for a name within a topic. It reveals only the topic.
func (l *Link) Subject(topic, name string) Subject {
	return Subject(l.key.namespace + "." + topic + "." + l.key.digest(topic+" "+name))
}

// Handle sets the handler for the subjects of a topic.
func (l *Link) Handle(topic string, handler Handler) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.topics[topic] = handler
}

const mailboxTopic = "node"

// mailbox returns the subject on which a node gets the replies to one question, or the frames of one stream.
func (l *Link) mailbox(node, box string) string {
	return string(l.Subject(mailboxTopic, node)) + "." + box
}

// newBox returns a name that no other node uses.
func (l *Link) newBox() string { return l.id + strconv.FormatUint(l.mailboxes.Add(1), 36) }

// Tell sends a message that wants no reply.
func (l *Link) Tell(subject Subject, data []byte) { l.send(string(subject), "", data) }

// send queues a message, and reports whether it could.
func (l *Link) send(subject, reply string, parts ...[]byte) (queued bool) {
	if !l.Connected() {
		return false
	}
	select {
	case l.out <- &nats.Msg{Subject: subject, Reply: reply, Data: l.key.seal(subject, reply, parts...)}:
		return true
	default:
		return false
	}
}

func (l *Link) dispatch() {
	for {
		select {
		case m := <-l.in:
			l.deliver(m)
		case <-l.ctx.Done():
			return
		}
	}
}

func (l *Link) deliver(in *nats.Msg) {
	m := Message{link: l, reply: in.Reply, Undelivered: len(in.Data) == 0 && in.Header.Get("Status") == "503"}
	if !m.Undelivered {
		var err error
		m.Data, err = l.key.open(in.Subject, in.Reply, in.Data)
		if err != nil { // It is not from a node.
			return
		}
	}
	topic, _, _ := strings.Cut(strings.TrimPrefix(in.Subject, l.key.namespace+"."), ".")
	l.mu.Lock()
	box, handler := l.boxes[in.Subject], l.topics[topic]
	l.mu.Unlock()
	switch {
	case box != nil:
		box(m)
	case m.Undelivered:
	case topic == mailboxTopic:
		l.deliverStray(in.Subject, m)
	case handler != nil:
		handler(m)
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// pause sleeps, unless the link is closed first.
func (l *Link) pause(d time.Duration) {
	select {
	case <-time.After(d):
	case <-l.ctx.Done():
	}
}
