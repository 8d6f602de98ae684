//go:build linux && lab

package e2e

import (
	"os"
	"regexp"
	"testing"

	"keelson.dev/keelson/e2e/lab"
)

func TestMain(m *testing.M) {
	lab.Reexec()
	os.Exit(m.Run())
}

// beyondCore skips a scenario that make test has no time for.
func beyondCore(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("not in the core: make e2e-all runs it")
	}
}

// mentions ends the story unless the text matches each regular expression, in any letter case.
func mentions(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !matches(text, pattern) {
			t.Fatalf("want a match for %q in:\n%s", pattern, text)
		}
	}
}

func matches(text, pattern string) bool {
	return regexp.MustCompile("(?is)" + pattern).MatchString(text)
}

// same ends the story unless it got what it wants.
func same(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("%s:\n%s\nwant:\n%s", what, got, want)
	}
}
