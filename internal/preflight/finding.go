package preflight

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// Level says how much a finding matters.
type Level string

// The levels. Only a failure stops start.
const (
	OK      Level = "ok"
	Handled Level = "handled"
	Warning Level = "warning"
	Failure Level = "failure"
)

// Finding is the result of one check.
type Finding struct {
	Check   string `json:"check"`
	Level   Level  `json:"level"`
	Message string `json:"message"`
	// Fix holds commands to run as root, one to a line. Advice that is no command is a # comment.
	Fix string `json:"fix,omitempty"`
}

// Failed reports whether any finding is a failure.
func Failed(findings []Finding) bool { return len(Only(findings, Failure)) > 0 }

// Only returns the findings of these levels.
func Only(findings []Finding, levels ...Level) []Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return !slices.Contains(levels, f.Level) })
}

// Print writes one line for each finding, with its fix beneath it.
func Print(w io.Writer, findings []Finding) error {
	var text strings.Builder
	for _, f := range findings {
		fmt.Fprintf(&text, "%-8s %-14s %s\n", f.Level, f.Check, f.Message)
		for line := range strings.Lines(f.Fix) {
			fmt.Fprintf(&text, "%26s%s\n", "", strings.TrimSuffix(line, "\n"))
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// Err returns an error that holds every failure with its fix, or nil if there is none.
func Err(findings []Finding) error {
	var text strings.Builder
	for _, f := range Only(findings, Failure) {
		fmt.Fprintf(&text, "\n  %s", f.Message)
		if f.Fix != "" {
			fmt.Fprintf(&text, "\n    %s", strings.ReplaceAll(f.Fix, "\n", "\n    "))
		}
	}
	if text.Len() == 0 {
		return nil
	}
	return fmt.Errorf("this host is not ready%s", text.String())
}

// say makes a finding that Judge will name.
func say(level Level, format string, args ...any) Finding {
	return Finding{Level: level, Message: fmt.Sprintf(format, args...)}
}

func (f Finding) fix(lines ...string) Finding {
	f.Fix = strings.Join(lines, "\n")
	return f
}
