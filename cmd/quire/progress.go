package main

import (
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// progress draws a bar on a terminal. Without a terminal, a download prints a line at intervals.
type progress struct {
	*console
	terminal     bool
	task         string
	bar          *progressbar.ProgressBar
	written      time.Time
	loadingSince time.Time
}

func newProgress(c *console) *progress { return &progress{console: c, terminal: isTerminal(c.errOut)} }

func (p *progress) download(file string, done, total int64) {
	if p.terminal {
		p.draw(file, done, total)
	} else if file != p.task || time.Since(p.written) > 5*time.Second {
		p.note("downloading %s: %s of %s", file, humanize.Bytes(uint64(done)), humanize.Bytes(uint64(total)))
		p.task = file
		p.written = time.Now()
	}
}

// load shows the progress of loading a model. It stays silent for the first second, in which most models finish.
func (p *progress) load(done, total int64) {
	if p.loadingSince.IsZero() {
		p.loadingSince = time.Now()
	}
	if p.terminal && time.Since(p.loadingSince) > time.Second {
		p.draw("loading", done, total)
	}
}

func (p *progress) draw(task string, done, total int64) {
	if p.bar == nil || task != p.task || total != p.bar.GetMax64() { // Two models have tasks of the same name.
		p.end()
		// A bar that starts late would take the earlier bytes as instant, and show a wrong speed.
		timed := done <= total/100
		p.task = task
		p.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(p.errOut),
			progressbar.OptionSetDescription(task+", "+humanize.Bytes(uint64(total))),
			progressbar.OptionShowBytes(timed), progressbar.OptionSetPredictTime(timed),
			progressbar.OptionSetElapsedTime(timed),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	}
	_ = p.bar.Set64(done) // A bar that cannot be drawn is no reason to stop.
}

func (p *progress) end() {
	if p.bar != nil {
		_ = p.bar.Clear()
		p.bar = nil
	}
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
