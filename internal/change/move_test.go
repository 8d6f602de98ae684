package change

import (
	"errors"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/placement"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
)

// shaped returns the master m and the node e, with the members that the shape gives them.
func shaped(shape roster.Shape, etcdRole bool) status.Cluster {
	c := status.Cluster{Shape: shape, Answers: map[string]status.Answer{"e": {}}, DaemonSets: []appsv1.DaemonSet{{ObjectMeta: metav1.ObjectMeta{Name: "etcd"}}}}
	labels := map[string]map[string]string{"m": {roster.ControlPlane.Label(): ""}, "e": {}}
	if etcdRole {
		labels["e"][roster.Etcd.Label()] = ""
	}
	members := []etcd.Member{{ID: 9, Name: "theirs", ClientURLs: []string{"https://192.0.2.9:2379"}, Healthy: true}}
	for _, name := range []string{"m", "e"} {
		node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels[name]}}
		c.Nodes = append(c.Nodes, node)
		if server := (roster.Server{Name: name, Roles: roster.RolesOf(&node)}); len(server.Roles) > 0 {
			if shape.Runs(server.Roles, "etcd") {
				server.Member, members = &roster.Member{Voter: true}, append(members, etcd.Member{Name: name, ClientURLs: []string{"https://" + name + ":2379"}, Healthy: true})
			}
			c.Servers = append(c.Servers, server)
		}
	}
	c.Answers["m"] = status.Answer{Report: inspect.Report{Members: members}}
	return c
}

func TestMoves(t *testing.T) {
	const (
		dedicated = "etcd: {placement: dedicated}\n"
		nodes     = "nodes: [{name: m, role: control-plane}, {name: e, role: etcd}]"
	)
	external := func(host string) string {
		return "etcd: {placement: external, external: {endpoints: ['https://" + host + "']}}"
	}
	for name, c := range map[string]struct {
		from, to string
		etcdRole bool
		twist    func(*status.Cluster)
		says     []string
	}{
		"none":                    {says: []string{"false [] []"}},
		"to dedicated":            {to: dedicated + nodes, says: []string{"give the etcd role to e", "remove the member of etcd from m"}},
		"onto labelled nodes":     {to: dedicated, etcdRole: true, says: []string{"!give", "remove the member of etcd from m"}},
		"onto none":               {to: dedicated, says: []string{"no node has the etcd role"}},
		"onto one that is absent": {to: dedicated + "nodes: [{name: m, role: control-plane}, {name: x, role: etcd}]", says: []string{"node x is to hold etcd, and has not joined"}},
		"back":                    {from: dedicated + nodes, etcdRole: true, says: []string{"add a member of etcd on m", "take the etcd role from e"}},
		"back, keeping the node":  {from: dedicated, to: nodes, etcdRole: true, says: []string{"add a member of etcd on m", "!take"}},
		"cut short, taken back":   {etcdRole: true, twist: func(c *status.Cluster) { c.DedicatedEtcd = true }, says: []string{"true", "take the etcd role from e"}},
		"cut short once stored":   {twist: func(c *status.Cluster) { c.ShapeRequested = true }, says: []string{"false", "finish etcd's move"}},
		"with a server down":      {to: "etcd: {events: true}", twist: func(c *status.Cluster) { c.Answers["m"] = status.Answer{Err: errors.New("silence")} }, says: []string{"while m is down"}},
		"Events":                  {to: "etcd: {events: true}", says: []string{"add a member of etcd-events on m"}},
		"to external":             {to: external("192.0.2.9"), says: []string{"remove the member of etcd from m", "delete the DaemonSet etcd"}},
		"to a stranger":           {to: external("192.0.2.8"), says: []string{"the data is not there"}},
		"to a node's own member":  {to: external("m"), says: []string{"which would be removed"}},
	} {
		t.Run(name, func(t *testing.T) {
			running, p := parse(t, c.from), &Plan{config: parse(t, c.to)}
			cluster := shaped(placement.Of(running), c.etcdRole)
			if c.twist != nil {
				c.twist(&cluster)
			}
			p.planMove(cluster, running)
			expect(t, fmt.Sprint(p.move.needed, p.Changes, p.Refusals), c.says...)
		})
	}
}

func TestAnEarlierBuildIsGivenNoSettingThatItLacks(t *testing.T) {
	wanted := parse(t, "etcd: {events: true}")
	expect(t, refuseBeyond(admission.Info{Keelson: "v0.0.1"}, wanted), "etcd.events", "v0.0.1")
	expect(t, append(refuseBeyond(admission.Info{Level: admission.Level}, wanted), refuseBeyond(admission.Info{}, parse(t, ""))...), "[]")
}
