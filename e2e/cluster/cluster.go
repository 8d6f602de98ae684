//go:build linux

// Package cluster holds the verbs in which the scenarios, the demo and the benchmark tell their stories.
//
// A verb that fails ends the story through its T, with the evidence. A program that uses this
// package must call lab.Reexec first.
package cluster

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"keelson.dev/keelson/e2e/lab"
)

// T is the part of *testing.T that a story needs. Main provides one outside tests.
type T interface {
	Name() string
	Context() context.Context
	Helper()
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
}

// Cluster is a lab as one story sees it.
type Cluster struct {
	Lab *lab.Lab
	// Host is where commands run: n1, unless On chose another.
	Host *lab.Host
	// Clients are the administrator's, from Start or Connect on. They connect from inside Host.
	Clients
	// CommandLimit, if set, is how long a command may run. It is for one that rolls out many components.
	CommandLimit time.Duration

	t T
	*state
}

// state is what the views of one lab share.
type state struct {
	// admin holds the administrator's credentials, and proxied each host's clients that use them through its proxy.
	admin   *rest.Config
	proxied map[string]Clients

	outages  atomic.Int64
	misses   []string
	attached []attachment
}

var serial atomic.Int64

// unique returns a name that this process has not used yet.
func unique(prefix string) string { return fmt.Sprintf("%s-%d", prefix, serial.Add(1)) }

// Up returns a fresh one-master cluster that lasts as long as the story.
func Up(t T, renderFlags ...string) *Cluster {
	t.Helper()
	c := Blank(t, lab.Options{})
	c.Render(renderFlags...)
	c.Start()
	return c
}

// Blank returns fresh hosts, by default with the programs from bin/. If the story fails, their logs are saved.
func Blank(t T, options lab.Options) *Cluster {
	t.Helper()
	c := open(t, options)
	t.Cleanup(func() {
		c.reportMisses()
		if t.Failed() {
			c.saveEvidence()
		}
		if !t.Failed() || !c.keep() {
			c.Close()
		}
	})
	return c
}

func open(t T, options lab.Options) *Cluster {
	t.Helper()
	options.Name = unique(fmt.Sprintf("e2e-%d", os.Getpid()))
	options.Programs, options.Progress = cmp.Or(options.Programs, filepath.Join(Checkout(t), "bin")), os.Stderr
	if _, err := os.Stat(filepath.Join(options.Programs, "bootstrap")); err != nil {
		t.Fatalf("%v\n  build the programs first: make", err)
	}
	l, err := lab.Up(t.Context(), options)
	if err != nil {
		t.Fatalf("starting a lab: %v", err)
	}
	return &Cluster{Lab: l, Host: l.Host("n1"), t: t, state: new(state)}
}

// Checkout returns the root of the source tree that holds the working directory.
func Checkout(t T) string {
	t.Helper()
	dir, err := os.Getwd()
	for ; err == nil && dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "e2e", "lab")); err == nil {
			return dir
		}
	}
	t.Fatalf("the working directory is not in Keelson's source tree")
	return ""
}

// Close removes the lab. It may be called again.
func (c *Cluster) Close() {
	if err := c.Lab.Down(context.Background()); err != nil {
		c.t.Errorf("removing the lab: %v", err)
	}
}

// For returns the same cluster, reporting to another story, such as a subtest.
func (c *Cluster) For(t T) *Cluster {
	view := *c
	view.t = t
	return &view
}

// On returns the same cluster as another host sees it: commands run there, and the clients use its proxy.
func (c *Cluster) On(host string) *Cluster {
	c.t.Helper()
	view := *c
	view.Host = c.Lab.Host(host)
	if c.admin != nil {
		view.useProxy()
	}
	return &view
}

// HostNames returns n1 to nN.
func (c *Cluster) HostNames() (names []string) {
	for _, host := range c.Lab.Hosts() {
		names = append(names, host.Name())
	}
	return names
}

// Must ends the story if err is not nil.
func (c *Cluster) Must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("%v", err)
	}
}

// Miss fails the story when it ends. It is for a figure that fell short, and leaves a shared cluster to the next story.
func (c *Cluster) Miss(format string, args ...any) {
	c.t.Helper()
	c.misses = append(c.misses, fmt.Sprintf(format, args...))
	c.t.Logf("MISSED: "+format, args...)
}

func (c *Cluster) reportMisses() {
	for _, miss := range c.misses {
		c.t.Errorf("%s", miss)
	}
	c.misses = nil
}
