//go:build linux

package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"keelson.dev/keelson/e2e/lab/internal/firmware"
	"keelson.dev/keelson/e2e/lab/internal/process"
)

// The lab starts copies of the running program, and names their role in argument 0.
const (
	rolePrefix   = "keelson-lab-"
	roleFirmware = rolePrefix + "firmware"
	roleSwitch   = rolePrefix + "switch"
	roleExec     = rolePrefix + "exec"

	self = "/proc/self/exe"
)

// reexecCalled guards against starting copies of a program that would not know their role.
var reexecCalled bool

var errNoReexec = errors.New("call lab.Reexec at the start of main or TestMain")

func init() {
	// Namespaces belong to threads, and only during init can a program choose its first one.
	if strings.HasPrefix(os.Args[0], rolePrefix) {
		runtime.LockOSThread()
	}
}

// Reexec must be the first call in main or TestMain. In a copy of the program
// that the lab started, it does that copy's job and never returns.
func Reexec() {
	reexecCalled = true
	switch os.Args[0] {
	case roleFirmware:
		serveParent(func(spec firmware.Spec, _ func()) error { return firmware.Boot(spec) })
	case roleSwitch:
		serveParent(runSwitch)
	case roleExec:
		os.Exit(runExec(os.Args[1], os.Args[2], os.Args[3:]))
	}
}

// child is a copy of this program in new namespaces, waiting for its orders.
// It exits if this process dies first, so it does nothing until it has been recorded.
type child struct {
	id      process.ID
	orders  *os.File
	failure *os.File
	exited  chan error
}

// The child's ends of its two pipes.
const (
	ordersFD = 3 + iota
	failureFD
)

func startChild(role, title string, namespaces uintptr, output *os.File) (*child, error) {
	if !reexecCalled {
		return nil, errNoReexec
	}
	ordersOut, orders, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer ordersOut.Close()
	failure, failureIn, err := os.Pipe()
	if err != nil {
		orders.Close()
		return nil, err
	}
	defer failureIn.Close()
	cmd := &exec.Cmd{
		Path: self, Args: []string{role, title}, Dir: "/", Stdout: output, Stderr: output,
		ExtraFiles:  []*os.File{ordersOut, failureIn},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true, Cloneflags: namespaces},
	}
	c := &child{orders: orders, failure: failure, exited: make(chan error, 1)}
	if err = cmd.Start(); err == nil {
		c.id, err = process.Of(cmd.Process.Pid)
		go func() { c.exited <- cmd.Wait() }() // only reaps it; the child may outlive this process
	}
	if err != nil {
		c.close()
		return nil, fmt.Errorf("starting %s: %w", role, err)
	}
	return c, nil
}

// order sends the child its orders, and waits until it has carried them out.
func (c *child) order(orders any) error {
	if err := json.NewEncoder(c.orders).Encode(orders); err != nil {
		return err
	}
	failure, err := io.ReadAll(c.failure)
	if len(failure) > 0 {
		return fmt.Errorf("%s", failure)
	}
	return err
}

func (c *child) close() {
	c.orders.Close()
	c.failure.Close()
}

// serveParent is the child's side. The job reports success by calling started, or by an exec.
func serveParent[Orders any](job func(orders Orders, started func()) error) {
	syscall.CloseOnExec(ordersFD)
	syscall.CloseOnExec(failureFD)
	failure := os.NewFile(failureFD, "failure")
	var orders Orders
	err := json.NewDecoder(os.NewFile(ordersFD, "orders")).Decode(&orders)
	if err == nil {
		err = job(orders, func() { failure.Close() })
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		fmt.Fprint(failure, err)
		os.Exit(1)
	}
	os.Exit(0)
}
