package vmem

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

func reserve(size int) ([]byte, error) {
	base, err := windows.VirtualAlloc(0, uintptr(size), windows.MEM_RESERVE, windows.PAGE_READWRITE)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(unsafe.Add(nil, base)), size), nil
}

func commit(memory []byte) error {
	_, err := windows.VirtualAlloc(address(memory), uintptr(len(memory)), windows.MEM_COMMIT, windows.PAGE_READWRITE)
	return err
}

func discard(memory []byte) error {
	return windows.VirtualFree(address(memory), uintptr(len(memory)), windows.MEM_DECOMMIT)
}

func release(mapping []byte) error {
	return windows.VirtualFree(address(mapping), 0, windows.MEM_RELEASE)
}

func adviseHuge([]byte, bool) {}

func address(memory []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(memory))) }
