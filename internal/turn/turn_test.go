package turn_test

import (
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/turn"
)

func TestABadRevisionStopsAtTheFirstMaster(t *testing.T) {
	var record turn.Record
	master := []roster.Role{roster.ControlPlane}
	servers := []roster.Server{{Name: "n1", Roles: master}, {Name: "n2", Roles: master}, {Name: "n3", Roles: master}}
	take := func(node string, name component.Name, revision, waitsFor string) {
		t.Helper()
		var got string
		record, got = record.Take(turn.Turn{Node: node, Component: name, Revision: revision}, revision == "proven", servers)
		if (got == "") != (waitsFor == "") || !strings.Contains(got, waitsFor) {
			t.Fatalf("%s of %s on %s waits for %q, want %q", revision, name, node, got, waitsFor)
		}
	}
	take("n1", component.APIServer, "bad", "")
	take("n1", component.APIServer, "bad", "")
	take("n1", component.Etcd, "proven", "after kube-apiserver on n1")
	record = record.Finish("n2", component.APIServer, "")
	take("n2", component.APIServer, "bad", "after kube-apiserver on n1")

	record = record.Finish("n1", component.APIServer, "bad")
	take("n2", component.APIServer, "bad", "stood down on n1")
	take("n1", component.APIServer, "bad", "")
	record = record.Finish("n1", component.APIServer, "bad")
	take("n2", component.APIServer, "mended", "")

	// A master that is removed, or gets a smaller role, takes its turn and its failures along.
	servers = servers[1:]
	servers[0].Roles = []roster.Role{roster.Etcd}
	take("n3", component.APIServer, "bad", "")
}

func TestFormat(t *testing.T) {
	var configMap corev1.ConfigMap
	record, err := turn.Decode(&configMap)
	if err != nil || record.Holder != nil {
		t.Fatalf("an empty ConfigMap holds %+v, %v", record, err)
	}
	record = record.Finish("n1", component.Etcd, "bad")
	for _, want := range []bool{true, false} {
		if changed, err := record.EncodeInto(&configMap); changed != want || err != nil {
			t.Errorf("changed is %v, want %v: %v", changed, want, err)
		}
	}
	if read, err := turn.Decode(&configMap); !reflect.DeepEqual(read, record) {
		t.Errorf("read %+v, %v; want %+v", read, err, record)
	}
	for data, want := range map[string]string{`{"version":2}`: "version 2", `{`: "damaged"} {
		configMap.Data["turn.json"] = data
		if _, err := turn.Decode(&configMap); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", data, err)
		}
	}
}

func TestAMasterThatShedsItsMemberGivesUpEtcdsTurn(t *testing.T) {
	master := []roster.Role{roster.ControlPlane}
	servers := []roster.Server{{Name: "n1", Roles: master, Member: &roster.Member{}}, {Name: "n2", Roles: master, Member: &roster.Member{}}}
	record, _ := turn.Record{}.Take(turn.Turn{Node: "n1", Component: component.Etcd}, true, servers)
	for _, shed := range []bool{false, true} {
		if shed {
			servers[0].Member = nil
		}
		if _, waitingFor := record.Take(turn.Turn{Node: "n2", Component: component.APIServer}, true, servers); (waitingFor == "") != shed {
			t.Errorf("shed: %t; n2 waits for %q", shed, waitingFor)
		}
	}
}
