package selfhost

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/recovery"
)

const (
	// recoveryDir is for root alone: it holds the cluster's keys while a recovery lasts.
	recoveryDir = layout.Lib + "/recovery"
	journalFile = nodestate.File[journal](recoveryDir + "/journal.json")
	// stagePrefix begins the name of a directory beside etcd's data, which may be on a disk of its own.
	stagePrefix = ".recovery-"
)

// journal is the one thing that a recovery cannot ask the machine: whether the data there is the old or the restored.
// It is written before the first change.
type journal struct {
	ID string `json:"id"`
	// Request is what was asked for, and Checksum that of the snapshot's database.
	Request  request `json:"request"`
	Checksum string  `json:"checksum,omitempty"`
	// LastIndex is the end of the log that was salvaged.
	LastIndex uint64         `json:"lastIndex,omitempty"`
	Node      nodestate.Node `json:"node"`
	Config    string         `json:"config"`
	Plan      recovery.Plan  `json:"plan"`
	Report    Recovered      `json:"report"`
	// Placed says that the restored data has become the member's, and Done that the cluster was verified.
	Placed bool `json:"placed,omitempty"`
	Done   bool `json:"done,omitempty"`
}

// request tells a command that is run again from another.
type request struct {
	// Snapshot is empty for the member's own data.
	Snapshot  string `json:"snapshot,omitempty"`
	Overwrite bool   `json:"overwrite,omitempty"`
	NoFence   bool   `json:"noFence,omitempty"`
}

func (j journal) material() string { return filepath.Join(recoveryDir, j.ID) }
func (j journal) stage() string    { return filepath.Join(layout.EtcdData, stagePrefix+j.ID) }
func (j journal) dataDir() string  { return filepath.Join(j.stage(), "data") }
func (j journal) member() string   { return filepath.Join(j.dataDir(), "member") }

// dataAside and filesAside are each on the file system of what they hold.
func (j journal) dataAside() string  { return filepath.Join(layout.EtcdData, layout.AsidePrefix+j.ID) }
func (j journal) filesAside() string { return filepath.Join(layout.Lib, layout.AsidePrefix+j.ID) }

// isPlaced also knows of a run that ended between the move and its record.
func (j journal) isPlaced() bool { return j.Placed || exists(j.dataDir()) && !exists(j.member()) }

// canResume reports whether what the recovery prepared is still there.
func (j journal) canResume() bool {
	return j.ID != "" && !j.Done && exists(j.material()) && (j.isPlaced() || exists(j.member()))
}

// chosen returns the file that this recovery took from a destination, if a request is to take the same, or else "".
// The recovered cluster may have saved there since. To restore anew after a finished recovery is another matter:
// that file may by then be long out of date.
func (j journal) chosen(asked request, again bool) string {
	if asked.Snapshot == "" || asked.Snapshot != j.Request.Snapshot || asked.Snapshot == j.Report.Source || j.Done && (again || asked != j.Request) {
		return ""
	}
	return j.Report.Source
}

// sweep removes what every recovery but the journal's has prepared, and all of it once that is done.
func sweep() error {
	var kept []string
	switch j, err := journalFile.Read(); {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil // any of it may be needed
	case err == nil && !j.Done:
		kept = []string{j.material(), j.stage()}
	}
	stages, _ := filepath.Glob(filepath.Join(layout.EtcdData, stagePrefix+"*"))
	materials, _ := filepath.Glob(filepath.Join(recoveryDir, "[0-9]*"))
	for _, dir := range slices.Concat(stages, materials) {
		if !slices.Contains(kept, dir) {
			if err := durable.Remove(dir); err != nil {
				return err
			}
		}
	}
	return nil
}
