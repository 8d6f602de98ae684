package dnsrecords

import (
	"slices"
	"strings"
)

const (
	claimVersion = "keelson/v1"
	// maxString is the most that one string of a TXT record holds.
	maxString = 255
)

// ClaimName returns the name of the TXT record that claims a name. It cannot be that name, where a CNAME allows nothing else.
func ClaimName(name string) string { return "_keelson." + name }

// claim says which cluster keeps a name, and which of its records that cluster made. It changes in one transaction
// with them, so it is the only memory that a new leader needs.
type claim struct {
	cluster string
	records Set
}

// Text is the strings of one TXT record.
type Text []string

// String returns the record's data as a zone file has it. The strings are escaped already.
func (t Text) String() string { return `"` + strings.Join(t, `" "`) + `"` }

func (c claim) text() (text Text) {
	words := []string{claimVersion, "cluster=" + c.cluster}
	for _, r := range c.records {
		words = append(words, string(r.Type)+"="+r.Value)
	}
	for part := range slices.Chunk([]byte(strings.Join(words, " ")), maxString) {
		text = append(text, string(part))
	}
	return text
}

// readClaim ignores words that a later build has added, and refuses another version.
func readClaim(texts []Text) (c claim, ok bool) {
	if len(texts) != 1 {
		return c, false
	}
	words := strings.Fields(strings.Join(texts[0], ""))
	for _, word := range words {
		if key, value, _ := strings.Cut(word, "="); key == "cluster" {
			c.cluster = value
		} else if slices.Contains(Types(), Type(key)) {
			c.records = append(c.records, To(value))
		}
	}
	c.records = SetOf(c.records...)
	return c, c.cluster != "" && words[0] == claimVersion
}
