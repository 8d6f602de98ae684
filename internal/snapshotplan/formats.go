package snapshotplan

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// Where the controller finds its settings, the keys of the credentials' Secret, and a destination that is a directory.
const (
	SettingsDir    = "/etc/keelson/snapshots"
	SettingsFile   = SettingsDir + "/content"
	CredentialsDir = "/etc/keelson/snapshots-credentials"
	MountedDir     = "/var/lib/keelson-snapshots"
)

// Settings is the configuration's snapshots, as the controller gets it.
type Settings struct {
	Destination       string   `json:"destination"`
	Schedule          string   `json:"schedule,omitzero"`
	Keep              int      `json:"keep,omitzero"`
	Recipients        []string `json:"recipients,omitzero"`
	Endpoint          string   `json:"endpoint,omitzero"`
	Region            string   `json:"region,omitzero"`
	CredentialsSecret string   `json:"credentialsSecret,omitzero"`
}

// OnMasters reports whether the destination is a directory, which every master has.
func (s Settings) OnMasters() bool { return strings.HasPrefix(s.Destination, "/") }

// ReportName is the ConfigMap in kube-system that holds a Record for each writer.
const ReportName = "keelson-snapshots"

// OnDemandKey is the key of the Record of the last snapshot that somebody asked for.
const OnDemandKey = "on-demand"

// ScheduleKey returns the key of the Record that a node's controller keeps of the schedule.
func (s Settings) ScheduleKey(node string) string {
	if s.OnMasters() {
		return "scheduled." + word(node)
	}
	return "scheduled"
}

// Record is how one writer has fared.
type Record struct {
	// Destination is the one that the rest is about.
	Destination string `json:"destination,omitempty"`
	Last        *Saved `json:"last,omitempty"`
	// Failure is cleared by the next success.
	Failure *Failure `json:"failure,omitempty"`
}

// Saved is a snapshot that is stored whole.
type Saved struct {
	Name
	// Location is what to give verify and recover. If OnNode is set, it is a path on that node.
	Location string `json:"location"`
	OnNode   bool   `json:"onNode,omitempty"`
	Size     int64  `json:"size"`
	// Endpoint and Region are the configuration's, for a snapshot that the masters were asked to save to its bucket.
	Endpoint string `json:"endpoint,omitempty"`
	Region   string `json:"region,omitempty"`
}

// Where says in words where the snapshot is.
func (s Saved) Where() string {
	if s.OnNode {
		return s.Location + " on " + s.Node
	}
	return s.Location
}

// Failure is why the last attempt failed, and since when all have.
type Failure struct {
	Since   time.Time `json:"since"`
	Node    string    `json:"node"`
	Message string    `json:"message"`
}

const formatVersion = 1

type envelope[T any] struct {
	Version int `json:"version"`
	Data    T   `json:"data"`
}

// Encode returns a value as it is stored.
func Encode[T Settings | Record](value T) string {
	data, _ := json.Marshal(envelope[T]{formatVersion, value}) // it cannot fail for these types
	return string(data)
}

// Decode ignores unknown fields, and refuses an unknown version.
func Decode[T Settings | Record](text string) (value T, _ error) {
	var stored envelope[T]
	if err := json.Unmarshal([]byte(text), &stored); err != nil {
		return value, err
	}
	if stored.Version != formatVersion {
		return value, fmt.Errorf("it has format version %d, and this build reads version %d", stored.Version, formatVersion)
	}
	return stored.Data, nil
}

// Size writes a number of bytes for people.
func Size(bytes int64) string {
	switch {
	case bytes >= 1<<30:
		return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30))
	case bytes >= 1<<20:
		return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
	}
	return fmt.Sprintf("%d KiB", (bytes+1023)>>10)
}
