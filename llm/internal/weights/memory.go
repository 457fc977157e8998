package weights

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/quire/quire/internal/vmem"
)

// CheckFit refuses weights that the machine or container cannot hold. Reserving
// their memory would succeed, and the system would kill the process as they load.
func CheckFit(bytes int64) error {
	if limit := vmem.Limit(); bytes > limit {
		return fmt.Errorf("the weights take %s, but the machine or container has %s of memory: "+
			"choose a smaller model or quantization", humanize.IBytes(uint64(bytes)), humanize.IBytes(uint64(limit)))
	}
	return nil
}
