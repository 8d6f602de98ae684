package store

import (
	"errors"
	"slices"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
)

// Follow makes a component's checkpoints active, inactive or gone, as its ledger says.
// Nothing is retired or removed unless the proven checkpoint is in place.
func (s Store) Follow(name component.Name, ledger baton.Ledger) error {
	install := func(revision string) error {
		if revision == "" {
			return nil
		}
		c, err := s.Load(BootPathKey(name, revision))
		if err != nil {
			return err
		}
		active, _ := checkpoint.Active(ledger, revision)
		return s.Install(c, active)
	}
	if err := errors.Join(install(ledger.Proven), install(ledger.Trial)); err != nil {
		return err
	}
	if ledger.Proven == "" {
		return nil
	}
	return errors.Join(s.Purge(name, ledger.Proven, ledger.Trial, ledger.Retired), install(ledger.Retired))
}

// Purge removes a component's checkpoints, except those of the kept revisions.
func (s Store) Purge(name component.Name, kept ...string) error {
	keys, err := s.List()
	for _, key := range keys {
		if revision, ours := key.Revision(name); ours && !slices.Contains(kept, revision) {
			err = errors.Join(err, s.Remove(key))
		}
	}
	return err
}
