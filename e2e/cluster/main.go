//go:build linux

package cluster

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"syscall"
)

// Main tells a story outside a test, on standard error, and returns the program's exit status.
// It cleans up after a failure or an interrupt too.
func Main(name string, story func(T)) int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	p := &program{name: name, ctx: ctx}
	// Fatalf ends its goroutine, as in a test.
	var running sync.WaitGroup
	running.Go(func() { story(p) })
	running.Wait()
	for _, cleanup := range slices.Backward(p.cleanups) {
		running.Go(cleanup)
		running.Wait()
	}
	if p.failed {
		return 1
	}
	return 0
}

type program struct {
	name     string
	ctx      context.Context
	cleanups []func()
	failed   bool
}

func (p *program) Name() string             { return p.name }
func (p *program) Context() context.Context { return p.ctx }
func (p *program) Helper()                  {}
func (p *program) Cleanup(f func())         { p.cleanups = append(p.cleanups, f) }

// Failed is false after an interrupt, when nobody wants to wait for logs.
func (p *program) Failed() bool { return p.failed && p.ctx.Err() == nil }

func (p *program) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, "  "+format+"\n", args...) }

func (p *program) Errorf(format string, args ...any) {
	p.failed = true
	fmt.Fprintf(os.Stderr, "%s: %s\n", p.name, fmt.Sprintf(format, args...))
}

func (p *program) Fatalf(format string, args ...any) {
	p.Errorf(format, args...)
	runtime.Goexit()
}
