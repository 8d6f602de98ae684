//go:build linux

package firmware

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/e2e/lab/internal/cgroup"
	"keelson.dev/keelson/e2e/lab/internal/process"
)

const adminKubeconfig = "/etc/kubernetes/admin.conf"

// Enter runs a command in the host whose process 1 is init, and returns its exit
// status as a shell would. The caller must be on a locked thread, which stays in the host.
func Enter(init process.ID, args []string) (int, error) {
	if err := join(init); err != nil {
		return 0, err
	}
	// The command must die with this process. Go's own Pdeathsig does not work across PID namespaces.
	cmd := exec.Command("/usr/bin/setpriv", append([]string{"--pdeathsig", "KILL", "--"}, args...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = environment()
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	done := make(chan error)
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case s := <-signals:
			_ = cmd.Process.Signal(s) // fails only if the command has just ended
		case err := <-done:
			return exitStatus(err)
		}
	}
}

func exitStatus(err error) (int, error) {
	var exit *exec.ExitError
	if !errors.As(err, &exit) {
		return 0, err
	}
	if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return exit.ExitCode(), nil
}

func join(init process.ID) error {
	pidfd, err := unix.PidfdOpen(init.PID, 0)
	if err != nil || !init.Alive() {
		return os.ErrProcessDone
	}
	defer unix.Close(pidfd)
	// Process 1's own group is a leaf, so version 2 lets other processes in too.
	group, err := cgroup.Of(init.PID)
	if err != nil {
		return err
	}
	if err := group.Add(os.Getpid()); err != nil {
		return err
	}
	// A thread may change its mount namespace only if it shares its root with no other.
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	const all = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWCGROUP
	if err := unix.Setns(pidfd, all); err != nil {
		return fmt.Errorf("entering its namespaces: %w", err)
	}
	unix.Umask(0o022)
	return dropMachineCapabilities()
}

// environment takes nothing from the machine but the terminal's type.
func environment() []string {
	env := []string{Path, "HOME=/root", "USER=root", "LANG=C.UTF-8", "CONTAINERD_SUPPRESS_DEPRECATION_WARNINGS=1"}
	if term := os.Getenv("TERM"); term != "" {
		env = append(env, "TERM="+term)
	}
	if _, err := os.Stat(adminKubeconfig); err == nil {
		env = append(env, "KUBECONFIG="+adminKubeconfig)
	}
	return env
}
