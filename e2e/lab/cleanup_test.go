//go:build linux && lab

package lab_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"keelson.dev/keelson/e2e/lab"
)

// leftovers looks at the machine, not at the lab's records. A namespace lives
// only through a process or a mount, and every process of a host is in its cgroups.
func leftovers(name string) error {
	var found []string
	for _, pattern := range []string{"/proc/self/mountinfo", "/sys/block/loop*/loop/backing_file", "/proc/[0-9]*/cmdline"} {
		files, _ := filepath.Glob(pattern)
		for _, file := range files {
			if content, _ := os.ReadFile(file); strings.Contains(string(content), name) {
				found = append(found, file)
			}
		}
	}
	for _, root := range []string{"/sys/fs/cgroup", lab.LabsDir} {
		_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
			if strings.Contains(path, name) {
				found = append(found, path)
				return fs.SkipDir
			}
			return nil
		})
	}
	if len(found) > 0 {
		return fmt.Errorf("left over: %s", strings.Join(found, ", "))
	}
	return nil
}

func TestDownLeavesNothing(t *testing.T) {
	l := up(t, lab.Options{Hosts: 2})
	if leftovers(l.Name()) == nil {
		t.Fatal("the search does not even find a running lab")
	}
	if _, err := lab.Up(t.Context(), lab.Options{Name: l.Name()}); err == nil {
		t.Error("a second Up replaced a running lab")
	}
	must(t, l.Cut(t.Context(), "n2"))
	must(t, l.Down(t.Context()))
	must(t, leftovers(l.Name()))
	if _, err := lab.Open(l.Name()); !errors.Is(err, lab.ErrNoLab) {
		t.Errorf("Open gives %v", err)
	}
}

func startOwner(t *testing.T, name string) *exec.Cmd {
	t.Helper()
	owner := exec.CommandContext(t.Context(), os.Args[0])
	owner.Env, owner.Stderr = append(os.Environ(), ownerVariable+"="+name), os.Stderr
	_, err := owner.StdinPipe()
	must(t, err)
	must(t, owner.Start())
	t.Cleanup(func() { must(t, lab.Down(t.Context(), name)) })
	return owner
}

func kill(t *testing.T, owner *exec.Cmd) {
	t.Helper()
	must(t, owner.Process.Kill())
	_ = owner.Wait()
}

func TestLabEndsWithItsOwner(t *testing.T) {
	name := labName(t)
	owner := startOwner(t, name)
	eventually(t, "the lab is up", func() error { _, err := lab.Open(name); return err })
	kill(t, owner)
	eventually(t, "the lab has removed itself", func() error { return leftovers(name) })
}

func TestKilledUpIsMended(t *testing.T) {
	for _, mend := range []string{"down", "up"} {
		for booted := range 3 {
			t.Run(fmt.Sprintf("%s-after-%d-hosts", mend, booted), func(t *testing.T) {
				name := labName(t)
				owner := startOwner(t, name)
				eventually(t, "Up has come that far", func() error {
					theSwitch, inits := lab.Processes(name)
					if !theSwitch.Alive() || len(inits) < booted {
						return errors.New("not yet")
					}
					// The switch would clean up by itself, so it dies too.
					return errors.Join(owner.Process.Signal(syscall.SIGSTOP), theSwitch.Kill(t.Context()))
				})
				kill(t, owner)
				if mend == "up" {
					expect(t, up(t, lab.Options{}).Host("n1"), "hostname", "n1")
				}
				must(t, lab.Down(t.Context(), name))
				eventually(t, "nothing is left", func() error { return leftovers(name) })
			})
		}
	}
}
