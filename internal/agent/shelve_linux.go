package agent

import (
	"errors"
	"reflect"
	"time"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/nodestate"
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

// isReleased reports whether the component has neither a place on this node nor a parent that may soon give it one.
func (k *keeper) isReleased() bool {
	node, err := nodestate.NodeFile(k.root).Read()
	_, known := k.pods.Pods()
	return err == nil && !node.Runs(k.name) && known && k.candidate.pod == nil
}

// purge deletes a released component's checkpoints. The verdicts go first, since they never name a record that is gone.
func (k *keeper) purge(view baton.View) error {
	k.unservedSince = 0
	done, err := k.board.Edit()
	if err != nil {
		return err
	}
	defer done()
	if view.Ledger != (baton.Ledger{}) {
		if err := k.board.SetLedger(baton.Ledger{}); err != nil {
			return err
		}
	}
	for _, c := range view.Contenders {
		if !c.Alive {
			_ = k.board.Forget(c) // it fails only for one that has just come back
		}
	}
	return errors.Join(k.board.Revoke(), k.store.Purge(k.name))
}
