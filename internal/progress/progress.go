// Package progress shows a command's steps: live with elapsed time on a terminal, and as plain lines elsewhere.
package progress

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

// plainPace is the least time between two lines of detail in a log.
const plainPace = time.Second

// Display shows one step at a time. It is safe for concurrent use.
type Display struct {
	out io.Writer
	// width is nil unless out is a terminal.
	width func() int

	mutex           sync.Mutex
	title, detail   string
	shownDetail     string
	began, shownAt  time.Time
	stopRefresh     chan struct{}
	refresherExited sync.WaitGroup
}

// New returns a display that writes to out.
func New(out io.Writer) *Display {
	d := &Display{out: out}
	if file, isFile := out.(*os.File); isFile && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		d.width = func() int {
			if columns, _, err := term.GetSize(int(file.Fd())); err == nil && columns > 1 {
				return columns
			}
			return 80
		}
	}
	return d
}

// Begin starts a step, which End must finish.
func (d *Display) Begin(number, of int, title string) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.title, d.detail, d.shownDetail = fmt.Sprintf("[%d/%d] %s", number, of, title), "", ""
	d.began, d.shownAt, d.stopRefresh = time.Now(), time.Now(), make(chan struct{})
	if d.width == nil {
		d.printf("%s\n", d.title)
	}
	stop := d.stopRefresh
	d.refresherExited.Go(func() {
		for {
			d.refresh()
			select {
			case <-stop:
				return
			case <-time.After(100 * time.Millisecond):
			}
		}
	})
}

// Detail says what the step is doing or waiting for now.
func (d *Display) Detail(text string) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.detail = text
}

// Note prints a line that stays.
func (d *Display) Note(text string) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.printf("      %s\n", text)
}

// End finishes the step.
func (d *Display) End(err error) {
	close(d.stopRefresh)
	d.refresherExited.Wait()
	d.mutex.Lock()
	defer d.mutex.Unlock()
	outcome := "done"
	if err != nil {
		outcome = "failed"
	}
	d.printf("%s: %s (%.1fs)\n", d.title, outcome, time.Since(d.began).Seconds())
}

func (d *Display) refresh() {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.width != nil {
		// A line that wrapped could not be drawn over.
		line := []rune(fmt.Sprintf("%s (%.1fs) %s", d.title, time.Since(d.began).Seconds(), d.detail))
		d.printf("%s", string(line[:min(len(line), d.width()-1)]))
	} else if d.detail != d.shownDetail && d.detail != "" && time.Since(d.shownAt) >= plainPace {
		d.printf("      %s\n", d.detail)
		d.shownDetail, d.shownAt = d.detail, time.Now()
	}
}

func (d *Display) printf(format string, args ...any) {
	if d.width != nil {
		format = "\r\x1b[K" + format
	}
	_, _ = fmt.Fprintf(d.out, format, args...)
}
