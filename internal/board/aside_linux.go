package board

import (
	"errors"
	"os"
	"path/filepath"

	"keelson.dev/keelson/internal/durable"
)

// asideFile on the board, or beside the ledger where it outlasts a boot, keeps every contender from the baton.
// It is how a plain static pod takes a component over.
const asideFile = "aside"

func (b Board) asideFiles() (untilBoot, lasting string) {
	return filepath.Join(b.dir, asideFile), filepath.Join(filepath.Dir(string(b.ledger)), string(b.name)+"."+asideFile)
}

// IsAside reports whether the contenders have to leave the component to another program.
func (b Board) IsAside() bool {
	untilBoot, lasting := b.asideFiles()
	_, first := os.Lstat(untilBoot)
	_, second := os.Lstat(lasting)
	return first == nil || second == nil
}

// StepAside makes the holder stop, and nobody start, until the next boot.
func (b Board) StepAside() error { return b.announce(asideFile) }

// StayAside is StepAside for every boot.
func (b Board) StayAside() error {
	_, lasting := b.asideFiles()
	return errors.Join(durable.WriteFile(lasting, nil, 0o644), b.StepAside())
}

// ReturnAtBoot turns StayAside into StepAside.
func (b Board) ReturnAtBoot() error {
	_, lasting := b.asideFiles()
	return durable.Remove(lasting)
}

// Return lets the contenders have the baton again.
func (b Board) Return() error {
	untilBoot, _ := b.asideFiles()
	return errors.Join(b.ReturnAtBoot(), durable.Remove(untilBoot))
}
