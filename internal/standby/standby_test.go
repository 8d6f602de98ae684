package standby

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/store"
)

func TestLifeOfACheckpoint(t *testing.T) {
	n := newNode(t, asking("web"))
	n.after(0).expect("web", Inactive)
	n.expectFile(passwordFile, "one")

	n.boot()
	n.after(settle).expect("web", Active)
	n.runtime.sandboxes = append(n.runtime.sandboxes, staticSandbox("web", "web"))
	n.after(24*time.Hour).expect("web", Active)

	n.api.unheard, n.api.silence = false, 0
	n.api.setPassword("two")
	n.after(0).expect("web", Active)
	n.expectFile(passwordFile, "two")
	n.runtime.sandboxes[0].Ready = true
	n.after(0).expect("web", Inactive)

	n.api.pods, n.runtime.sandboxes = nil, nil
	n.after(grace-time.Second).expect("web", Inactive)
	n.after(time.Second).expect("web", Absent)
	if left := n.files(); len(left) > 0 {
		t.Fatalf("left behind: %v", left)
	}
	looks := n.runtime.looks
	if n.after(time.Hour); n.runtime.looks != looks {
		t.Fatal("the runtime was asked with no checkpoint to keep")
	}
}

func TestAPILostDuringTheGracePeriod(t *testing.T) {
	n := newNode(t, asking("web")).after(0)
	n.api.pods, n.runtime.sandboxes = nil, nil
	n.after(settle).expect("web", Inactive)
	n.api.silence = apiPatience
	n.after(time.Hour).expect("web", Active)
	n.api.silence = 0
	n.after(0).expect("web", Absent)
}

func TestSilentRuntime(t *testing.T) {
	n := newNode(t, asking("web")).after(0)
	n.boot()
	n.runtime.err = cri.ErrDown
	n.after(time.Hour).expect("web", Inactive)
	n.runtime.err = nil
	n.after(settle).expect("web", Active)
}

func TestParentThatHasYetToRun(t *testing.T) {
	n := newNode(t, asking("web", inPhase(corev1.PodPending)))
	n.after(time.Hour).expect("web", Absent)
	if n.runtime.looks > 0 {
		t.Fatal("the runtime was asked with no checkpoint to keep")
	}
}

func TestFinishedParent(t *testing.T) {
	job := func(pod *corev1.Pod) { pod.Spec.RestartPolicy = corev1.RestartPolicyNever }
	n := newNode(t, asking("web", job)).after(0)
	n.boot()
	n.runtime.sandboxes = []cri.Pod{sandbox("web", false)}
	n.after(time.Hour).expect("web", Inactive)
	n.runtime.exit = cri.ContainerStatus{ExitCode: 255, Reason: "Unknown"}
	n.after(0).expect("web", Active)
	n.api = fakeAPI{pods: []*corev1.Pod{asking("web", job, inPhase(corev1.PodSucceeded))}}
	n.after(0).expect("web", Absent)
}

func TestParentGetsItsPortBack(t *testing.T) {
	n := newNode(t, asking("web", func(pod *corev1.Pod) { pod.Spec.HostNetwork = true })).after(0)
	n.boot()
	n.after(settle).expect("web", Active)
	n.runtime.sandboxes = []cri.Pod{sandbox("web", false), staticSandbox("web", "web")}
	n.after(0).expect("web", Inactive)
	n.runtime.sandboxes = n.runtime.sandboxes[:1]
	n.after(5*time.Minute).expect("web", Inactive)
	n.runtime.sandboxes[0].Containers[0].ID = "failed with the port free"
	n.after(0).expect("web", Active)
}

func TestLastGoodCheckpointIsKept(t *testing.T) {
	n := newNode(t, asking("web")).after(0)
	n.api.secrets = nil
	n.after(time.Hour).expectFile(passwordFile, "one")
	n.expectEvents("CheckpointStale: This pod's checkpoint cannot be refreshed: volume login: Secret login does not exist. The last good one is kept.")
	if got := n.loop.Counts(); got != (Counts{Inactive: 1, Stale: 1}) {
		t.Fatalf("counts are %+v", got)
	}

	n.api.setPassword("two")
	n.api.pods[0] = asking("web", func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = "misspelt" })
	n.runtime.noImages, n.runtime.sandboxes = true, nil
	n.after(settle).expect("web", Active)
	n.expectFile(passwordFile, "one")
}

func TestRefusals(t *testing.T) {
	claim := func(pod *corev1.Pod) {
		pod.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}
	}
	system := func(pod *corev1.Pod) { pod.Namespace = component.Namespace }
	for _, test := range []struct {
		pod *corev1.Pod
		why string
	}{
		{asking("web", claim), "its volume login cannot be mounted without the API"},
		{asking("bootstrap-etcd", system), "its name is reserved for the control plane's own static pods"},
		{asking("etcd-checkpoint-0123456789", system), "its name is reserved for the control plane's own static pods"},
		{asking("taken"), "a static pod on this node already has its name"},
	} {
		n := newNode(t, test.pod)
		n.runtime.sandboxes = append(n.runtime.sandboxes, staticSandbox("taken", ""))
		n.after(time.Hour).expectEvents("CheckpointRefused: This pod cannot be checkpointed: " + test.why + ".")
		if len(n.files()) > 0 || n.loop.Counts() != (Counts{Refused: 1}) {
			t.Errorf("%s: files %v, counts %+v", test.pod.Name, n.files(), n.loop.Counts())
		}
	}
}

