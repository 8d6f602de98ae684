package host

import (
	"context"
	"fmt"

	"github.com/coreos/go-systemd/v22/dbus"
)

// Systemd is a connection to the service manager.
type Systemd struct{ conn *dbus.Conn }

// ConnectSystemd connects over the system bus, or as root directly when there is no bus.
func ConnectSystemd(ctx context.Context) (*Systemd, error) {
	// The library closes the connection when this context ends, which would prevent cleaning up after an interrupt.
	conn, err := dbus.NewWithContext(context.WithoutCancel(ctx))
	if err != nil {
		return nil, fmt.Errorf("connect to systemd: %w", err)
	}
	return &Systemd{conn: conn}, nil
}

// Close releases the connection.
func (s *Systemd) Close() { s.conn.Close() }

// Unit describes a service, which need not exist.
func (s *Systemd) Unit(ctx context.Context, name string) (Unit, error) {
	properties, err := s.conn.GetAllPropertiesContext(ctx, name)
	if err != nil {
		return Unit{}, fmt.Errorf("ask systemd about %s: %w", name, err)
	}
	var unit Unit
	unit.Load, _ = properties["LoadState"].(string)
	unit.Active, _ = properties["ActiveState"].(string)
	unit.FileState, _ = properties["UnitFileState"].(string)
	unit.DropIns, _ = properties["DropInPaths"].([]string)
	unit.Environment, _ = properties["Environment"].([]string)
	pid, _ := properties["MainPID"].(uint32)
	unit.PID = int(pid)
	if commands, _ := properties["ExecStart"].([][]any); len(commands) > 0 && len(commands[0]) > 0 {
		unit.Program, _ = commands[0][0].(string)
	}
	return unit, nil
}

// Reload makes systemd read its unit files again.
func (s *Systemd) Reload(ctx context.Context) error {
	if err := s.conn.ReloadContext(ctx); err != nil {
		return fmt.Errorf("reload systemd: %w", err)
	}
	return nil
}

// Enable makes a service start at boot, also at the boot that follows a power cut.
func (s *Systemd) Enable(ctx context.Context, name string) (changed bool, err error) {
	unit, err := s.Unit(ctx, name)
	if err != nil {
		return false, err
	}
	if unit.FileState != "enabled" && unit.FileState != "static" {
		_, changes, err := s.conn.EnableUnitFilesContext(ctx, []string{name}, false, false)
		if err != nil {
			return false, fmt.Errorf("enable %s: %w", name, err)
		}
		changed = len(changes) > 0
	}
	// systemd does not sync the link, and an earlier run may have died just after making it.
	return changed, SyncFilesystem("/etc/systemd/system")
}

// Start starts a service and waits until systemd has done so.
func (s *Systemd) Start(ctx context.Context, name string) error {
	return s.job(ctx, "start", name, s.conn.StartUnitContext)
}

// Stop stops a service and waits until it has gone.
func (s *Systemd) Stop(ctx context.Context, name string) error {
	return s.job(ctx, "stop", name, s.conn.StopUnitContext)
}

// Restart stops a service if it runs, and starts it.
func (s *Systemd) Restart(ctx context.Context, name string) error {
	// A service that has reached its start limit refuses to start. The call fails harmlessly for any other.
	_ = s.conn.ResetFailedUnitContext(ctx, name)
	return s.job(ctx, "restart", name, s.conn.RestartUnitContext)
}

func (s *Systemd) job(ctx context.Context, verb, name string, submit func(context.Context, string, string, chan<- string) (int, error)) error {
	done := make(chan string, 1)
	if _, err := submit(ctx, name, "replace", done); err != nil {
		return fmt.Errorf("%s %s: %w", verb, name, err)
	}
	select {
	case <-ctx.Done():
		return fmt.Errorf("waiting for systemd to %s %s: %w", verb, name, ctx.Err())
	case result := <-done:
		if result != "done" {
			return fmt.Errorf("cannot %s %s: systemd says %q\n  see why: journalctl -u %s -n 30", verb, name, result, name)
		}
		return nil
	}
}
