package guard

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

func forbid(pages []byte) error {
	return windows.VirtualProtect(uintptr(unsafe.Pointer(&pages[0])), uintptr(len(pages)), windows.PAGE_NOACCESS, new(uint32))
}
