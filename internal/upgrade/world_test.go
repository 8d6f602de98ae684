package upgrade

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

const (
	old   = "v1.36.3"
	next  = "v1.37.2"
	build = "b1"
)

// world is a cluster that carries plans out as the real one does, and can be stopped in any step.
type world struct {
	Cluster
	t *testing.T
	// stored is the latest minor version as which an API server has run.
	stored int
}

func newWorld(t *testing.T, kubernetes string) *world {
	w := &world{t: t, stored: minorOf(kubernetes), Cluster: Cluster{Kubernetes: kubernetes, Build: build, Level: snapshotLevel, Components: map[string]Component{}}}
	versions := map[string]string{etcd: "3.7.0-0", coreDNS: "v1.14.2", flannel: "v0.28.11", controller: build, checkpointer: build, proxy: build}
	for _, name := range []string{etcd, apiServer, controllerManager, scheduler, kubeProxy, flannel, coreDNS, controller, checkpointer, proxy} {
		setting := Setting{Version: cmp.Or(versions[name], kubernetes)}
		one := Copy{Where: "on n1", Setting: setting}
		if name != kubeProxy && name != coreDNS {
			one.Build = build
		}
		w.Components[name] = Component{Stored: setting, Copies: []Copy{one}}
	}
	w.edit(coreDNS, func(c *Component) { c.Defaults = map[int]string{36: "v1.14.2", 37: "v1.14.6"} })
	w.edit(etcd, func(c *Component) { c.Defaults = map[int]string{36: "3.7.0-0", 37: "3.7.0-0"} })
	w.Nodes = []Node{
		{Name: "n1", Kubelet: kubernetes, Architecture: "amd64", Runs: slices.Collect(maps.Keys(w.Components))},
		{Name: "w1", Kubelet: kubernetes, Architecture: "amd64", Runs: []string{checkpointer, proxy, kubeProxy, flannel, coreDNS}},
	}
	return w
}

func (w *world) edit(name string, change func(*Component)) {
	component := w.Components[name]
	change(&component)
	w.Components[name] = component
}

func (w *world) plan(r Request) Plan { return ToVersions(w.Cluster, r, build) }

// run makes at most so many writes of a plan, and reports whether that was all of them.
func (w *world) run(p Plan, limit int) bool {
	w.t.Helper()
	if len(p.Refusals) > 0 {
		w.t.Fatalf("refused: %q", p.Refusals)
	}
	var writes []func()
	for _, step := range p.Steps {
		tell := func() { w.tell(step.State) }
		store := func() { w.store(step.Versions) }
		switch step.Action {
		case Save:
			writes = append(writes, func() { w.Record = w.Record.WithSnapshot(Snapshot{Minor: p.Data, Restore: "restore " + p.Data}) })
		case Prepare:
			writes = append(writes, tell)
		case Roll:
			writes = append(writes, tell, store, func() { w.start(step) }, func() { w.prove(step) })
		case Finish:
			writes = append(writes, store, tell)
		}
	}
	for _, write := range writes[:min(limit, len(writes))] {
		write()
		w.check()
	}
	return limit >= len(writes)
}

func (w *world) finish(r Request) Plan {
	w.t.Helper()
	p := w.plan(r)
	w.run(p, 1000)
	return p
}

func (w *world) tell(state State) {
	w.Record.State = state
	var err error
	if w.Record, err = Decode(w.Record.Encode()); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) store(versions *Versions) {
	if versions == nil {
		return
	}
	w.Kubernetes = versions.Kubernetes
	for name, told := range versions.Components {
		w.edit(name, func(c *Component) {
			c.Stored, c.Pinned = Setting{cmp.Or(told.Version, w.Kubernetes), told.Emulates}, FollowsKubernetes(name) && told.Version != ""
		})
	}
}

func (w *world) start(step Step) {
	for _, name := range step.Components {
		w.edit(name, func(c *Component) {
			started := Copy{Where: "on trial", Setting: c.Stored, Build: c.Copies[0].Build}
			if rebuild := step.State.Rebuild; rebuild != nil && started.Build != "" {
				started.Build = rebuild.Of(name)
			}
			c.Copies = append(slices.Clone(c.Copies), started)
			if name == apiServer {
				w.History, w.stored = append(w.History, c.Stored), max(w.stored, c.Stored.acts())
			}
		})
	}
}

func (w *world) prove(step Step) {
	for _, name := range step.Components {
		w.edit(name, func(c *Component) { c.Copies = c.Copies[len(c.Copies)-1:] })
	}
}

// check states upstream's rules afresh, for every pair of copies that could run together.
func (w *world) check() {
	w.t.Helper()
	for _, server := range w.Components[apiServer].Copies {
		if minorOf(server.Version) < w.stored {
			w.t.Fatalf("kube-apiserver %s could start on data of 1.%d", server.Setting, w.stored)
		}
		for _, name := range []string{controllerManager, scheduler, kubeProxy} {
			for _, client := range w.Components[name].Copies {
				if client.acts() > server.acts() || minorOf(client.Version) > minorOf(server.Version) || name != kubeProxy && client.acts() < server.acts()-1 {
					w.t.Fatalf("%s %s runs beside kube-apiserver %s", name, client.Setting, server.Setting)
				}
			}
		}
	}
}

// isAt ends the test unless Kubernetes' four components wholly have the version, and nothing of the upgrade is left.
func (w *world) isAt(version string) {
	w.t.Helper()
	for _, name := range []string{apiServer, controllerManager, scheduler, kubeProxy} {
		c := w.Components[name]
		if want := (Setting{Version: version}); c.Pinned || c.Stored != want || slices.ContainsFunc(c.Copies, func(c Copy) bool { return c.Setting != want }) {
			w.t.Fatalf("%s is %+v, and should be %s", name, c, version)
		}
	}
	if again := w.plan(Request{To: version}); w.Kubernetes != version || w.Record.Move != nil || len(again.Steps) > 0 {
		w.t.Fatalf("the cluster is %s, with %+v and the steps %+v left", w.Kubernetes, w.Record.Move, again.Steps)
	}
}

func transcript(p Plan) string {
	var lines []string
	for _, step := range p.Steps {
		lines = append(lines, step.Title+map[bool]string{true: "!"}[step.Irreversible])
	}
	return strings.Join(lines, "\n")
}

// says ends the test unless the value's text has each part, or lacks those that begin with "!".
func says(t *testing.T, value any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if wanted, absent := strings.CutPrefix(part, "!"); strings.Contains(fmt.Sprint(value), wanted) == absent {
			t.Fatalf("want %q in:\n%v", part, value)
		}
	}
}
