package bench

import (
	"fmt"
	"os"
	"strings"
)

// peakResident returns the most bytes that the process has had in memory, or 0
// where Linux's /proc does not tell.
func peakResident() int64 {
	status, _ := os.ReadFile("/proc/self/status")
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	_, _ = fmt.Sscan(line, &kibibytes)
	return kibibytes << 10
}

// forgetPeakResident resets the peak that peakResident returns.
func forgetPeakResident() {
	if file, err := os.OpenFile("/proc/self/clear_refs", os.O_WRONLY, 0); err == nil {
		_, _ = file.WriteString("5")
		_ = file.Close()
	}
}
