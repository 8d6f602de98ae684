package daemon

import "context"

// Trouble lets a loop log an error once, however often it is met in a row.
type Trouble struct{ last string }

// IsNew takes the outcome of each pass, and reports whether it is an error to log. One from after the end of ctx is not.
func (t *Trouble) IsNew(ctx context.Context, err error) bool {
	switch {
	case err == nil:
		t.last = ""
	case ctx.Err() == nil && err.Error() != t.last:
		t.last = err.Error()
		return true
	}
	return false
}
