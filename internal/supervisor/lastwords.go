package supervisor

import (
	"bytes"
	"slices"
	"strings"
)

const (
	firstLines = 2
	lastLines  = 10
	lineLimit  = 500
)

// lastWords keeps the end of a program's output, and its beginning, where a usage page would bury the error.
type lastWords struct {
	first, last []string
	partial     []byte
	skipped     bool
}

func (w *lastWords) Write(data []byte) (int, error) {
	for line := range bytes.Lines(data) {
		w.partial = append(w.partial, line[:min(len(line), lineLimit-len(w.partial))]...)
		if line[len(line)-1] == '\n' {
			w.endLine()
		}
	}
	return len(data), nil
}

func (w *lastWords) endLine() {
	line := strings.ToValidUTF8(strings.TrimSpace(string(w.partial)), "")
	w.partial = w.partial[:0]
	switch {
	case line == "":
	case len(w.first) < firstLines:
		w.first = append(w.first, line)
	case len(w.last) < lastLines:
		w.last = append(w.last, line)
	default:
		w.last, w.skipped = append(w.last[1:], line), true
	}
}

func (w *lastWords) lines() []string {
	w.endLine()
	if w.skipped {
		return slices.Concat(w.first, []string{"..."}, w.last)
	}
	return slices.Concat(w.first, w.last)
}
