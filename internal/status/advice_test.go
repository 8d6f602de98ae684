package status

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/roster"
)

func TestRemedyRestoresTheTaint(t *testing.T) {
	for _, tainted := range []bool{false, true} {
		c := Cluster{MastersTainted: tainted, Servers: []roster.Server{{Name: "n1", Roles: []roster.Role{roster.ControlPlane}}}}
		if remedy := c.membershipProblems()[0].Remedy; strings.Contains(remedy, ":NoSchedule --overwrite") != tainted {
			t.Errorf("tainted %t: %s", tainted, remedy)
		}
	}
}

func TestPullSecretsExplainAnAbsentCheckpoint(t *testing.T) {
	c := Cluster{Pods: []corev1.Pod{{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: component.Namespace, Labels: map[string]string{component.Label: "etcd"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "etcd", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: "n1"},
	}}}
	state := inspect.Component{Name: component.Etcd, Note: baton.Note{Pod: "etcd-x", Revision: "new"}}
	for _, secrets := range [][]corev1.LocalObjectReference{nil, {{Name: "registry"}}} {
		c.Pods[0].Spec.ImagePullSecrets = secrets
		if problem, _ := c.diagnose("n1", state, Component{Ready: true}); strings.Contains(problem.Message, "NeverVerify") != (secrets != nil) {
			t.Errorf("with %v: %s", secrets, problem.Message)
		}
	}
}
