package convert

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/wake"
)

// unit finishes its own removal if the power failed after its program was deleted.
const unit = `# Written by bootstrap eject. It removes itself.
[Unit]
Description=Turn this Keelson node into a plain Kubernetes node
After=containerd.service kubelet.service
StartLimitIntervalSec=0

[Service]
ExecStart=/bin/sh -c 'if [ -x ` + program + ` ]; then exec ` + program + ` ` + Subcommand + ` work; fi; rm -rf ` + dir + ` ` + UnitLink + ` ` + UnitPath + `; rmdir ` + layout.Lib + `; true'
Restart=on-failure
RestartSec=2

[Install]
WantedBy=multi-user.target
`

const pace = 250 * time.Millisecond

// Install makes the service run, now and at every boot. It runs on the host.
func Install(ctx context.Context) error {
	systemd, err := host.ConnectSystemd(ctx)
	if err != nil {
		return err
	}
	defer systemd.Close()
	if now, err := systemd.Unit(ctx, Unit); err != nil || now.Running() {
		return err
	}
	if err := durable.WriteFile(UnitPath, []byte(unit), 0o644); err != nil {
		return err
	}
	if err := systemd.Reload(ctx); err != nil {
		return err
	}
	if _, err := systemd.Enable(ctx, Unit); err != nil {
		return err
	}
	return systemd.Start(ctx, Unit)
}

// worker is the service.
type worker struct {
	state
	systemd *host.Systemd
	runtime *cri.Client
}

// Work is the service's program. systemd starts it again after an error, and each phase can begin again from its start.
func Work(ctx context.Context) (err error) {
	w := &worker{}
	if w.systemd, err = host.ConnectSystemd(ctx); err != nil {
		return err
	}
	defer w.systemd.Close()
	if w.state, err = stateFile.Read(); errors.Is(err, fs.ErrNotExist) {
		return w.uninstall(ctx, true)
	} else if err != nil {
		return err
	}
	if w.runtime, err = cri.Dial(w.Runtime); err != nil {
		return err
	}
	defer w.runtime.Close()
	for err == nil && ctx.Err() == nil {
		switch w.Phase {
		case Converting:
			if failure := w.convert(ctx); failure == nil {
				err = w.enter(Converted, "")
			} else if ctx.Err() == nil {
				err = w.enter(Undoing, failure.Error())
			}
		case Converted:
			wake.Pause(ctx, pace)
			w.state, err = stateFile.Read()
		case Undoing:
			if err = w.undo(ctx); err == nil {
				err = w.enter(Failed, w.Detail)
			}
		case Removing:
			if err = w.remove(ctx); err == nil {
				return w.uninstall(ctx, true)
			}
			_ = w.report(ctx, fmt.Sprintf("%s: %v", Removing, err)) // the journal has it too
		default:
			return w.uninstall(ctx, false)
		}
	}
	return err
}

func (w *worker) enter(phase Phase, detail string) error {
	if phase != w.Phase || detail != w.Detail {
		slog.Info(string(phase), "detail", detail)
	}
	w.Phase, w.Detail = phase, detail
	return stateFile.Write(w.state)
}

// final ends a wait at once.
type final struct{ error }

// await repeats a check until it passes.
func (w *worker) await(ctx context.Context, what string, limit time.Duration, check func() error) error {
	if err := w.enter(w.Phase, "waiting for "+what); err != nil {
		return err
	}
	for began := time.Now(); ; {
		err := check()
		if err == nil || errors.As(err, &final{}) {
			return err
		}
		if time.Since(began) >= limit || !wake.Pause(ctx, pace) {
			return fmt.Errorf("gave up waiting for %s: %w", what, err)
		}
	}
}

// uninstall leaves the state of a conversion that failed, for bootstrap to read.
func (w *worker) uninstall(ctx context.Context, whole bool) error {
	if err := durable.Remove(program); err != nil {
		return err
	}
	if whole {
		if err := durable.Remove(dir); err != nil {
			return err
		}
		_ = os.Remove(layout.Lib) // it stays if it is a mount point, or holds what is not Keelson's to delete
		if err := host.SyncFilesystem(layout.Lib); err != nil {
			return err
		}
	}
	return errors.Join(durable.Remove(UnitLink), durable.Remove(UnitPath), w.systemd.Reload(ctx))
}