func TestBootPathIsLeftAlone(t *testing.T) {
	n := newNode(t)
	for _, name := range []string{"bootstrap-etcd", "etcd-checkpoint-0123456789"} {
		c := checkpoint.Checkpoint{Namespace: component.Namespace, Name: name, Component: component.Etcd}
		if err := errors.Join(n.store.Save(c), n.store.Install(c, true)); err != nil {
			t.Fatal(err)
		}
	}
	if files := n.after(time.Hour).files(); len(files) != 4 {
		t.Fatalf("files are %v", files)
	}
	etcd := asking("etcd-abcde", func(pod *corev1.Pod) {
		pod.Namespace, pod.Labels = component.Namespace, map[string]string{component.Label: "etcd"}
	})
	if Asks(etcd, false) || !Asks(etcd, true) {
		t.Fatal("a boot-path parent is the keepers' wherever there are keepers")
	}
}

func TestDamageIsMendedWithNoAPI(t *testing.T) {
	n := newNode(t, asking("web")).after(0)
	n.boot()
	n.after(0).write(passwordFile, "damaged")
	n.after(mendInterval).expectFile(passwordFile, "one")

	n.write(layout.Records+"/shop_web.json", "damaged")
	n.boot()
	n.after(settle).expect("web", Active)
	if c, err := n.store.Load(store.Key{Namespace: "shop", Name: "web"}); err != nil || len(c.Volumes) != 1 {
		t.Fatalf("the record has %+v, %v", c.Volumes, err)
	}
}

func TestFullNodeIsQuiet(t *testing.T) {
	n := newNode(t)
	count := 250
	if testing.Short() {
		count = 10
	}
	for i := range count {
		n.add(asking(fmt.Sprint("web-", i)))
	}
	before := n.after(0).files()
	n.after(time.Hour).restart()
	for path, info := range n.after(time.Hour).files() {
		if !os.SameFile(info, before[path]) || !info.ModTime().Equal(before[path].ModTime()) {
			t.Fatalf("%s was written again", path)
		}
	}
	if n.syncs != 1 || n.runtime.looks != 6 || n.loop.Counts().Inactive != count {
		t.Fatalf("%d syncs, %d looks in 6 passes, %+v", n.syncs, n.runtime.looks, n.loop.Counts())
	}
}

func TestBootkubesCheckpointsAreTakenOver(t *testing.T) {
	const manifest = `{"apiVersion":"v1","kind":"Pod",
		"metadata":{"namespace":"shop","name":"web","annotations":{"checkpointer.alpha.coreos.com/checkpoint-of":"web"}},
		"spec":{"volumes":[{"name":"login","hostPath":{"path":"/etc/kubernetes/checkpoint-secrets/shop/web/login"}}]}}`
	n := newNode(t)
	n.write(layout.InactiveManifests+"/shop-web.json", manifest)
	n.write(layout.Manifests+"/shop-web.json", manifest)
	n.write(layout.Manifests+"/other.json", `{"kind":"Pod"}`)
	n.write(passwordFile, "old")
	n.boot()
	n.after(0).expect("web", Active)
	n.expectFile(passwordFile, "old")

	n.api = fakeAPI{}
	if files := n.after(grace).files(); len(files) != 1 {
		t.Fatalf("only other.json should be left: %v", files)
	}
}

func TestCheckpointerKeepsItself(t *testing.T) {
	self := func(pod *corev1.Pod) { pod.Spec.Containers[0].Command = []string{"/usr/local/bin/checkpointer"} }
	web := asking("web")
	n := newNode(t, web, asking("old", self))
	n.after(0).expect("old", Active)

	n.api.pods = []*corev1.Pod{web, asking("new", self, inPhase(corev1.PodPending))}
	n.after(time.Hour).expect("old", Active)
	n.api.pods = n.api.pods[:1]
	n.add(asking("new", self))
	n.after(0).expect("old", Absent)
	n.expect("new", Active)

	n.api.pods = n.api.pods[:1]
	if files := n.after(grace).after(time.Hour).files(); len(files) > 0 {
		t.Fatalf("a deleted checkpointer left %v", files)
	}
}

func TestSecondCopyWaitsForTheLock(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock", "checkpointer.lock")
	first, err := Lock(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := Lock(brief, path); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("the second copy got %v", err)
	}
	_ = first.Close()
	second, err := Lock(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	_ = second.Close()
}
