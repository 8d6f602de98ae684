// Package snapshotplan decides what snapshots are called, when one is due and which may go. It does no I/O.
package snapshotplan

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Kind says why a snapshot was taken.
type Kind string

// The kinds. Retention deletes only the first.
const (
	Scheduled Kind = "scheduled"
	Manual    Kind = "manual"
	Upgrade   Kind = "upgrade"
)

// Name is all that can be told of a snapshot without its key.
type Name struct {
	Cluster string `json:"cluster"`
	// ID tells clusters of one name apart, and a recovered cluster from the one that it was.
	ID   string    `json:"clusterID"`
	Time time.Time `json:"time"`
	Kind Kind      `json:"kind"`
	Node string    `json:"node"`
	// Plain is set for an archive that is not encrypted, which never leaves its node.
	Plain bool `json:"plain,omitempty"`
}

// EncryptedSuffix ends the name of every encrypted snapshot.
const EncryptedSuffix = ".age"

const timeLayout = "20060102T150405.000Z"

var (
	namePattern = regexp.MustCompile(`^([A-Za-z0-9.-]+)_([0-9a-f]{8})_([0-9T.]+Z)_(scheduled|manual|upgrade)_([A-Za-z0-9.-]+)\.tar\.gz(\.age)?$`)
	unfit       = regexp.MustCompile(`[^A-Za-z0-9.-]`)
)

// word makes text fit into a file's name.
func word(text string) string {
	text = unfit.ReplaceAllString(text, "-")
	return text[:min(len(text), 80)]
}

func (n Name) String() string {
	name := fmt.Sprintf("%s_%s_%s_%s_%s.tar.gz", word(n.Cluster), n.ID, n.Time.UTC().Format(timeLayout), n.Kind, word(n.Node))
	if n.Plain {
		return name
	}
	return name + EncryptedSuffix
}

// ParseName is the reverse of String. It takes nothing else.
func ParseName(file string) (Name, bool) {
	match := namePattern.FindStringSubmatch(file)
	if match == nil {
		return Name{}, false
	}
	at, err := time.Parse(timeLayout, match[3])
	name := Name{Cluster: match[1], ID: match[2], Time: at, Kind: Kind(match[4]), Node: match[5], Plain: match[6] == ""}
	return name, err == nil && name.String() == file
}

// Series is the snapshots that one schedule, or one node's upgrades, have made.
type Series struct {
	Cluster, ID string
	Kind        Kind
	// Node is empty where the masters take turns. In a directory each has its own series, since they may share a disk.
	Node string
}

// Has reports whether the snapshot belongs to the series.
func (s Series) Has(n Name) bool {
	return word(n.Cluster) == word(s.Cluster) && n.ID == s.ID && n.Kind == s.Kind && (s.Node == "" || word(n.Node) == word(s.Node))
}

// Until returns the members among names, newest first. It leaves out those dated after the moment:
// a clock that was once wrong must neither stop the schedule nor displace the snapshots that follow.
func (s Series) Until(moment time.Time, names []Name) []Name {
	members := slices.DeleteFunc(slices.Clone(names), func(n Name) bool { return !s.Has(n) || n.Time.After(moment) })
	slices.SortFunc(members, func(a, b Name) int { return Compare(b, a) })
	return members
}

// Surplus returns what may be deleted now that newest is stored. That is nothing unless names shows it.
func (s Series) Surplus(names []Name, newest Name, keep int) []Name {
	members := s.Until(newest.Time, names)
	isNewest := func(n Name) bool { return n.String() == newest.String() }
	if keep < 1 || !slices.ContainsFunc(members, isNewest) {
		return nil
	}
	older := slices.DeleteFunc(members, isNewest)
	return older[min(len(older), keep-1):]
}

// Compare orders snapshots from the oldest to the newest.
func Compare(a, b Name) int {
	if order := a.Time.Compare(b.Time); order != 0 {
		return order
	}
	return strings.Compare(a.String(), b.String())
}
