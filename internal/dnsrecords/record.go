// Package dnsrecords decides which DNS records the API's name should have, and which of them are this cluster's to change.
package dnsrecords

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Type is a record's type.
type Type string

// The types that lead a client to the API.
const (
	A     Type = "A"
	AAAA  Type = "AAAA"
	CNAME Type = "CNAME"
)

// Types returns the types that a Record can have.
func Types() []Type { return []Type{A, AAAA, CNAME} }

// Record is an address or an alias. Names are in lower case, and have no final dot.
type Record struct {
	Type  Type   `json:"type"`
	Value string `json:"value"`
}

// To returns the record that leads to an address or a name.
func To(target string) Record {
	address, err := netip.ParseAddr(target)
	switch {
	case err != nil:
		return Record{CNAME, Canonical(target)}
	case address.Is4():
		return Record{A, address.String()}
	}
	return Record{AAAA, address.String()}
}

// Canonical returns a name as this package compares it.
func Canonical(name string) string { return strings.TrimSuffix(strings.ToLower(name), ".") }

// Within reports whether a name is a zone's own, or lies below it.
func Within(name, zone string) bool { return strings.HasSuffix("."+name, "."+zone) }

func (r Record) String() string { return string(r.Type) + " " + r.Value }

// Data returns the value as a zone file has it.
func (r Record) Data() string {
	if r.Type == CNAME {
		return r.Value + "."
	}
	return r.Value
}

// Set is records in order, each once.
type Set []Record

// SetOf sorts records, and drops repetitions.
func SetOf(records ...Record) Set {
	return slices.Compact(slices.SortedFunc(slices.Values(records), func(a, b Record) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Value, b.Value))
	}))
}

// Of returns the records of one type.
func (s Set) Of(t Type) Set { return s.where(func(r Record) bool { return r.Type == t }) }

// Without returns the records that other lacks.
func (s Set) Without(other Set) Set {
	return s.where(func(r Record) bool { return !slices.Contains(other, r) })
}

func (s Set) where(keep func(Record) bool) (kept Set) {
	for _, r := range s {
		if keep(r) {
			kept = append(kept, r)
		}
	}
	return kept
}

func (s Set) String() string {
	texts := make([]string, len(s))
	for i, r := range s {
		texts[i] = r.String()
	}
	return cmp.Or(strings.Join(texts, ", "), "no records")
}

// Lines returns the records as lines of a zone file.
func (s Set) Lines(name string, ttl int) []string {
	lines := make([]string, len(s))
	for i, r := range s {
		lines[i] = fmt.Sprintf("%s. %d IN %s %s", name, ttl, r.Type, r.Data())
	}
	return lines
}
