package supervisor

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/board"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
)

// TestMain lets the test binary play both baton and the program that it supervises.
func TestMain(m *testing.M) {
	switch args := os.Args[1:]; {
	case len(args) == 6 && args[0] == "baton":
		playBaton(layout.Root(args[1]), component.Name(args[2]), baton.Role(args[3]), args[4], args[5])
	case len(args) == 5 && args[0] == "program":
		playProgram(layout.Root(args[1]), args[2], args[3], args[4])
	default:
		m.Run()
	}
}

func playBaton(root layout.Root, name component.Name, role baton.Role, key, behaviour string) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	exists := func(file string) error { _, err := os.Stat(root.Path(file)); return err }
	ready := func(context.Context) error { return exists("ready-" + key) }
	s := &Supervisor{
		Root: root, Component: name, Role: role, Key: key, Output: io.Discard, Log: slog.New(slog.DiscardHandler),
		Command: []string{os.Args[0], "program", string(root), key, behaviour, "$(NODE_NAME)"},
		Profile: Profile{
			Ready: ready, Live: ready, Grace: 200 * time.Millisecond,
			Needs:       "the dependency",
			Dependency:  func(context.Context) error { return exists("dependency") },
			BeforeStart: func(context.Context) error { return os.RemoveAll(root.Path("ready-" + key)) },
		},
	}
	if behaviour == "is missing" {
		s.Command[0] = root.Path("no-such-program")
	}
	if err := s.Run(ctx); err != nil {
		panic(err)
	}
}

// playProgram holds a lock of its own, as a real one would its port, and writes its start in a journal.
func playProgram(root layout.Root, key, behaviour, node string) {
	journal, err := syscall.Open(root.Path("journal"), syscall.O_CREAT|syscall.O_APPEND|syscall.O_WRONLY, 0o600)
	if err != nil {
		panic(err)
	}
	entry := key + "@" + node
	if syscall.Flock(journal, syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		entry = "OVERLAP"
	}
	_, _ = syscall.Write(journal, []byte(entry+"\n"))
	switch behaviour {
	case "exits":
		fmt.Fprintln(os.Stderr, "unknown flag: --nonsense")
		os.Exit(2)
	case "loses its dependency":
		_ = os.Remove(root.Path("dependency"))
		os.Exit(1)
	case "ignores SIGTERM":
		signal.Ignore(syscall.SIGTERM)
	}
	if behaviour != "hangs" {
		_ = os.WriteFile(root.Path("ready-"+key), nil, 0o600)
	}
	time.Sleep(time.Hour)
}

// rig is a node on which revision "old" is proven.
type rig struct {
	*testing.T
	root  layout.Root
	name  component.Name
	board board.Board
}

func newRig(t *testing.T, name component.Name) *rig {
	t.Parallel()
	r := &rig{T: t, root: layout.Root(t.TempDir()), name: name}
	r.board = board.Of(r.root, name)
	r.check(nodestate.NodeFile(r.root).Write(nodestate.Node{Name: "n1"}))
	r.check(r.board.SetLedger(baton.Ledger{Proven: "old"}))
	r.write("dependency", "")
	return r
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) write(file, content string) {
	r.Helper()
	r.check(os.WriteFile(r.root.Path(file), []byte(content), 0o600))
}

func (r *rig) start(role baton.Role, key, behaviour string) *exec.Cmd {
	r.Helper()
	process := exec.CommandContext(r.Context(), os.Args[0], "baton", string(r.root), string(r.name), string(role), key, behaviour)
	process.Stderr, process.Env = os.Stderr, append(os.Environ(), "SETTING=value", "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	process.Cancel = func() error { return process.Process.Signal(syscall.SIGTERM) }
	r.check(process.Start())
	r.Cleanup(func() {
		if _ = process.Wait(); process.ProcessState.ExitCode() > 0 {
			r.Errorf("the baton of %s ended with %s", key, process.ProcessState)
		}
	})
	return process
}

// until returns the contender once it is as wanted.
func (r *rig) until(key, what string, wanted func(baton.Contender) bool) baton.Contender {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		for _, c := range r.board.View().Contenders {
			if c.Key == key && wanted(c) {
				return c
			}
		}
	}
	r.Fatalf("%s never %s: %+v", key, what, r.board.View())
	return baton.Contender{}
}

func (r *rig) serves(key string) baton.Contender {
	r.Helper()
	return r.until(key, "served", func(c baton.Contender) bool { return c.Alive && c.Phase == baton.Ready })
}

func (r *rig) waitsFor(key, what string) {
	r.Helper()
	r.until(key, "waited for "+what, func(c baton.Contender) bool { return c.Phase == baton.Waiting && strings.Contains(c.WaitingFor, what) })
}

func (r *rig) releases(key string) baton.Exit {
	r.Helper()
	return *r.until(key, "released the baton", func(c baton.Contender) bool { return c.Last != nil }).Last
}

// offer has the proven checkpoint serve, and then grants the parent "pod".
func (r *rig) offer(checkpoint, parent string, inputs ...baton.Input) *exec.Cmd {
	r.Helper()
	r.start(baton.Checkpoint, "old", checkpoint)
	process := r.start(baton.Parent, "pod", parent)
	r.serves("old")
	r.until("pod", "announced itself", func(c baton.Contender) bool { return c.Phase == baton.Announced })
	r.check(r.board.SetGrant(baton.Grant{ID: "g", Pod: "pod", Revision: "new", At: board.Now(), Inputs: inputs}))
	return process
}

// ran checks which programs have started, in order, and that no two overlapped.
func (r *rig) ran(keys ...string) {
	r.Helper()
	journal, _ := os.ReadFile(r.root.Path("journal"))
	if got := strings.Fields(strings.ReplaceAll(string(journal), "@n1", "")); !slices.Equal(got, keys) {
		r.Errorf("ran %v, want %v", got, keys)
	}
}
