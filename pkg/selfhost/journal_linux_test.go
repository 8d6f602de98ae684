package selfhost

import "testing"

func TestARerunTakesTheSameSnapshot(t *testing.T) {
	const destination, file = "s3://b/prod", "s3://b/prod/one"
	same, overwrite := request{Snapshot: destination}, request{Snapshot: destination, Overwrite: true}
	for name, c := range map[string]struct {
		asked       request
		done, again bool
		want        string
	}{
		"unfinished, overwritten": {asked: overwrite, want: file},
		"unfinished, afresh":      {asked: same, again: true, want: file},
		"finished":                {asked: same, done: true, want: file},
		"finished, afresh":        {asked: same, done: true, again: true},
		"finished, overwritten":   {asked: overwrite, done: true},
		"another destination":     {asked: request{Snapshot: "s3://b/other"}},
		"the member's data":       {},
	} {
		last := journal{Request: same, Report: Recovered{Source: file}, Done: c.done}
		if got := last.chosen(c.asked, c.again); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
