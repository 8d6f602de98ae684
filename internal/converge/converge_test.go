package converge

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/internal/roster"
)

const (
	master = roster.ControlPlane
	worker = roster.Role("")
)

// scene is what a plan goes by, as a test sets it up.
type scene struct {
	Wish
	Cluster Cluster
}

// blank returns hosts n1, n2 and so on, which have nothing of Keelson.
func blank(roles ...roster.Role) *scene {
	s := &scene{Wish: Wish{Kubernetes: "v1.36.3", Build: "b1", AssetDir: "assets"}, Cluster: Cluster{Kubernetes: "v1.36.3", Build: "b1"}}
	for _, role := range roles {
		s.declare(role)
	}
	return s
}

func (s *scene) declare(role roster.Role) *Host {
	name := fmt.Sprint("n", len(s.Hosts)+1)
	s.Hosts = append(s.Hosts, Host{
		Name: name, Role: role, Address: netip.AddrFrom4([4]byte{192, 0, 2, byte(11 + len(s.Hosts))}),
		Machine: &Machine{BootID: name, Hostname: name, Architecture: "amd64", Programs: Lacking},
	})
	return s.host(name)
}

// built returns the same hosts as a finished cluster.
func built(roles ...roster.Role) *scene {
	s := blank(roles...)
	for _, h := range s.Hosts {
		h.Machine.Programs = Installed
		s.enrol(h, h.Role)
	}
	return s
}

func (s *scene) enrol(h Host, role roster.Role) {
	h.Machine.HasKey, h.Machine.Claim = true, &Claim{Cluster: "ca", Name: h.Name, Address: h.Address, Server: role != worker, Joined: true}
	m := Member{Name: h.Name, Registered: true, HasNode: true, Answers: true, Listed: role != worker, Serving: role != worker}
	if role != worker {
		m.Roles = []roster.Role{role}
	}
	s.forget(h.Name)
	s.Cluster.Members = append(s.Cluster.Members, m)
}

func (s *scene) forget(name string) {
	s.Cluster.Members = slices.DeleteFunc(s.Cluster.Members, func(m Member) bool { return m.Name == name })
}

func (s *scene) drop(name string) {
	s.Hosts = slices.DeleteFunc(s.Hosts, func(h Host) bool { return h.Name == name })
}

func (s *scene) machine(name string) *Machine { return s.host(name).Machine }
func (s *scene) member(name string) *Member   { return s.Cluster.member(name) }

func (s *scene) wipe(name string) {
	m := s.machine(name)
	m.Claim, m.HasKey, s.member(name).Answers = nil, false, false
}

func (s *scene) version(v string) { s.Kubernetes, s.VersionGiven = v, true }

func (s *scene) kubelets(state Kubelet) {
	for _, h := range s.Hosts {
		h.Machine.Kubelet = state
	}
}

func (s *scene) plan() Plan {
	switch origin := Identify(s.Wish); {
	case len(origin.Refusals) > 0:
		return Plan{Refusals: origin.Refusals}
	case origin.Founder != "":
		return Found(s.Wish, origin.Founder)
	}
	return Change(s.Wish, s.Cluster)
}

// transcript marks with ? the steps that ask first.
func transcript(p Plan) string {
	var steps []string
	for _, step := range p.Steps {
		text := strings.Join(append([]string{string(step.Action)}, step.Nodes...), " ")
		for mark, applies := range map[string]bool{"?": step.Question != "", " as workers": step.AsWorkers, " but versions": step.KeepVersions} {
			if applies {
				text += mark
			}
		}
		steps = append(steps, text)
	}
	return strings.Join(steps, "; ")
}

type story struct {
	name   string
	scene  *scene
	change func(*scene)
	want   string
}

func four() *scene { return built(master, master, master, worker) }

