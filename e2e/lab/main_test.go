//go:build linux && lab

package lab_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/e2e/lab"
)

// ownerVariable makes this program start the lab that it names, and wait to be killed.
const ownerVariable = "KEELSON_LAB_TEST_OWNER"

func TestMain(m *testing.M) {
	lab.Reexec()
	if name := os.Getenv(ownerVariable); name != "" {
		own(name)
	}
	if err := lab.Build(context.Background(), lab.Options{Progress: os.Stderr}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func own(name string) {
	if _, err := lab.Up(context.Background(), lab.Options{Name: name, Hosts: 2}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	_, _ = os.Stdin.Read(make([]byte, 1)) // returns if the test itself dies
	os.Exit(0)
}

func labName(t *testing.T) string {
	return fmt.Sprintf("%s-%d", strings.ReplaceAll(t.Name(), "/", "-"), os.Getpid())
}

func up(t *testing.T, o lab.Options) *lab.Lab {
	t.Helper()
	o.Name = labName(t)
	l, err := lab.Up(t.Context(), o)
	must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			dir := filepath.Join(os.TempDir(), l.Name())
			t.Logf("saving logs in %s: %v", dir, l.SaveLogs(context.Background(), dir))
		}
		must(t, l.Down(t.Context()))
	})
	return l
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sh(t *testing.T, h *lab.Host, script string) string {
	t.Helper()
	out, err := h.Run(t.Context(), "sh", "-ec", script)
	must(t, err)
	return strings.TrimSpace(out)
}

func expect(t *testing.T, h *lab.Host, script, want string) {
	t.Helper()
	if got := sh(t, h, script); got != want {
		t.Errorf("%s: %s\n got %q\nwant %q", h.Name(), script, got, want)
	}
}

func status(err error) int {
	if exit := (*lab.ExitError)(nil); errors.As(err, &exit) {
		return exit.Status
	}
	return 0
}

func eventually(t *testing.T, what string, condition func() error) {
	t.Helper()
	deadline := time.Now().Add(2 * time.Minute)
	for pause := time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		err := condition()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waiting until %s: %v", what, err)
		}
		time.Sleep(pause)
	}
}

func succeeds(t *testing.T, h *lab.Host, script string) func() error {
	return func() error {
		_, err := h.Run(t.Context(), "sh", "-ec", script)
		return err
	}
}
