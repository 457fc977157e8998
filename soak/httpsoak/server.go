package httpsoak

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/quire/quire/soak/child"
)

const (
	drainTimeout = 2 * time.Second
	// A server is killed at killFactor times its bound, before it takes the machine's memory.
	killFactor = 3
)

// server is a server in a process of its own, and a client for it.
type server struct {
	*child.Server
	client
}

// start starts a server with some more flags, and waits until it serves. Close it when done.
func (s *soak) start(ctx context.Context, flags ...string) (_ *server, err error) {
	c := &server{client: newClient(s.secret, s.timeout)}
	var keys strings.Builder
	for _, tenant := range tenants {
		fmt.Fprintln(&keys, tenant, c.keyOf(tenant))
	}
	fmt.Fprintln(&keys, adminTenant, c.keyOf(adminTenant), "admin")
	keysFile := filepath.Join(s.dir, "keys")
	if err := os.WriteFile(keysFile, []byte(keys.String()), 0o600); err != nil {
		return nil, err
	}
	c.Server, err = child.Start(ctx, s.Executable, killFactor*s.boundBytes, append([]string{
		"--api-keys-file=" + keysFile, "--model=" + s.Model,
		fmt.Sprint("--cache-memory=", s.CacheMemory), fmt.Sprint("--max-context=", s.context),
		fmt.Sprint("--drain-timeout=", drainTimeout),
	}, flags...)...)
	if err != nil {
		return nil, err
	}
	c.address = c.Address
	return c, nil
}

func checkPeak(peakBytes, boundBytes int64) error {
	if peakBytes > boundBytes {
		return fmt.Errorf("resident memory reached %d MiB, but weights + cache + %d MiB are %d MiB",
			peakBytes>>20, overheadBytes>>20, boundBytes>>20)
	}
	return nil
}
