package cluster

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/quire/quire/internal/serving"
)

// A node that was cut off, frozen or down must not bring back what was cleared meanwhile. So the answers to
// polls repeat the recent orders to clear, and a node carries out those that are new to it. It notes them in
// its cache folder, or each restart would empty that again.

const (
	clearLifetime = 24 * time.Hour
	maxClears     = 256  // callers whose last order is repeated
	maxSeenClears = 8192 // orders that are known not to be new
	clearsFile    = "cluster-clears.json"
)

type clearOrder struct {
	ID  string
	By  serving.Caller
	Age time.Duration // The nodes' clocks need not agree.
}

// knownClear is an order by this node's clock.
type knownClear struct {
	ID     string    `json:"id"`
	Tenant string    `json:"tenant"`
	Admin  bool      `json:"admin"`
	Given  time.Time `json:"given"`
}

func (k knownClear) by() serving.Caller { return serving.Caller{Tenant: k.Tenant, Admin: k.Admin} }

type clears struct {
	mu       sync.Mutex
	seen     *simplelru.LRU[string, struct{}]
	latest   *simplelru.LRU[serving.Caller, knownClear]
	underWay map[string]bool // by id
	ended    *sync.Cond

	saving sync.Mutex
	path   string // or ""
	logger *slog.Logger
}

func (c *clears) init() {
	// The sizes are valid.
	c.seen, _ = simplelru.NewLRU[string, struct{}](maxSeenClears, nil)
	c.latest, _ = simplelru.NewLRU[serving.Caller, knownClear](maxClears, nil)
	c.underWay, c.ended = map[string]bool{}, sync.NewCond(&c.mu)
}

// issue returns a new order, which this node has carried out already.
func (c *clears) issue(by serving.Caller) clearOrder {
	o := clearOrder{ID: rand.Text(), By: by}
	c.begin(o)
	c.end(o, nil)
	return o
}

// obey reports whether an order is new. If so, it carries that out in the background, and then calls done.
func (n *Node) obey(o clearOrder, done func(error)) (isNew bool) {
	if isNew := n.clears.begin(o); !isNew {
		return false
	}
	given := time.Now().Add(-o.Age)
	go func() {
		err := n.server.Clear(n.ctx, o.By, given)
		n.clears.end(o, err)
		done(err)
	}()
	return true
}

func (c *clears) begin(o clearOrder) (isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, seen := c.seen.Get(o.ID); seen {
		return false
	}
	c.underWay[o.ID] = true
	c.remember(knownClear{o.ID, o.By.Tenant, o.By.Admin, time.Now().Add(-o.Age)})
	return true
}

// remember enters an order. The caller holds the lock.
func (c *clears) remember(k knownClear) {
	c.seen.Add(k.ID, struct{}{})
	if last, known := c.latest.Peek(k.by()); !known || k.Given.After(last.Given) {
		c.latest.Add(k.by(), k)
	}
}

func (c *clears) end(o clearOrder, failure error) {
	c.mu.Lock()
	delete(c.underWay, o.ID)
	c.ended.Broadcast()
	c.mu.Unlock()
	if failure == nil {
		c.save()
	}
}

// await waits until no order is under way.
func (c *clears) await() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.underWay) > 0 {
		c.ended.Wait()
	}
}

// known returns each caller's last order, if that is recent. With onlyDone it leaves out those that are under way.
func (c *clears) known(onlyDone bool) []knownClear {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(c.latest.Values(), func(k knownClear) bool {
		return time.Since(k.Given) > clearLifetime || onlyDone && c.underWay[k.ID]
	})
}

func (c *clears) recent() (orders []clearOrder) {
	for _, k := range c.known(false) {
		orders = append(orders, clearOrder{k.ID, k.by(), max(time.Since(k.Given), 0)})
	}
	return orders
}

// done returns the ids of the recent orders that have been carried out.
func (c *clears) done() (ids []string) {
	for _, k := range c.known(true) {
		ids = append(ids, k.ID)
	}
	return ids
}

// allAmong reports whether another node, which has carried out some orders, has missed none that this one knows.
func (c *clears) allAmong(ids []string) bool {
	return !slices.ContainsFunc(c.known(false), func(k knownClear) bool { return !slices.Contains(ids, k.ID) })
}

// last returns when a tenant's cache was last cleared, or the zero time.
func (c *clears) last(tenant string) (given time.Time) {
	for _, k := range c.known(false) {
		if (k.Admin || k.Tenant == tenant) && k.Given.After(given) {
			given = k.Given
		}
	}
	return given
}

// load reads the orders that were carried out on a cache folder, if there is one. Without them it is cleared again.
func (c *clears) load(folder string, logger *slog.Logger) {
	if folder == "" {
		return
	}
	c.path, c.logger = filepath.Join(folder, clearsFile), logger
	var saved []knownClear
	text, err := os.ReadFile(c.path)
	if err == nil {
		err = json.Unmarshal(text, &saved)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		logger.Warn("cannot read which orders to clear were carried out", "file", c.path, "error", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, k := range saved {
		c.remember(k)
	}
}

func (c *clears) save() {
	if c.path == "" {
		return
	}
	c.saving.Lock()
	defer c.saving.Unlock()
	text, err := json.Marshal(c.known(true))
	if err == nil {
		err = os.WriteFile(c.path, text, 0o600)
	}
	if err != nil {
		c.logger.Warn("cannot note that the cache folder was cleared", "error", err)
	}
}
