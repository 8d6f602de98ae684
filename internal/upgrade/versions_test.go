package upgrade

import (
	"testing"
)

func TestTheWayUp(t *testing.T) {
	w := newWorld(t, old)
	p := w.finish(Request{To: next, Pins: map[string]string{etcd: "3.7.1-0"}})
	const want = `Check the control plane
Pull the images
Take a snapshot
Take etcd from 3.7.0-0 to 3.7.1-0
Take kube-apiserver from v1.36.3 to v1.37.2 emulating 1.36
Take kube-controller-manager from v1.36.3 to v1.37.2 emulating 1.36
Take kube-scheduler from v1.36.3 to v1.37.2 emulating 1.36
Take kube-apiserver from v1.37.2 emulating 1.36 to v1.37.2!
Take kube-controller-manager from v1.37.2 emulating 1.36 to v1.37.2
Take kube-scheduler from v1.37.2 emulating 1.36 to v1.37.2
Take kube-proxy from v1.36.3 to v1.37.2
Take coredns from v1.14.2 to v1.14.6
Verify the cluster`
	if got := transcript(p); got != want {
		t.Fatal(got)
	}
	w.isAt(next)
	says(t, p.Lagging, "{n1 v1.36.3} {w1 v1.36.3}")
	says(t, w.plan(Request{To: old}).Refusals, "cannot go down", "restore 1.36")
}

// An upgrade is stopped after every one of its writes. Each command that could follow is stopped too, after every fifth.
func TestEveryInterruption(t *testing.T) {
	requests := []Request{{To: next}, {To: next, Hold: true}, {To: old}, {To: "v1.36.1"}, {To: "v1.37.0"}}
	for _, first := range requests[:2] {
		for i, whole := 0, false; !whole; i++ {
			for _, second := range requests {
				for j, done := i%5, false; !done; j += 5 {
					for _, last := range []string{old, next} {
						w := newWorld(t, old)
						whole, done = w.run(w.plan(first), i), true
						if p := w.plan(second); w.allows(p) {
							done = w.run(p, j)
						}
						if p := w.plan(Request{To: last}); w.allows(p) {
							w.run(p, 1000)
							w.isAt(last)
						}
					}
				}
			}
		}
	}
}

// allows takes one refusal only: that of the way down, once the window has been closed.
func (w *world) allows(p Plan) bool {
	w.t.Helper()
	if len(p.Refusals) == 0 {
		return true
	}
	if closed := w.stored == 37 || w.Record.Move != nil && w.Record.Move.Closed; !closed || minorOf(p.To) != 36 {
		w.t.Fatalf("%s is refused at %+v: %q", p.To, w.Record.Move, p.Refusals)
	}
	says(w.t, p.Refusals, "restore 1.36")
	return false
}

func TestTheWindow(t *testing.T) {
	held := func() *world {
		w := newWorld(t, old)
		p := w.finish(Request{To: next, Hold: true})
		says(t, transcript(p), "!!", "!kube-proxy", "!coredns")
		says(t, w.Record.Unfinished(), "is held", "--to "+next)
		if again := w.plan(Request{To: next, Hold: true}); p.Window != "1.36" || len(p.Lagging)+len(again.Steps) > 0 {
			t.Fatalf("%+v, and then %+v", p, again)
		}
		return w
	}
	says(t, transcript(held().plan(Request{To: old})),
		"snapshot\nTake kube-scheduler from v1.37.2 emulating 1.36 to v1.36.3\nTake kube-controller-manager from v1.37.2 emulating 1.36 to v1.36.3\nTake kube-apiserver")
	says(t, transcript(held().plan(Request{To: next})), "Take a snapshot")
	says(t, transcript(held().plan(Request{Pins: map[string]string{etcd: "3.7.1-0"}})), "etcd", "!kube-")
	says(t, held().plan(Request{To: "v1.35.4"}).Refusals, "cannot go down", "no upgrade has taken a snapshot of 1.35")
	says(t, held().plan(Request{To: "v1.38.0"}).Refusals, "first run: bootstrap upgrade --to "+next)

	w := held()
	w.Nodes[1].Kubelet = next
	says(t, w.plan(Request{To: old}).Refusals, "kubelet v1.37.2 on w1", "too new")
	w = held()
	w.History = append(w.History, Setting{Version: next})
	says(t, w.plan(Request{To: old}).Refusals, "may have run as 1.37")
	says(t, w.plan(Request{To: next}).Data, "1.37")
}

