package render

import (
	"fmt"
	"slices"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/manifest"
	"keelson.dev/keelson/internal/roster"
)

// rightsOf lists what the manifests grant to any of these users, groups and accounts, a line for each rule or upstream role.
func rightsOf(subjects ...string) []string {
	type roleOrBinding struct {
		Rules    []rbacv1.PolicyRule `json:"rules"`
		RoleRef  rbacv1.RoleRef      `json:"roleRef"`
		Subjects []rbacv1.Subject    `json:"subjects"`
	}
	type key struct{ kind, namespace, name string }
	all := map[key]roleOrBinding{}
	for _, file := range must(Manifests(parse(""))) {
		for _, o := range must(manifest.Parse(file.Name, file.Data)) {
			var typed roleOrBinding
			must(0, runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &typed))
			all[key{o.GetKind(), o.GetNamespace(), o.GetName()}] = typed
		}
	}
	var rights []string
	for at, binding := range all {
		if !slices.ContainsFunc(binding.Subjects, func(s rbacv1.Subject) bool { return slices.Contains(subjects, s.Name) }) {
			continue
		}
		role, ours := all[key{binding.RoleRef.Kind, at.namespace, binding.RoleRef.Name}]
		if !ours {
			rights = append(rights, binding.RoleRef.Name)
		}
		for _, rule := range role.Rules {
			rights = append(rights, fmt.Sprint(rule.Verbs, rule.Resources, rule.ResourceNames))
		}
	}
	slices.Sort(rights)
	return rights
}

// TestWhatAWorkerCanGetHoldOf fails on any new right, so that somebody has to judge it.
func TestWhatAWorkerCanGetHoldOf(t *testing.T) {
	reads := fmt.Sprintf("[get] [configmaps] [%s %s]", admission.InfoName, roster.ConfigMapName)
	downloads := fmt.Sprintf("[get] [services/proxy] [%s:%s http:%[1]s:%[2]s]", admission.ProgramsService, admission.ProgramsPort)
	for _, c := range []struct{ subjects, want []string }{
		{[]string{"system:authenticated", "system:unauthenticated", "system:serviceaccounts", "system:serviceaccounts:kube-system", "default"}, nil},
		{[]string{"system:bootstrappers", admission.JoinGroup, admission.RoleGroup(roster.ControlPlane)}, []string{
			"[create get] [certificatesigningrequests] []", reads, downloads,
		}},
		{[]string{"system:nodes"}, []string{
			"[get list watch] [configmaps] [keelson-servers keelson-kubelet keelson-join]", reads,
			"[get] [daemonsets] [checkpointer keelson-proxy etcd etcd-events kube-apiserver kube-controller-manager kube-scheduler]", downloads,
			"system:certificates.k8s.io:certificatesigningrequests:selfnodeclient",
		}},
		{[]string{"kube-flannel", "kube-proxy", "coredns"}, []string{
			"[get list watch] [nodes] []", "[list watch] [endpointslices] []", "[list watch] [services namespaces pods] []",
			"[patch] [nodes/status] []", "system:node-proxier",
		}},
	} {
		if got := rightsOf(c.subjects...); !slices.Equal(got, c.want) {
			t.Errorf("%v may\n%q, and should\n%q", c.subjects, got, c.want)
		}
	}
}
