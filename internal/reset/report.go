// Package reset takes a node apart: Run returns the machine to blank, and Restart ends its containers.
package reset

// Options are what both operations take.
type Options struct {
	// DryRun reports what would be done, and changes nothing.
	DryRun bool
	// Progress, which may be nil, hears of each action before it is taken.
	Progress func(action string)
}

// Report says what was done, or would be.
type Report struct {
	Actions []string `json:"actions"`
	// Left holds what was deliberately or unavoidably left in place, each with its reason.
	Left []string `json:"left"`
	// Warnings holds what the function of that name said beforehand.
	Warnings []string `json:"warnings,omitempty"`
}

// run is one operation under way.
type run struct {
	Options
	Report
}

func newRun(options Options) *run {
	return &run{Options: options, Report: Report{Actions: []string{}, Left: []string{}}}
}

// do records an action, and takes it unless this is a dry run.
func (r *run) do(action string, take func() error) error {
	r.Actions = append(r.Actions, action)
	if r.Progress != nil {
		r.Progress(action)
	}
	if r.DryRun {
		return nil
	}
	return take()
}

func (r *run) leave(what string) { r.Left = append(r.Left, what) }
