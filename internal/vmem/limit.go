package vmem

import "github.com/KimMachineGun/automemlimit/memlimit"

// Limit returns the machine's memory in bytes, or the container's if that is less.
func Limit() int64 {
	limit := uint64(1 << 62)
	for _, source := range []memlimit.Provider{memlimit.FromSystem, memlimit.FromCgroup} {
		if bytes, err := source(); err == nil && bytes > 0 {
			limit = min(limit, bytes)
		}
	}
	return int64(limit)
}
