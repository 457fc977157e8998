package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/quire/quire/asm"
)

// version describes this build, and the kernels that it picks on this processor.
func version() string {
	info, _ := debug.ReadBuildInfo()
	return describeBuild(info, slices.Max(asm.Available()))
}

// describeBuild takes the version from the build info: the module's version after go install, or a
// checkout's tag or pseudo-version.
func describeBuild(info *debug.BuildInfo, tier asm.Tier) string {
	name := "(devel)"
	if info != nil && info.Main.Version != "" {
		name = info.Main.Version
	}
	return fmt.Sprintf("quire %s, %s kernels, %s %s/%s", name, tier, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
