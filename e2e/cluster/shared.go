//go:build linux

package cluster

import "keelson.dev/keelson/e2e/lab"

// Shared lends one cluster to stories in turn. It is built when the first needs it, and again after one fails.
type Shared struct {
	build       func(*Cluster)
	current     *Cluster
	unbuildable bool
}

// Share returns a cluster for the subtests of t. build gets a blank host; nil stands for Render and Start.
func Share(t T, build func(*Cluster)) *Shared {
	if build == nil {
		build = func(c *Cluster) {
			c.Render()
			c.Start()
		}
	}
	s := &Shared{build: build}
	t.Cleanup(func() { s.discard(t) })
	return s
}

// Use returns the cluster. A story that passes must leave it healthy.
func (s *Shared) Use(t T) *Cluster {
	t.Helper()
	if s.unbuildable {
		t.Fatalf("the cluster could not be built: see the first failure")
	}
	t.Cleanup(func() {
		if t.Failed() && s.current != nil {
			s.current.For(t).saveEvidence()
			s.discard(t)
		}
	})
	if s.current == nil {
		s.unbuildable = true
		s.current = open(t, lab.Options{})
		s.build(s.current)
		s.unbuildable = false
	}
	return s.current.For(t)
}

func (s *Shared) discard(t T) {
	if s.current != nil {
		s.current.For(t).Close()
		s.current = nil
	}
}
