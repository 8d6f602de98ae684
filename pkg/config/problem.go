package config

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
)

// Problem is one thing that is wrong with a configuration, or doubtful about it.
type Problem struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	// Flag is set, in place of File and Line, when the value came from the command line.
	Flag    string `json:"flag,omitempty"`
	Field   string `json:"field,omitempty"`
	Value   string `json:"value,omitempty"`
	Message string `json:"message"`
}

func (p Problem) String() string {
	var parts []string
	switch {
	case p.Flag != "":
		parts = append(parts, p.Flag)
	case p.Line > 0:
		parts = append(parts, p.File+":"+strconv.Itoa(p.Line))
	case p.File != "":
		parts = append(parts, p.File)
	}
	if p.Field != "" && p.Flag == "" {
		parts = append(parts, p.Field)
	}
	if p.Value != "" {
		parts = append(parts, strconv.Quote(p.Value))
	}
	return strings.Join(append(parts, p.Message), ": ")
}

// Problems is the error for an invalid configuration: everything that is wrong, one to a line.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// origin remembers where each value came from. Fields are written as in messages: nodes[0].name.
type origin struct {
	file  string
	dir   string
	lines map[string]int
	flags map[string]string
}

// ProblemAt returns a problem that points at the line or flag which set a field, or else the nearest one around it.
func (c *Cluster) ProblemAt(field, value, format string, args ...any) Problem {
	p := Problem{Field: field, Value: shorten(value), Message: fmt.Sprintf(format, args...)}
	for at := field; at != ""; at = parent(at) {
		if p.Flag = c.origin.flags[at]; p.Flag != "" {
			return p
		}
		if p.Line = c.origin.lines[at]; p.Line > 0 {
			break
		}
	}
	p.File = c.origin.file
	return p
}

// Path resolves a local path in the configuration, which is relative to the file's directory.
func (c *Cluster) Path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(c.origin.dir, name)
}

// given reports whether the file or a flag set a field.
func (c *Cluster) given(field string) bool {
	return c.origin.lines[field] > 0 || c.origin.flags[field] != ""
}

func parent(field string) string { return field[:max(strings.LastIndexAny(field, ".["), 0)] }

func child(field, key string) string {
	if field == "" {
		return key
	}
	return field + "." + key
}

func item(field string, i int) string { return field + "[" + strconv.Itoa(i) + "]" }

// shorten keeps a message readable, and a key that was pasted in the wrong place out of it.
func shorten(value string) string {
	const most = 120
	if holdsPrivateKey(value) {
		return "(a private key)"
	}
	if len(value) > most {
		return strings.ToValidUTF8(value[:most], "") + "…"
	}
	return value
}

func holdsPrivateKey(text string) bool {
	return strings.Contains(text, "PRIVATE KEY-----") || strings.Contains(text, "AGE-SECRET-KEY-")
}
