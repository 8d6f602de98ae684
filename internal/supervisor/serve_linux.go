package supervisor

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/board"
	"keelson.dev/keelson/internal/wake"
)

// hungAfter is how long a program that once answered may fail its liveness probe before it is restarted.
const hungAfter = 30 * time.Second

// serve runs the program until it exits, has to give way or ctx ends.
func (s *Supervisor) serve(ctx context.Context, held *os.File, command []string) baton.Exit {
	if err := s.Profile.BeforeStart.run(ctx); err != nil {
		s.Log.Info("starting without preparation", "error", err)
	}
	command, unopened := divertAudit(s.Root, command)
	if unopened != nil {
		s.Log.Warn("the audit log goes to this container's log until the next start", "error", unopened)
	}
	var words lastWords
	program := exec.Command(command[0], command[1:]...)
	program.Stdout = io.MultiWriter(&words, s.Output)
	program.Stderr, program.WaitDelay = program.Stdout, s.Profile.Grace
	// The program shares the lock, so it can never overlap its successor, even if baton dies first.
	program.ExtraFiles = []*os.File{held}
	program.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	if err := program.Start(); err != nil {
		return baton.Exit{At: board.Now(), Failed: true, Reason: "could not be started: " + err.Error()}
	}

	var helpers sync.WaitGroup
	running, ended := context.WithCancel(context.WithoutCancel(ctx))
	helpers.Go(func() { _ = program.Wait(); ended() })
	health := &monitor{profile: s.Profile, changed: s.changed.Set}
	helpers.Go(func() { health.run(running) })

	exit := s.supervise(ctx, running, health, &effort{used: func() time.Duration { return processorTime(program.Process.Pid) }})
	if exit != nil {
		s.stop(running, program.Process, health.read().ready)
	}
	// The whole group, since whatever the program left behind would keep the lock.
	_ = syscall.Kill(-program.Process.Pid, syscall.SIGKILL)
	helpers.Wait()
	if exit == nil {
		exit = &baton.Exit{Failed: true, Reason: describe(program.ProcessState)}
		if health.dependencyFailedLately() || s.Profile.Dependency.run(ctx) != nil {
			exit.Failed, exit.Reason = false, exit.Reason+" while its dependency was down"
		}
	} else if exit.Failed && health.read().problem != "" {
		exit.Reason += ": " + health.read().problem
	}
	exit.At = board.Now()
	if exit.Failed {
		exit.Log = words.lines()
	}
	s.me.WaitingFor = ""
	return *exit
}

// stop asks the program to end, and returns when it has or its time is up.
func (s *Supervisor) stop(running context.Context, program *os.Process, ready bool) {
	s.enter(baton.Unready, "its program to stop")
	terminate := sync.OnceFunc(func() { _ = program.Signal(syscall.SIGTERM) })
	if ready && s.Profile.Leave != nil {
		if err := s.Profile.Leave(running, terminate); err != nil {
			s.Log.Warn("stopping all the same", "error", err)
		}
	}
	terminate()
	wake.Pause(running, s.Profile.Grace)
}

// supervise returns why the program has to be stopped, or nil once it has ended by itself.
func (s *Supervisor) supervise(ctx, running context.Context, health *monitor, work *effort) *baton.Exit {
	for {
		state, pause := health.read(), idleLook
		switch {
		case state.ready && s.me.Phase != baton.Ready:
			if s.me.StartUp == 0 {
				s.me.StartUp = board.Now().Sub(s.me.TookAt)
			}
			s.enter(baton.Ready, "")
			s.Log.Info("ready", "startUp", s.me.StartUp.Round(time.Millisecond))
		case !state.ready:
			pause = 250 * time.Millisecond
			if s.me.Phase == baton.Ready || state.ailingFor() > idleLook {
				s.enter(baton.Unready, state.problem)
			}
		}
		if s.me.Excused != state.excused {
			s.me.Excused = state.excused
			s.publish(s.me)
		}
		if s.released() {
			return &baton.Exit{Reason: "the node has given up its role"}
		}
		if s.board.IsAside() {
			return &baton.Exit{Reason: "gave way to a static pod"}
		}
		view := s.look()
		if baton.MayAdopt(view, s.me) {
			s.publish(baton.Adopt(view, s.me))
			continue
		}
		if exit := baton.MustStop(view, s.me, work.stuckFor(time.Now(), state.ailingFor(), view.Leniency())); exit != nil {
			return exit
		}
		if state.hung && state.ailingFor() >= hungAfter {
			return &baton.Exit{Failed: true, Reason: "stopped answering"}
		}
		select {
		case <-running.Done():
			return nil
		case <-ctx.Done():
			return &baton.Exit{Reason: "its pod was stopped"}
		case <-s.changed:
		case <-time.After(pause):
		}
	}
}

func describe(state *os.ProcessState) string {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		if status.Signal() == syscall.SIGKILL {
			return "was killed, as by a memory limit"
		}
		return "ended on the signal " + status.Signal().String()
	}
	return fmt.Sprintf("exited with status %d", state.ExitCode())
}
