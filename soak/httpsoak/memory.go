package httpsoak

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// A server is killed at killFactor times its bound, before it takes the machine's memory.
const killFactor = 3

// watchMemory follows the server's peak until it exits, and kills it beyond a limit.
func (c *child) watchMemory(limitBytes int64) {
	ticker := time.NewTicker(10 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-c.exited:
			return
		case <-ticker.C:
		}
		c.notePeak()
		if c.peakBytes.Load() > limitBytes {
			_ = c.process.Kill() // It fails if the server has exited.
		}
	}
}

// notePeak reads the server's peak resident memory, which only Linux tells, and only while it runs.
func (c *child) notePeak() {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.process.Pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	if _, err := fmt.Sscan(rest, &kibibytes); err == nil {
		c.peakBytes.Store(max(c.peakBytes.Load(), kibibytes<<10))
	}
}

func checkPeak(peakBytes, boundBytes int64) error {
	if peakBytes > boundBytes {
		return fmt.Errorf("resident memory reached %d MiB, but weights + cache + %d MiB are %d MiB",
			peakBytes>>20, overheadBytes>>20, boundBytes>>20)
	}
	return nil
}
