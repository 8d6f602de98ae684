//go:build linux && lab

package lab_test

import (
	"bufio"
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/e2e/lab"
)

func TestCutLosesOnlyUnsyncedWrites(t *testing.T) {
	l := up(t, lab.Options{})
	n1 := l.Host("n1")
	const identity = "cat /etc/machine-id"
	machine, firstBoot := sh(t, n1, identity), sh(t, n1, "cat /proc/sys/kernel/random/boot_id")

	must(t, n1.WriteFile(t.Context(), "/etc/sysctl.d/test.conf", []byte("net.ipv4.ip_forward = 1\n"), 0o644))
	expect(t, n1, "sysctl -n net.ipv4.ip_forward", "0")
	sh(t, n1, "for d in /etc /var; do echo kept >$d/synced; sync $d/synced $d; done; echo lost | tee /etc/unsynced /var/unsynced")
	must(t, l.Cut(t.Context(), "n1"))
	if _, err := n1.Run(t.Context(), "true"); n1.On() || status(err) != lab.StatusUnreachable {
		t.Errorf("after the cut: on = %v, a command gives %v", n1.On(), err)
	}
	must(t, l.Boot(t.Context(), "n1"))

	expect(t, n1, "cat /etc/synced /var/synced", "kept\nkept")
	expect(t, n1, "cat /etc/unsynced /var/unsynced || true", "")
	expect(t, n1, "sysctl -n net.ipv4.ip_forward", "1")
	expect(t, n1, identity, machine)
	if sh(t, n1, "cat /proc/sys/kernel/random/boot_id") == firstBoot {
		t.Error("two boots have the same ID")
	}
}

// appenders fill a preallocated file each, as etcd fills its log, and print its name for each block once that is synced.
// They are many so that some always wait for the disk.
const appenders = `
import os
os.makedirs("/var/appended", exist_ok=True)
logs = {name: os.open("/var/appended/" + name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) for name in "abcdefgh"}
for log in logs.values():
    os.posix_fallocate(log, 0, 8 << 20)
os.system("sync -f /var")
for name, log in logs.items():
    if os.fork() == 0:
        while True:
            os.write(log, b"x" * 4096)
            os.fdatasync(log)
            os.write(1, name.encode() + b"\n")
os.wait()
`

func TestCutLetsNoUnfinishedSyncBeReported(t *testing.T) {
	const beforeCut = 50
	l := up(t, lab.Options{})
	n1 := l.Host("n1")
	for cut := range 25 {
		command := n1.Command(t.Context(), "python3", "-Sc", appenders)
		output, err := command.StdoutPipe()
		must(t, err)
		must(t, command.Start())
		reported, total := map[string]int{}, 0
		for lines := bufio.NewScanner(output); lines.Scan(); {
			reported[lines.Text()]++
			if total++; total == beforeCut {
				must(t, l.Cut(t.Context(), "n1"))
			}
		}
		if err := command.Wait(); total < beforeCut {
			t.Fatalf("the program ended before the cut: %v", err)
		}
		must(t, l.Boot(t.Context(), "n1"))
		for name, blocks := range reported {
			log, err := n1.ReadFile(t.Context(), "/var/appended/"+name)
			must(t, err)
			if kept := bytes.Count(log, []byte("x")) / 4096; kept < blocks {
				t.Errorf("cut %d: %d blocks of %s were reported as synced, and %d are there", cut, blocks, name, kept)
			}
		}
	}
}

func TestShutdownStopsUnitsAndKeepsEveryWrite(t *testing.T) {
	l := up(t, lab.Options{})
	n1 := l.Host("n1")
	sh(t, n1, `systemd-run -p "ExecStop=/bin/sh -c 'echo stopped >/etc/kubernetes/manifests/note'" sleep infinity`)
	must(t, l.Shutdown(t.Context(), "n1"))

	logs := t.TempDir()
	must(t, l.SaveLogs(t.Context(), logs))
	for name, want := range map[string]string{"journal.log": "Power Off", "etc/kubernetes/manifests/note": "stopped"} {
		if got, err := os.ReadFile(filepath.Join(logs, "n1", name)); !strings.Contains(string(got), want) {
			t.Errorf("the saved %s lacks %q: %v", name, want, err)
		}
	}

	must(t, l.Boot(t.Context(), "n1"))
	expect(t, n1, "cat /etc/kubernetes/manifests/note", "stopped")
}

func TestCommands(t *testing.T) {
	programs := t.TempDir()
	must(t, os.WriteFile(filepath.Join(programs, "bootstrap"), []byte("#!/bin/sh\necho installed"), 0o755))
	l := up(t, lab.Options{Programs: programs})
	n1 := l.Host("n1")
	expect(t, n1, "bootstrap; hostname; systemctl is-system-running", "installed\nn1\nrunning")

	out, err := n1.RunWithInput(t.Context(), strings.NewReader("in"), "sh", "-c", "cat; echo complaint >&2; exit 7")
	if out != "in" || status(err) != 7 || !strings.Contains(err.Error(), "\ncomplaint") {
		t.Errorf("got %q, %v", out, err)
	}
	if _, err := n1.Run(t.Context(), "no-such-program"); status(err) != 127 {
		t.Errorf("a missing program gives %v", err)
	}
	if _, err := l.Host("n2").Run(t.Context(), "true"); status(err) != lab.StatusUnreachable {
		t.Errorf("a missing host gives %v", err)
	}

	killed := n1.Command(t.Context(), "sleep", "infinity")
	must(t, killed.Start())
	eventually(t, "the command runs", succeeds(t, n1, "pgrep -x sleep"))
	must(t, killed.Process.Kill())
	_ = killed.Wait()
	eventually(t, "the command has died too", succeeds(t, n1, "! pgrep -x -r S,R sleep"))

	cut := n1.Command(t.Context(), "sleep", "infinity")
	must(t, cut.Start())
	eventually(t, "the command runs", succeeds(t, n1, "pgrep -x -r S sleep"))
	must(t, l.Cut(t.Context(), "n1"))
	if err := cut.Wait(); cut.ProcessState.ExitCode() != 137 {
		t.Errorf("a command that was cut gives %v", err)
	}
}

func TestMachineSettingsAreReadOnly(t *testing.T) {
	n1 := up(t, lab.Options{}).Host("n1")
	expect(t, n1, "for m in /sys /proc/sys; do findmnt -no VFS-OPTIONS $m | cut -d, -f1; done", "ro\nro")
	// A privileged container mounts a /proc of its own, so this must be the kernel's rule.
	expect(t, n1, "conntrack -C >/dev/null; stat -c %a /proc/sys/net/netfilter/nf_conntrack_max /proc/sys/net/netfilter/nf_conntrack_buckets", "444\n444")
}

func TestCutEndsAFrozenProcess(t *testing.T) {
	l := up(t, lab.Options{})
	sh(t, l.Host("n1"), `sleep 86400 >/dev/null 2>&1 &
cd /sys/fs/cgroup
if [ -d freezer ]; then
	mkdir freezer/ice && echo $! >freezer/ice/cgroup.procs && echo FROZEN >freezer/ice/freezer.state
else
	mkdir ice && echo $! >ice/cgroup.procs && echo 1 >ice/cgroup.freeze
fi`)
	must(t, l.Cut(t.Context(), "n1"))
	must(t, l.Boot(t.Context(), "n1"))
	expect(t, l.Host("n1"), "pgrep -x sleep || true", "")
}
