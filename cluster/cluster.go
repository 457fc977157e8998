// Package cluster joins servers into one, with one cache. Any node takes any request and sends it where its first
// token comes soonest, blocks move between nodes, and a stream survives the death of the node that computes it.
//
// It runs on NATS, embedded or the operator's own. A program that does not import it links none of NATS.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/quire/quire/cluster/internal/link"
	"github.com/quire/quire/internal/logqueue"
	"github.com/quire/quire/internal/serving"
	"github.com/quire/quire/llm/server"
)

// Config describes a node. It needs a Key, and Listen or Join or both.
type Config struct {
	// Key is the cluster's secret: see ReadKey. Whoever has it can do all that a node can.
	Key []byte
	// Listen makes the node a hub, which others join at this host and port. Other hubs reach it on the port
	// 1,000 higher. Port 0 chooses a free one.
	Listen string
	// Advertise is the address under which other nodes reach the hub, if that is not Listen.
	Advertise string
	// Join has the addresses of hubs, of which one is enough. Or it has the URLs of the operator's NATS, which
	// begin with nats:// or tls:// and may hold a user and password, or a token.
	Join []string
	// Credentials is the path of a NATS credentials file, for the operator's NATS.
	Credentials string
	// Name names the node to people. The default is the host's name and some random letters.
	Name string
	// Loaded, if set, is called when the node has loaded the tokenizer of another node's model, which it keeps.
	// A program that limits its heap can then raise the limit.
	Loaded func()
	// Logger hears of connections, failovers and handovers. With nil nothing is logged.
	Logger *slog.Logger
}

// Node is a member of a cluster. Its methods are safe for concurrent use.
type Node struct {
	name   string
	link   *link.Link
	logger *slog.Logger
	loaded func() // or nil

	// These are set by Attach.
	server serving.Server
	models []*model

	catalog  catalog
	clears   clears
	pulls    pulls
	counters counters
	arriving *semaphore.Weighted // bytes of other nodes' calls that are being received
	status   statusCache
	ordering sync.Map                      // by tenant, a channel with a value for each order under way
	missing  *lru.Cache[string, time.Time] // when each keeper was first found to be gone

	draining   context.Context // ends when the node begins to leave
	drain      context.CancelFunc
	leaving    sync.Once
	movingPins atomic.Bool // so what it places must go to another node
	attached   atomic.Bool
	close      func()

	ctx     context.Context // ends when the node has left
	stop    context.CancelFunc
	working sync.WaitGroup
	handing sync.WaitGroup
}

var nodeName = regexp.MustCompile(`^[!-~]([ -~]{0,62}[!-~])?$`) // It goes into a header.

// Start starts any hub and connects to the cluster. If that cannot be reached, the node goes on trying, and
// meanwhile serves alone. It takes no requests until Attach. Close it when done.
func Start(config Config) (*Node, error) {
	if config.Name != "" && !nodeName.MatchString(config.Name) {
		return nil, fmt.Errorf("the node's name %.80q must be 1 to 64 printable ASCII characters", config.Name)
	} else if config.Advertise != "" && config.Listen == "" {
		return nil, errors.New("only a hub advertises an address")
	}
	key, err := deriveKey(config.Key)
	if err != nil {
		return nil, err
	}
	n := &Node{logger: slog.New(logqueue.Wrap(config.Logger)), arriving: semaphore.NewWeighted(maxArrivingBytes)}
	n.link, err = link.Open(link.Config{
		Key: key, Listen: config.Listen, Advertise: config.Advertise, Join: config.Join,
		Credentials: config.Credentials, Logger: n.logger,
	})
	if err != nil {
		return nil, err
	}
	n.name = cmp.Or(config.Name, defaultName(n.link.ID()))
	n.loaded = config.Loaded
	n.catalog.init()
	n.pulls.init()
	n.clears.init()
	n.missing, _ = lru.New[string, time.Time](maxMissing) // The size is valid.
	n.ctx, n.stop = context.WithCancel(context.Background())
	n.draining, n.drain = context.WithCancel(n.ctx)
	n.close = sync.OnceFunc(n.leave)
	return n, nil
}

func defaultName(id string) string {
	host, _ := os.Hostname()
	if name := host + "-" + id[:4]; host != "" && nodeName.MatchString(name) {
		return name
	}
	return id
}

// Name returns the node's name.
func (n *Node) Name() string { return n.name }

// Address returns the host and port of the node's hub, or "" if it has none.
func (n *Node) Address() string { return n.link.Address() }

// Attach makes a server this node's, before it has its first request. Server.Serve then hands the node's streams
// and prefixes over as it drains.
func (n *Node) Attach(ctx context.Context, s *server.Server) error {
	if was := n.attached.Swap(true); was {
		return errors.New("the node has a server already")
	}
	err := s.Attach(func(host serving.Server) (serving.Cluster, error) {
		var models []*model
		for _, hosted := range host.Models() {
			m, err := n.newModel(ctx, hosted)
			if err != nil {
				return nil, fmt.Errorf("%s cannot join the cluster: %w", hosted.Card.Name, err)
			}
			models = append(models, m)
		}
		n.server, n.models = host, models
		return member{n}, nil
	})
	if err != nil {
		return err
	}
	n.clears.load(n.models[0].Engine.Config().CacheDir, n.logger)
	n.listen()
	n.link.Tell(n.link.Subject(orderTopic, ""), encode(order{Cards: n.ownCards()}))
	n.catchUp(ctx)
	n.working.Go(n.keepLooking)
	return nil
}

// The topics of subjects.
const (
	bidTopic     = "bid"
	catalogTopic = "catalog"
	orderTopic   = "all"
	heirTopic    = "heir"
)

// oneOfMany is the queue group of every subject that asks for a single reply.
const oneOfMany = "any"

func (n *Node) listen() {
	n.link.Accept(n.serve)
	n.link.Handle(bidTopic, n.answerTender)
	n.link.Handle(catalogTopic, n.answerPoll)
	n.link.Handle(orderTopic, n.takeOrder)
	n.link.Handle(heirTopic, func(m link.Message) { m.Reply([]byte(n.link.ID())) })
	n.link.Listen(n.link.Subject(orderTopic, ""), "")
	for _, m := range n.models {
		m.setListed(n.link.Listen)
	}
}

// Close hands over what the node still has, for up to twenty seconds, and leaves the cluster. Call it after the
// server's requests have ended, and before its models are closed.
func (n *Node) Close() { n.close() }

// member is the node as its server uses it. The rest of its methods are with what they are about.
type member struct{ *Node }

func (m member) ID() string { return m.link.ID() }
