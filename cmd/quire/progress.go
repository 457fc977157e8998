package main

import (
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// downloadProgress draws a bar on a terminal, and elsewhere writes a line now and then.
type downloadProgress struct {
	*console
	file    string
	bar     *progressbar.ProgressBar
	written time.Time
}

func (p *downloadProgress) show(file string, done, total int64) {
	if file != p.file {
		p.end()
		p.file, p.written = file, time.Time{}
		if isTerminal(p.errOut) {
			p.bar = progressbar.NewOptions64(total,
				progressbar.OptionSetWriter(p.errOut), progressbar.OptionSetDescription(file),
				progressbar.OptionShowBytes(true), progressbar.OptionShowCount(),
				progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
		}
	}
	if p.bar != nil {
		_ = p.bar.Set64(done) // A bar that cannot be drawn is no reason to stop.
	} else if time.Since(p.written) > 5*time.Second {
		p.note("downloading %s: %s of %s", file, humanize.Bytes(uint64(done)), humanize.Bytes(uint64(total)))
		p.written = time.Now()
	}
}

func (p *downloadProgress) end() {
	if p.bar != nil {
		_ = p.bar.Clear()
		p.bar = nil
	}
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
