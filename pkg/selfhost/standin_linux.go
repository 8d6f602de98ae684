package selfhost

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/board"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/embedded"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/supervisor"
)

const (
	// boardPace is the time between looks at the boards, which are in memory.
	boardPace = 25 * time.Millisecond
	// hopeless is how many failures in a row show that a temporary program will not start.
	hopeless = 3
)

// openEtcd starts the two stand-ins that need no kubelet: etcd and the proxy.
func (s *starter) openEtcd(ctx context.Context) error {
	s.standIn(component.Proxy, s.programs.Path("proxy"))
	member := s.node.Etcd
	if member == nil {
		s.progress.Note("etcd is external")
		return nil
	}
	if handedOver(component.Etcd) {
		return nil
	}
	if !member.HasRun {
		// etcd may never recover from a founding that was cut short. What that left holds no data: the directory
		// was empty when the machine was claimed, and nothing writes to a member until it is recorded as having run.
		if err := durable.Remove(ownMember); err != nil {
			return err
		}
	}
	if err := durable.MkdirAll(layout.EtcdData, 0o700); err != nil {
		return err
	}
	bootstrap, err := s.programs.Bootstrap()
	if err != nil {
		return err
	}
	s.standIn(component.Etcd, bootstrap, embedded.Command)
	if err := s.awaitServing(ctx, component.Etcd); err != nil || member.HasRun {
		return err
	}
	// etcd syncs its files but not every directory above them. No client is started before both are certain.
	if err := host.SyncFilesystem(layout.EtcdData); err != nil {
		return err
	}
	member.HasRun = true
	return nodestate.NodeFile(root).Write(s.node)
}

// standIn contends for a baton with a program on the host, until the stand-ins are dismissed.
func (o *operation) standIn(name component.Name, command ...string) {
	if handedOver(name) {
		return
	}
	contender := &supervisor.Supervisor{
		Root: root, Component: name, Role: baton.Temporary, Key: fmt.Sprint("start-", os.Getpid()), Command: command,
		Profile: supervisor.ProfileOf(root, name, command), Output: io.Discard, Log: slog.New(slog.DiscardHandler),
	}
	o.standIns.Go(func() {
		if err := contender.Run(o.standInLife); err != nil {
			o.progress.Note(fmt.Sprintf("the temporary %s has ended: %v", name, err))
		}
	})
}

// awaitServing waits until anybody serves each component, and fails as soon as a temporary one has no hope.
func (o *operation) awaitServing(ctx context.Context, names ...component.Name) error {
	err := o.await(ctx, boardPace, func() (string, error) {
		for _, name := range names {
			view := board.Of(root, name).View()
			if view.Holder().Phase == baton.Ready {
				continue
			}
			if err := hopeOfTemporary(name, view); err != nil {
				return "", err
			}
			waitingFor := string(name)
			for _, c := range view.Contenders {
				if c.Alive && c.WaitingFor != "" && view.Now.Sub(c.Since) > 5*time.Second {
					waitingFor = fmt.Sprintf("%s: %s", name, c.WaitingFor)
				}
			}
			return waitingFor, nil
		}
		return "", nil
	})
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w%s", err, o.evidence(ctx, names))
	}
	return err
}

// hopeOfTemporary returns why a component's temporary program will not start, or nil while it still may.
func hopeOfTemporary(name component.Name, view baton.View) error {
	for _, c := range view.Contenders {
		if c.Alive && c.Role == baton.Temporary && c.Strikes >= hopeless && c.Last.Failed {
			return fmt.Errorf("the temporary %s %s%s", name, c.Last.Reason, quoted(c.Last.Log))
		}
	}
	return nil
}
