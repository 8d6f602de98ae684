package agent

import (
	"errors"
	"reflect"
	"time"

	"keelson.dev/keelson/internal/store"
)

// shelve makes the component's files follow its ledger, and mends any that are damaged.
func (k *keeper) shelve() error {
	if reflect.DeepEqual(k.board.View().Ledger, k.shelved) && time.Since(k.shelvedAt) < idleLook/2 {
		return nil
	}
	done, err := k.board.Edit()
	if err != nil {
		return err
	}
	defer done()
	view := k.board.View()
	if view.LedgerLost {
		// With no verdicts, nothing says that a checkpoint is unwanted.
		return nil
	}
	// Only the parent can replace a damaged record.
	if made := k.candidate.Checkpoint; made.Revision != "" && (made.Revision == view.Ledger.Proven || made.Revision == view.Ledger.Trial) {
		if _, damage := k.store.Load(store.KeyOf(made)); damage != nil {
			k.log.Warn("writing a record again", "error", damage)
			err = k.store.Save(made)
		}
	}
	if err = errors.Join(err, k.board.MendLedger(), k.store.Follow(k.name, view.Ledger)); err == nil {
		k.shelved, k.shelvedAt = view.Ledger, time.Now()
	}
	return err
}
