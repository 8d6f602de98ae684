//go:build linux

package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"

	"keelson.dev/keelson/e2e/lab/internal/cgroup"
	"keelson.dev/keelson/e2e/lab/internal/process"
	"keelson.dev/keelson/e2e/lab/internal/upstream"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/flock"
)

// state records everything that a lab has outside its own directory. Each thing
// is recorded before it is created or allowed to run, so that Down finds all of
// it wherever a command was killed.
type state struct {
	Setup setup `json:"setup"`
	// Ready is set when Up has finished.
	Ready bool `json:"ready"`
	// Owner is the process that the lab must not outlive, if there is one.
	Owner  process.ID `json:"owner,omitzero"`
	Switch process.ID `json:"switch,omitzero"`
	// Boots holds the latest boot of each host that may be on.
	Boots map[string]boot `json:"boots"`
	// Segments holds each host's part of the network. All are on 0 until a partition.
	Segments map[string]int `json:"segments"`
	// Addresses holds the hosts whose address was changed.
	Addresses map[string]netip.Addr `json:"addresses"`
}

// setup does not change in a lab's life.
type setup struct {
	Hosts    int          `json:"hosts"`
	Upstream upstream.Set `json:"upstream"`
	// Next is set in a lab that can be upgraded.
	Next upstream.Next `json:"next,omitzero"`
	// Conformance is set in a lab for upstream's conformance tests.
	Conformance upstream.Conformance `json:"conformance,omitzero"`
	// Seed is the cached content of a new disk.
	Seed     string `json:"seed"`
	Registry bool   `json:"registry"`

	Families        Families `json:"families,omitempty"`
	SecondInterface bool     `json:"secondInterface,omitempty"`
}

type boot struct {
	Init    process.ID   `json:"init,omitzero"`
	Cgroups cgroup.Group `json:"cgroups"`
}

// abandoned reports whether nobody can be using the lab.
func (s *state) abandoned() bool {
	return !s.Switch.Alive() || s.Owner != process.ID{} && !s.Owner.Alive()
}

// load returns a usable state even with an error: an empty one.
func (l *Lab) load() (*state, error) {
	s := &state{Boots: map[string]boot{}, Segments: map[string]int{}, Addresses: map[string]netip.Addr{}}
	data, err := os.ReadFile(l.path("state.json"))
	if err != nil {
		return s, err
	}
	if err := json.Unmarshal(data, s); err != nil {
		return s, fmt.Errorf("%s: %w", l.path("state.json"), err)
	}
	return s, nil
}

func (l *Lab) save(s *state) error {
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	return durable.WriteFile(l.path("state.json"), data, 0o600)
}

// locked runs f with the lab's state while nobody else changes the lab.
// If the lab has no directory, it returns ErrNoLab.
func (l *Lab) locked(ctx context.Context, f func(*state) error) error {
	dir, err := os.Open(l.path())
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %s", ErrNoLab, l.name)
	} else if err != nil {
		return err
	}
	defer dir.Close()
	if err := flock.Wait(ctx, dir); err != nil {
		return err
	}
	held, err := dir.Stat()
	if err != nil {
		return err
	}
	if current, err := os.Stat(l.path()); err != nil || !os.SameFile(held, current) {
		return fmt.Errorf("%w: %s", ErrNoLab, l.name) // it was taken down during the wait
	}
	s, err := l.load()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return f(s)
}
