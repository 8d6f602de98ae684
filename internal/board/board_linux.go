// Package board keeps the files through which the contenders for one baton, and the checkpointer, see each other.
//
// A component's directory under /run/keelson holds:
//
//	baton        flocked by the holder, and inherited by its program
//	ID.json      what a contender says about itself
//	ID.lock      byte 0 is locked by the process that owns the ID, and byte 1 once its ID.json is current
//	grant        the checkpointer's grant
//	aside        present while bootstrap eject gives the component to a plain static pod
//	notes/note   the checkpointer's note, in a directory so that writing it wakes nobody
//
// Nothing here is synced: a power cut is meant to erase it.
package board

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/flock"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
)

// formatVersion changes only when an old checkpoint's baton would misread a file. Unknown fields are ignored.
const formatVersion = 1

const (
	batonFile   = "baton"
	grantFile   = "grant"
	noteFile    = "notes/note"
	stateSuffix = ".json"
	lockSuffix  = ".lock"
)

// Board is one component's board on one node.
type Board struct {
	name   component.Name
	dir    string
	ledger nodestate.File[baton.Ledger]
}

// Of returns a component's board. It touches no file.
func Of(root layout.Root, name component.Name) Board {
	return Board{
		name:   name,
		dir:    root.Path(layout.Run, string(name)),
		ledger: nodestate.File[baton.Ledger](root.Path(layout.State, "verdicts", string(name)+".json")),
	}
}

// Now returns the time since boot, which is the same in every container.
func Now() baton.Instant {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // it cannot fail for this clock
	return baton.Instant(now.Nano())
}

// View reads the board and the ledger. A file that cannot be read counts as absent.
func (b Board) View() baton.View {
	view := baton.View{SelfGranting: b.name == component.Checkpointer}
	ledger, err := b.ledger.Read()
	view.Ledger, view.LedgerLost = ledger, err != nil
	if grant, err := read[baton.Grant](filepath.Join(b.dir, grantFile)); err == nil {
		view.Grant = &grant
	}
	entries, _ := os.ReadDir(b.dir)
	for _, entry := range entries {
		if id, isState := strings.CutSuffix(entry.Name(), stateSuffix); isState {
			if contender, err := b.contender(id); err == nil {
				view.Contenders = append(view.Contenders, contender)
			}
		}
	}
	view.Now = Now()
	return view
}

func (b Board) contender(id string) (baton.Contender, error) {
	// The lock is read first. The other way round, a holder that stopped cleanly in between would seem killed.
	alive := lockedElsewhere(filepath.Join(b.dir, id+lockSuffix), aliveByte)
	contender, err := read[baton.Contender](filepath.Join(b.dir, id+stateSuffix))
	// Only now can it be told that one that started in between, and holds already, was not killed.
	if !alive && err == nil && lockedElsewhere(filepath.Join(b.dir, id+lockSuffix), aliveByte) {
		return b.contender(id)
	}
	contender.Alive = alive
	return contender, err
}

// SetGrant replaces the grant.
func (b Board) SetGrant(grant baton.Grant) error {
	return write(filepath.Join(b.dir, grantFile), grant)
}

// Revoke removes the grant.
func (b Board) Revoke() error {
	if err := os.Remove(filepath.Join(b.dir, grantFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Note returns the checkpointer's note, which is empty if it has left none.
func (b Board) Note() baton.Note {
	note, _ := read[baton.Note](filepath.Join(b.dir, noteFile))
	return note
}

// SetNote replaces the note, if it differs.
func (b Board) SetNote(note baton.Note) error {
	if b.Note() == note {
		return nil
	}
	return write(filepath.Join(b.dir, noteFile), note)
}

// SetLedger stores the verdicts durably, and wakes the contenders.
func (b Board) SetLedger(ledger baton.Ledger) error {
	if err := b.ledger.Write(ledger); err != nil {
		return err
	}
	return b.announce("ledger-changed")
}

// Wake has the contenders read the node's values again.
func (b Board) Wake() error { return b.announce("node-changed") }

func (b Board) announce(file string) error { return write(filepath.Join(b.dir, file), Now()) }

// MendLedger rewrites a damaged copy of the ledger from the whole one.
func (b Board) MendLedger() error {
	if err := b.ledger.Mend(); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Edit keeps every other writer of the grant and the ledger out until done is called.
func (b Board) Edit() (done func(), err error) {
	if err := os.MkdirAll(b.dir, 0o700); err != nil {
		return nil, err
	}
	return flock.Dir(b.dir)
}

type envelope[T any] struct {
	Version int `json:"version"`
	Data    T   `json:"data"`
}

func read[T any](path string) (T, error) {
	var file envelope[T]
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &file)
	}
	if err == nil && file.Version != formatVersion {
		err = fmt.Errorf("%s has format version %d, and this build reads version %d", path, file.Version, formatVersion)
	}
	return file.Data, err
}

func write[T any](path string, value T) error {
	data, err := json.Marshal(envelope[T]{Version: formatVersion, Data: value})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	// Each file has one writer at a time, so the temporary name needs no randomness.
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