func TestPlans(t *testing.T) {
	starting := func(s *scene) {
		s.enrol(*s.host("n2"), master)
		s.Keys, s.machine("n2").Claim.Starting, s.machine("n2").Programs = "ca", true, Installed
	}
	for _, tc := range []story{
		{"blank hosts", blank(worker, master, master), func(*scene) {}, "install n1 n2 n3; start n2; join n1 n3"},
		{"blank hosts and a kubelet", blank(master, worker), func(s *scene) { s.kubelets(Differs) }, "install n1 n2; install-kubelet n1 n2; start n1; join n2"},
		{"a start that was cut short goes on where it began", blank(master, master), starting, "install n1; start n2; apply; join n1"},
		{"a start that was cut short, and a kubelet", blank(master, master), func(s *scene) { starting(s); s.kubelets(Differs) },
			"install n1; install-kubelet n1; start n2; apply; join n1; replace-kubelet n2?"},
		{"nothing to do", four(), func(*scene) {}, ""},
		{"a new node", four(), func(s *scene) { s.declare(worker); s.Cluster.Reconfigured = true }, "install n5; apply; join n5"},
		{"a join that was cut short", four(), func(s *scene) { s.machine("n4").Claim.Joined = false }, "join n4"},
		{"a join that was cut short once admitted", four(), func(s *scene) {
			s.machine("n4").Claim, *s.member("n4") = nil, Member{Name: "n4"}
		}, "join n4"},
		{"a master that has yet to serve", four(), func(s *scene) { s.member("n3").Serving = false }, "promote n3"},
		{"a deleted Node", four(), func(s *scene) { s.member("n3").HasNode, s.member("n3").Roles = false, nil }, "join n3"},
		{"a worker that was removed, and is back in the file", four(), func(s *scene) { s.forget("n4") }, "join n4"},
		{"a role is gained before one is lost", four(), func(s *scene) { s.host("n1").Role, s.host("n4").Role = worker, master }, "promote n4; demote n1?"},
		{"a demotion that was cut short", four(), func(s *scene) { s.host("n1").Role, s.member("n1").Roles = worker, nil }, "demote n1?"},
		{"a master becomes an API node", four(), func(s *scene) { s.host("n3").Role = roster.APIServer }, "demote n3?; promote n3"},
		{"an API node becomes a master", built(master, roster.APIServer), func(s *scene) { s.host("n2").Role = master }, "promote n2"},
		{"which then has both labels", four(), func(s *scene) { s.member("n2").Roles = []roster.Role{master, roster.APIServer} }, ""},
		{"a node that the file drops stays", four(), func(s *scene) { s.drop("n4") }, ""},
		{"a living master goes after its successor has come", four(), func(s *scene) {
			s.declare(master)
			s.drop("n1")
			s.Remove = []string{"n1"}
		}, "install n5; join n5; remove n1?"},
		{"a dead one goes first, and with it the objections that it caused", four(), func(s *scene) {
			s.declare(master)
			s.drop("n1")
			s.Remove, s.member("n1").Answers, s.Cluster.Reconfigured, s.Cluster.Objections = []string{"n1"}, false, true, []string{"n1 is down"}
		}, "install n5; remove n1?; apply; join n5"},
		{"a wiped master", four(), func(s *scene) { s.wipe("n2"); s.Replace = []string{"n2"} }, "remove n2?; join n2"},
		{"--replace and --remove can stay on the command line", four(), func(s *scene) { s.Replace, s.Remove = []string{"n2"}, []string{"n9"} }, ""},
		{"a patch", four(), func(s *scene) { s.version("v1.36.4") }, "upgrade; apply"},
		{"everything at once", built(worker, master), func(s *scene) {
			s.version("v1.37.2")
			s.declare(worker)
			s.kubelets(Differs)
			s.Cluster.Reconfigured = true
		}, "install n3; install-kubelet n3; apply but versions; upgrade?; apply; join n3; replace-kubelet n2?; replace-kubelet n1?"},
		{"an open window is closed only with consent", four(), func(s *scene) {
			s.version("v1.37.2")
			s.Cluster.Kubernetes, s.Cluster.Moving, s.Cluster.Window = "v1.37.2", true, "1.36"
		}, "upgrade?; apply"},
		{"and not by a file that names no version", four(), func(s *scene) {
			s.Kubernetes, s.Cluster.Kubernetes, s.Cluster.Moving, s.Cluster.Window = "v1.37.2", "v1.37.2", true, "1.36"
		}, ""},
		{"another build is left alone", four(), func(s *scene) { s.Build, s.machine("n1").Programs = "b2", Lacking }, ""},
		{"unless asked", four(), func(s *scene) { s.Build, s.Rebuild, s.machine("n1").Programs = "b2", true, Lacking }, "install n1; upgrade-keelson"},
		{"nodes need no programs from here", four(), func(s *scene) { s.machine("n1").Programs, s.machine("n2").Programs = Unavailable, Obstructed }, ""},
		{"etcd moves to new machines", four(), func(s *scene) {
			s.declare(roster.Etcd)
			s.declare(worker)
			s.Shape.DedicatedEtcd, s.Cluster.Reconfigured, s.Cluster.Objections = true, true, []string{"n5 has not joined"}
		}, "install n5 n6; join n5 as workers; apply; join n6"},
		{"what is drained already comes first", four(), func(s *scene) {
			s.kubelets(Same)
			s.machine("n1").Kubelet, s.machine("n4").Kubelet, s.member("n4").Drained, s.member("n2").Drained = Differs, Differs, true, true
		}, "uncordon n2; replace-kubelet n4?; replace-kubelet n1?"},
	} {
		tc.change(tc.scene)
		if p := tc.scene.plan(); transcript(p) != tc.want || len(p.Refusals) > 0 {
			t.Errorf("%s:\n got %s %q\nwant %s", tc.name, transcript(p), p.Refusals, tc.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, tc := range []story{
		{"an unknown host may be the cluster", blank(master, master), func(s *scene) { s.host("n2").Machine = nil }, "n2 could not be asked"},
		{"no master", blank(worker), func(*scene) {}, "control-plane"},
		{"one machine twice", blank(master, worker), func(s *scene) { s.machine("n2").BootID = "n1" }, "one machine"},
		{"one host name", blank(master, roster.Etcd), func(s *scene) { s.machine("n2").Hostname = "N1" }, "set-hostname n2"},
		{"a wrong clock", blank(worker, master), func(s *scene) { s.machine("n1").Clock = -time.Hour }, "n2 and n1 are 1h0m0s apart"},
		{"no programs", blank(master), func(s *scene) { s.machine("n1").Programs = Unavailable }, "--programs"},
		{"another bootstrap", blank(master), func(s *scene) { s.machine("n1").Programs = Obstructed }, "not Keelson's"},
		{"no kubelet fits", four(), func(s *scene) { s.machine("n4").Kubelet = NoneFits }, "no --kubelet"},
		{"a kubelet needs bootstrap", four(), func(s *scene) { s.kubelets(Differs); s.machine("n4").Programs = Unavailable }, "--programs"},
		{"every machine is new", blank(master), func(s *scene) { s.Remove = []string{"old"} }, "keep a master in the file"},
		{"two clusters", four(), func(s *scene) { s.machine("n4").Claim.Cluster = "other" }, "n1 and n4 belong to different clusters"},
		{"other keys", built(master), func(s *scene) { s.Keys = "other" }, "whose keys are in assets"},
		{"another name", four(), func(s *scene) { s.machine("n4").Claim.Name = "old" }, "already the node old"},
		{"another address", four(), func(s *scene) { s.host("n4").Address = netip.MustParseAddr("192.0.2.99") }, "readdress --address 192.0.2.99"},
		{"a recovery", built(master), func(s *scene) { c := s.machine("n1").Claim; c.Starting, c.Recovering, s.Keys = true, true, "ca" }, "recover again"},
		{"a start whose keys are elsewhere", built(master), func(s *scene) { s.machine("n1").Claim.Starting = true }, "not in assets"},
		{"wiped masters found no second cluster", built(master, worker), func(s *scene) { s.wipe("n1") }, "bootstrap recover"},
		{"a wiped node", four(), func(s *scene) { s.wipe("n2") }, "--replace n2"},
		{"a removed server", four(), func(s *scene) { s.forget("n3") }, "still has a server's data"},
		{"a node on its way out", four(), func(s *scene) { s.member("n4").Removing = true }, "being removed"},
		{"an objection", four(), func(s *scene) { s.declare(worker); s.Cluster.Objections = []string{"edited by hand"} }, "edited by hand"},
		{"the impossible stops a removal too", four(), func(s *scene) {
			s.drop("n4")
			s.Remove, s.member("n4").Answers, s.Cluster.Impossible = []string{"n4"}, false, []string{"name cannot change"}
		}, "name cannot change"},
		{"a move with an upgrade", four(), func(s *scene) { s.declare(roster.Etcd); s.Shape.DedicatedEtcd = true; s.version("v1.37.2") }, "same run"},
	} {
		tc.change(tc.scene)
		if p := tc.scene.plan(); len(p.Refusals) != 1 || !strings.Contains(p.Refusals[0], tc.want) || len(p.Steps) > 0 {
			t.Errorf("%s: got %s %q, want only a refusal with %q", tc.name, transcript(p), p.Refusals, tc.want)
		}
	}
}

func TestANewKubeletIsJudgedByTheVersionThatItWillMeet(t *testing.T) {
	s := four()
	s.Kubernetes, s.Cluster.Kubernetes, s.Cluster.Moving, s.Cluster.Window = "v1.37.2", "v1.37.2", true, "1.36"
	held := s.plan().Kubernetes
	s.version("v1.37.2")
	if finished := s.plan().Kubernetes; held != "1.36" || finished != "v1.37.2" {
		t.Errorf("held: %s, finished: %s", held, finished)
	}
}
