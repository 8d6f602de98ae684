package kubelet

import (
	"context"
	"errors"
	"testing"

	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/layout"
)

type fakeSystemd struct {
	unit      host.Unit
	reloadErr error
	restarts  int
}

func (f *fakeSystemd) Unit(context.Context, string) (host.Unit, error) { return f.unit, nil }
func (f *fakeSystemd) Enable(context.Context, string) (bool, error)    { return false, nil }
func (f *fakeSystemd) Reload(context.Context) error                    { return f.reloadErr }

func (f *fakeSystemd) Restart(context.Context, string) error {
	f.unit.Active = "active"
	f.restarts++
	return nil
}

func TestInstallRestartsOnlyWhenNeeded(t *testing.T) {
	root, systemd := layout.Root(t.TempDir()), &fakeSystemd{}
	expect := func(when, user string, restarts int) {
		t.Helper()
		if _, err := install(t.Context(), root, systemd, settings("v1.37.2", user)); !errors.Is(err, systemd.reloadErr) || systemd.restarts != restarts {
			t.Fatalf("%s: %d restarts, %v", when, systemd.restarts, err)
		}
	}
	expect("first", "", 1)
	expect("unchanged", "", 1)
	systemd.reloadErr = errors.New("killed")
	expect("killed after writing", `{"maxPods": 9}`, 1)
	systemd.reloadErr = nil
	expect("resumed", `{"maxPods": 9}`, 2)
	systemd.unit.Active = "inactive"
	expect("stopped", `{"maxPods": 9}`, 3)
	if stored, err := SettingsFile(root).Read(); err != nil || parsed(t, stored).MaxPods != 9 {
		t.Errorf("the user's document was not stored: %v", err)
	}
}
