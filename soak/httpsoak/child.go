package httpsoak

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

const drainTimeout = 2 * time.Second

// child is a server in a process of its own.
type child struct {
	client
	process *os.Process
	log     *log

	exited  chan struct{}
	exitErr error // once exited is closed

	peakBytes atomic.Int64
}

// start starts a server with some more flags, and waits until it serves. Close it when done.
func (s *soak) start(ctx context.Context, flags ...string) (*child, error) {
	c := &child{client: newClient(rand.Text(), s.timeout), exited: make(chan struct{})}
	var keys strings.Builder
	for _, tenant := range tenants {
		fmt.Fprintln(&keys, tenant, c.keyOf(tenant))
	}
	fmt.Fprintln(&keys, adminTenant, c.keyOf(adminTenant), "admin")
	keysFile := filepath.Join(s.dir, "keys")
	if err := os.WriteFile(keysFile, []byte(keys.String()), 0o600); err != nil {
		return nil, err
	}

	command := exec.Command(s.Executable, append([]string{
		"serve", "--listen=127.0.0.1:0", "--log-json", "--api-keys-file=" + keysFile, "--model=" + s.Model,
		fmt.Sprint("--cache-memory=", s.CacheMemory), fmt.Sprint("--max-context=", s.context),
		fmt.Sprint("--drain-timeout=", drainTimeout),
	}, flags...)...)
	command.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { // Test the defaults.
		return strings.HasPrefix(variable, "QUIRE_") || strings.HasPrefix(variable, "GOMEMLIMIT=")
	})
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	command.Stderr = writer
	err = command.Start()
	_ = writer.Close() // The child has its own.
	if err != nil {
		return nil, errors.Join(err, reader.Close())
	}
	c.process, c.log = command.Process, readLog(reader)
	go func() {
		c.exitErr = command.Wait()
		close(c.exited)
	}()
	go c.watchMemory(killFactor * s.boundBytes)

	select {
	case c.address = <-c.log.address:
		return c, nil
	case <-c.exited:
	case <-ctx.Done():
	}
	c.close()
	return nil, fmt.Errorf("the server did not start: %w\n%s", errors.Join(c.exitErr, ctx.Err()), c.log.notes())
}

// close kills the server if it still runs, and reads the rest of its log.
func (c *child) close() {
	c.notePeak()
	_ = c.process.Kill() // It fails if the server has exited.
	<-c.exited
	c.log.resume()
	<-c.log.ended
}
