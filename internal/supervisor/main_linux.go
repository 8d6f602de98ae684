package supervisor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/board"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/daemon"
	"keelson.dev/keelson/internal/wake"
)

const help = `Run a boot-path component's program while this container holds its lock on the node

Usage:
  baton PROGRAM [ARGUMENT...]

` + baton.ComponentVariable + ` names the component, and ` + baton.PodVariable + ` the pod.
A static pod also has ` + baton.RoleVariable + `, and a checkpoint ` + baton.RevisionVariable + `.`

// RunInContainer supervises a command as the contender that the container's environment describes.
func RunInContainer(ctx context.Context, command []string) error {
	// Every other argument is the program's.
	if len(command) == 1 && (command[0] == "--help" || command[0] == "-h") {
		daemon.Flags("baton", help).Usage()
		return nil
	}
	// A dozen of these idle on a master. Go's variables in the environment are meant for the program.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(25)
	name := component.Name(os.Getenv(baton.ComponentVariable))
	s := &Supervisor{
		Component: name, Role: baton.Role(os.Getenv(baton.RoleVariable)),
		Command: command, Profile: ProfileOf("", name, command), Output: os.Stderr,
	}
	switch s.Role {
	case "":
		s.Role, s.Key = baton.Parent, os.Getenv(baton.PodVariable)
	case baton.Checkpoint:
		s.Key = os.Getenv(baton.RevisionVariable)
	case baton.Temporary:
		s.Key = os.Getenv(baton.PodVariable)
	}
	switch {
	case len(command) == 0:
		return errors.New("no program is named\n  see: baton --help")
	case !name.OnBootPath():
		return fmt.Errorf("%s is %q, which is not one of %v\n  see: baton --help", baton.ComponentVariable, name, component.BootPath())
	case s.Key == "":
		return fmt.Errorf("%s, %s and %s do not describe a contender\n  see: baton --help", baton.RoleVariable, baton.PodVariable, baton.RevisionVariable)
	}
	s.Log = slog.New(slog.NewTextHandler(os.Stderr, nil)).With("baton", name, "role", s.Role)

	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if s.Role == baton.Parent {
		helpers.Go(func() { answerKubelet(ctx, name, s.Key) })
	}
	return s.Run(ctx)
}

// answerKubelet reports a parent ready only while it serves a proven revision, so that a
// rollout goes no further until then.
func answerKubelet(ctx context.Context, name component.Name, pod string) {
	server := &http.Server{
		Addr:              fmt.Sprintf("127.0.0.1:%d", name.ReadinessPort()),
		ReadHeaderTimeout: 5 * time.Second,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			view := board.Of("", name).View()
			switch me := view.Find(baton.Parent, pod); {
			case me.Phase != baton.Ready:
				http.Error(w, "not serving; see bootstrap status", http.StatusServiceUnavailable)
			case me.Revision == "" || me.Revision != view.Ledger.Proven:
				http.Error(w, "serving, but not yet proven", http.StatusServiceUnavailable)
			}
		}),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	// The port is taken for as long as the pod that this one replaces is still stopping.
	for !errors.Is(server.ListenAndServe(), http.ErrServerClosed) && wake.Pause(ctx, 250*time.Millisecond) {
	}
}
