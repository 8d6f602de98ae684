//go:build linux

package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/e2e/lab/internal/firmware"
	"keelson.dev/keelson/e2e/lab/internal/network"
	"keelson.dev/keelson/e2e/lab/internal/process"
)

// StatusUnreachable is the exit status of a command whose host is off or unknown, as with ssh.
const StatusUnreachable = 255

// Host is one machine of a lab. It stays valid through cuts and boots.
type Host struct {
	lab  *Lab
	name string
}

// Name returns the host's name, such as "n1".
func (h *Host) Name() string { return h.name }

// Address returns the address of the host's eth0, which is IPv6 only where there is no other, or nothing if the lab has no such host.
func (h *Host) Address() string {
	if h.number() == 0 {
		return ""
	}
	s, _ := h.lab.load() // a lab that is down has its first addresses
	return h.addressIn(s).String()
}

// On reports whether the host has power.
func (h *Host) On() bool {
	_, err := h.init()
	return err == nil
}

// Command prepares a command that runs in the host as root, in /, with a clean
// environment. Signals reach it, and killing the returned process kills it.
// If it dies of a signal, as in a cut, the exit status is 128 plus the signal's number.
func (h *Host) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, self)
	cmd.Args = append([]string{roleExec, h.lab.name, h.name}, args...)
	cmd.WaitDelay = 5 * time.Second // a process left in the background may hold the pipes
	if !reexecCalled {
		cmd.Err = errNoReexec
	}
	return cmd
}

// runExec is the process behind Command.
func runExec(lab, host string, args []string) int {
	status, err := enter(&Lab{name: lab}, host, args)
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		return StatusUnreachable
	}
	return status
}

func enter(l *Lab, host string, args []string) (int, error) {
	s, err := l.load()
	if err != nil {
		return 0, fmt.Errorf("%w: %s", ErrNoLab, l.name)
	}
	l.setup = s.Setup
	init, err := l.Host(host).init()
	if err != nil {
		return 0, err
	}
	status, err := firmware.Enter(init, args)
	if err != nil {
		return 0, fmt.Errorf("entering %s: %w", host, err)
	}
	return status, nil
}

// ExitError is a command that ran and failed.
type ExitError struct {
	Host   string
	Args   []string
	Status int
	Stderr string
}

func (e *ExitError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("%s: %s: exit status %d\n%s", e.Host, strings.Join(e.Args, " "), e.Status, e.Stderr))
}

// Run runs a command and returns its standard output, also when it fails with an *ExitError.
func (h *Host) Run(ctx context.Context, args ...string) (string, error) {
	return h.RunWithInput(ctx, nil, args...)
}

// RunWithInput is Run with a standard input.
func (h *Host) RunWithInput(ctx context.Context, stdin io.Reader, args ...string) (string, error) {
	var stdout, stderr strings.Builder
	cmd := h.Command(ctx, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, &stdout, &stderr
	err := cmd.Run()
	if exit := (*exec.ExitError)(nil); errors.As(err, &exit) {
		err = errors.Join(&ExitError{Host: h.name, Args: args, Status: exit.ExitCode(), Stderr: stderr.String()}, ctx.Err())
	}
	return stdout.String(), err
}

// WriteFile writes a file, creating its parents, and syncs the host's disk so that it survives a cut.
// The sync also covers whatever else the host has written.
func (h *Host) WriteFile(ctx context.Context, path string, data []byte, mode fs.FileMode) error {
	const script = `mkdir -p "$(dirname "$1")"; new=$(mktemp "$(dirname "$1")/.lab.XXXXXX")
cat >"$new"; chmod "$2" "$new"; mv -T "$new" "$1"; sync -f "$1"`
	_, err := h.RunWithInput(ctx, bytes.NewReader(data), "sh", "-ec", script, "write", path, fmt.Sprintf("%o", mode.Perm()))
	return err
}

// ReadFile returns a file's content.
func (h *Host) ReadFile(ctx context.Context, path string) ([]byte, error) {
	content, err := h.Run(ctx, "cat", "--", path)
	return []byte(content), err
}

// Sync flushes the host's disk, and no other. A plain sync in a host would flush all of the machine's.
func (h *Host) Sync(ctx context.Context) error {
	_, err := h.Run(ctx, "sync", "-f", "/var")
	return err
}

// DialContext connects from inside the host, as a program there would.
// The address must name an IP address or localhost: the lab has no DNS.
func (h *Host) DialContext(ctx context.Context, protocol, address string) (conn net.Conn, err error) {
	if port, ok := strings.CutPrefix(address, "localhost:"); ok {
		address = "127.0.0.1:" + port
	}
	// Given a name, Go would resolve it and connect on other threads, which are on the machine's network.
	if _, err := netip.ParseAddrPort(address); err != nil {
		return nil, fmt.Errorf("dialling %q from %s needs an IP address and a port: %w", address, h.name, err)
	}
	init, err := h.init()
	if err != nil {
		return nil, err
	}
	err = network.Within(init, func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, protocol, address)
		return err
	})
	return conn, err
}

// init returns the host's process 1.
func (h *Host) init() (process.ID, error) {
	if _, err := h.lab.find(h.name); err != nil {
		return process.ID{}, err
	}
	s, err := h.lab.load()
	if err != nil {
		return process.ID{}, err
	}
	if init := s.Boots[h.name].Init; init.Alive() {
		return init, nil
	}
	return process.ID{}, fmt.Errorf("%s is off\n  turn it on: lab boot %[1]s", h.name)
}

func (h *Host) number() int   { return slices.Index(h.lab.hostNames(), h.name) + 1 }
func (h *Host) image() string { return h.path("disk.img") }

func (h *Host) path(names ...string) string {
	return h.lab.path(append([]string{h.name}, names...)...)
}
