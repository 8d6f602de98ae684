package checkpoint_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
)

func TestAnAPIServerGoesDownOnlyToWhatItEmulates(t *testing.T) {
	parent := renderedParents(t)[component.APIServer]
	with := func(tag string, args ...string) *corev1.Pod {
		pod := parent.DeepCopy()
		main := checkpoint.MainContainer(component.APIServer, &pod.Spec)
		main.Image, main.Args = "registry.k8s.io/kube-apiserver:"+tag, append(main.Args, args...)
		return pod
	}
	for i, test := range []struct {
		from, to *corev1.Pod
		refused  bool
	}{
		{with("v1.37.2"), with("v1.36.3"), true},
		{with("v1.37.2", "--emulated-version=1.36"), with("v1.35.4"), true},
		{with("v1.37.2", "--emulated-version=1.36"), with("v1.36.3"), false},
		{with("v1.37.2", "--emulated-version=other=1.2,kube=1.36"), with("v1.36.3"), false},
		{with("v1.37.2"), with("v1.37.0", "--emulated-version=1.36"), false},
		{with("v1.37.2"), with("latest"), false},
	} {
		if err := checkpoint.Refuse(component.APIServer, test.to, test.from); (err != nil) != test.refused {
			t.Errorf("row %d: %v", i, err)
		}
	}
}
