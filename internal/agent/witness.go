package agent

import (
	"errors"
	"time"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/proof"
)

// witness keeps the record of real work for one unbroken spell of one holder's readiness.
type witness struct {
	holder string
	spell  baton.Instant
	// began is the first, and asked the latest, of a run of answers that all agree.
	began, asked time.Time
	err          error
	sawWayBack   bool
}

func (w *witness) follows(holder baton.Contender) bool {
	return holder.Phase == baton.Ready && holder.ID() == w.holder && holder.Since == w.spell
}

// ask has the work done, unless it was only just asked for.
func (w *witness) ask(holder baton.Contender, work func() error) {
	if !w.follows(holder) {
		*w = witness{holder: holder.ID(), spell: holder.Since}
	}
	pace := time.Second
	if w.err != nil {
		pace = 200 * time.Millisecond
	}
	if time.Since(w.asked) < pace {
		return
	}
	started := time.Now()
	err := work()
	if w.asked.IsZero() || (err == nil) != (w.err == nil) || errors.Is(err, proof.ErrNoVerdict) {
		w.began = started
	}
	w.asked, w.err = time.Now(), err
}

func (w *witness) evidence(holder baton.Contender) checkpoint.Evidence {
	if !w.follows(holder) || w.asked.IsZero() {
		return checkpoint.Evidence{}
	}
	evidence := checkpoint.Evidence{Works: w.err == nil, For: w.asked.Sub(w.began)}
	if w.err != nil {
		evidence.Problem = w.err.Error()
	}
	return evidence
}
