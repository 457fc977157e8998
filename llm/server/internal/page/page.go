// Package page is the server's live view of the cache: the static files, and the
// snapshot that they poll.
package page

import (
	"embed"
	"io/fs"
)

//go:embed static
var embedded embed.FS

// Files has the page, with index.html at the root. It names the others as
// static/NAME, relative to itself, and has no inline script or style.
var Files fs.FS = func() fs.FS {
	files, _ := fs.Sub(embedded, "static") // Only a malformed name fails.
	return files
}()