func TestRefusals(t *testing.T) {
	checkpoint := func(name, version string) func(*world) {
		return func(w *world) {
			w.edit(name, func(c *Component) {
				c.Copies = append(c.Copies, Copy{Where: "in a checkpoint on n2", Setting: Setting{Version: version}})
			})
		}
	}
	pinned := func(name, version string) func(*world) {
		return func(w *world) {
			w.edit(name, func(c *Component) { c.Pinned, c.Stored.Version, c.Copies[0].Version = true, version, version })
		}
	}
	up := Request{To: next}
	for _, row := range []struct {
		arrange func(*world)
		request Request
		want    string
	}{
		{nil, Request{To: "v1.38.0"}, "one minor version at a time"},
		{nil, Request{To: "v1.35.4"}, "cannot go down"},
		{nil, Request{Pins: map[string]string{etcd: "3.8.0-0"}}, "migrates the data"},
		{nil, Request{Pins: map[string]string{scheduler: next}}, "too new"},
		{nil, Request{Pins: map[string]string{apiServer: next}}, "same minor version"},
		{nil, Request{Unpin: []string{autoscaler}}, "has no cluster-autoscaler"},
		{pinned(apiServer, old), up, "--unpin kube-apiserver"},
		{pinned(scheduler, "v1.35.4"), up, "kube-scheduler v1.35.4 on n1 cannot work"},
		{checkpoint(kubeProxy, "v1.33.0"), up, "at most 3 minor behind"},
		{checkpoint(kubeProxy, "latest"), up, "names the version"},
		{checkpoint(apiServer, "v1.34.4"), up, "kube-apiserver v1.34.4 in a checkpoint on n2"},
		{func(w *world) { w.Nodes[1].Kubelet = "v1.33.9" }, up, "replace that kubelet first"},
		{func(w *world) { w.Nodes[0].Silence = "off" }, Request{To: "v1.36.4"}, "bootstrap node remove n1"},
		{func(w *world) { w.Build = "b0" }, up, "bootstrap upgrade --keelson"},
		{func(w *world) { w.edit(proxy, func(c *Component) { c.Missing = true }) }, up, "keelson-proxy has been deleted"},
		{func(w *world) { w.edit(apiServer, func(c *Component) { c.Fixed = "own/api:" + old }) }, up, "take that off"},
		{func(w *world) { w.edit(scheduler, func(c *Component) { c.Stored.Emulates = "1.35" }) }, up, "--emulated-version"},
	} {
		w := newWorld(t, old)
		if row.arrange != nil {
			row.arrange(w)
		}
		says(t, w.plan(row.request).Refusals, row.want)
	}
}

func TestSkewThatIsThereStopsNeitherAPatchNorItsCure(t *testing.T) {
	w := newWorld(t, old)
	w.Nodes[1].Kubelet = next
	says(t, transcript(w.finish(Request{To: "v1.36.1"})), "kube-proxy from v1.36.3 to v1.36.1\nTake kube-scheduler", "!!")
	says(t, w.finish(Request{To: next}).Lagging, "n1", "!w1")
}

func TestPins(t *testing.T) {
	w := newWorld(t, old)
	w.finish(Request{Pins: map[string]string{scheduler: old, coreDNS: "v1.14.2"}})
	says(t, transcript(w.finish(Request{To: next})), "kube-proxy", "!kube-scheduler", "!coredns")
	if c := w.Components[scheduler]; !c.Pinned || c.Stored.Version != old {
		t.Fatalf("%+v", c)
	}
	w.run(w.plan(Request{Unpin: []string{scheduler, coreDNS}}), 3)
	says(t, transcript(w.finish(Request{To: next})), "Finish taking kube-scheduler", "coredns from v1.14.2 to v1.14.6", "!snapshot")
	w.isAt(next)

	w = newWorld(t, old)
	w.edit(coreDNS, func(c *Component) { c.Stored.Version = "v1.13.0" })
	says(t, w.plan(Request{To: next}).Notes, "coredns is pinned at v1.13.0")
}

func TestEventsMoveWithEtcd(t *testing.T) {
	w := newWorld(t, old)
	events := w.Components[etcd]
	events.Follows = true
	w.Components[eventsEtcd] = events
	says(t, transcript(w.plan(Request{Pins: map[string]string{etcd: "3.7.1-0"}})), "Take etcd and etcd-events from")
}

func TestRecordOfAnotherFormat(t *testing.T) {
	for key, want := range map[string]string{"v2.json": "one format", recordKey: "damaged"} {
		_, err := Decode(map[string]string{key: "{"})
		says(t, err, want)
	}
}
