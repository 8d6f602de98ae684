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
	keys, err := s.List()
	if err != nil {
		return err
	}
	for _, key := range keys {
		revision, ours := key.Revision(name)
		if ours && !slices.Contains([]string{ledger.Proven, ledger.Trial, ledger.Retired}, revision) {
			err = errors.Join(err, s.Remove(key))
		}
	}
	return errors.Join(err, install(ledger.Retired))
}
