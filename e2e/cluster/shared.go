//go:build linux

package cluster

import "keelson.dev/keelson/e2e/lab"

// Test is a story that can be skipped.
type Test interface {
	T
	Skipf(format string, args ...any)
}

// Shared lends one cluster to stories in turn. It is built when the first needs it, and again after one fails.
type Shared struct {
	hosts       int
	build       func(*Cluster)
	current     *Cluster
	unbuildable bool
	kept        bool
}

// Share returns a cluster for the subtests of t. build gets a blank host; nil stands for Render and Start.
func Share(t T, build func(*Cluster)) *Shared { return ShareHosts(t, 1, build) }

// ShareHosts is Share for a lab of several hosts.
func ShareHosts(t T, hosts int, build func(*Cluster)) *Shared {
	if build == nil {
		build = func(c *Cluster) {
			c.Render()
			c.Start()
		}
	}
	s := &Shared{hosts: hosts, build: build}
	t.Cleanup(func() { s.discard(t) })
	return s
}

// Use returns the cluster. A story that passes must leave it healthy.
func (s *Shared) Use(t Test) *Cluster {
	t.Helper()
	switch {
	case s.kept:
		t.Skipf("the cluster is kept as the first failure left it")
	case s.unbuildable:
		t.Fatalf("the cluster could not be built: see the first failure")
	}
	t.Cleanup(func() { s.takeBack(t) })
	if s.current == nil {
		s.unbuildable = true
		s.current = open(t, lab.Options{Hosts: s.hosts})
		s.build(s.current)
		s.unbuildable = false
	}
	return s.current.For(t)
}

func (s *Shared) takeBack(t T) {
	if s.current == nil {
		return
	}
	c, spoilt := s.current.For(t), t.Failed()
	c.reportMisses()
	if t.Failed() {
		c.saveEvidence()
	}
	if !spoilt {
		return
	}
	if s.kept = c.keep(); s.kept {
		s.current = nil
	}
	s.discard(t)
}

func (s *Shared) discard(t T) {
	if s.current != nil {
		s.current.For(t).Close()
		s.current = nil
	}
}
