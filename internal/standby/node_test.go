package standby

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/store"
)

const (
	grace        = time.Minute
	passwordFile = layout.CheckpointSecrets + "/shop/web/login/password"
)

type fakeAPI struct {
	pods    []*corev1.Pod
	secrets map[string]*corev1.Secret
	unheard bool
	silence time.Duration
}

func (a *fakeAPI) Pods() ([]*corev1.Pod, bool) { return a.pods, !a.unheard }
func (a *fakeAPI) Silence() time.Duration      { return a.silence }

func (a *fakeAPI) Sources(*corev1.Pod) (checkpoint.Sources, error) {
	return checkpoint.Sources{Secrets: a.secrets}, nil
}

func (a *fakeAPI) setPassword(password string) {
	a.secrets = map[string]*corev1.Secret{"login": {Data: map[string][]byte{"password": []byte(password)}}}
}

type fakeRuntime struct {
	sandboxes []cri.Pod
	exit      cri.ContainerStatus
	err       error
	looks     int
	noImages  bool
}

func (r *fakeRuntime) Pods(context.Context) ([]cri.Pod, error) {
	r.looks++
	return r.sandboxes, r.err
}

func (r *fakeRuntime) Container(context.Context, string) (cri.ContainerStatus, error) {
	return r.exit, nil
}
func (r *fakeRuntime) HasImage(context.Context, string) (bool, error)  { return !r.noImages, nil }
func (r *fakeRuntime) ImageFilesystem(context.Context) (string, error) { return "/images", nil }

// node is a loop on a temporary directory, with a clock that the test moves.
type node struct {
	*testing.T
	api     fakeAPI
	runtime fakeRuntime
	store   store.Store
	loop    *Loop
	now     time.Time
	events  []string
	syncs   int
	err     error
}

// newNode returns a node on which the pods run.
func newNode(t *testing.T, pods ...*corev1.Pod) *node {
	n := &node{T: t, store: store.Store{Root: layout.Root(t.TempDir())}, now: time.Now()}
	n.api.setPassword("one")
	for _, pod := range pods {
		n.add(pod)
	}
	n.restart()
	return n
}

func (n *node) add(pod *corev1.Pod) {
	n.api.pods = append(n.api.pods, pod)
	n.runtime.sandboxes = append(n.runtime.sandboxes, sandbox(pod.Name, true))
}

func (n *node) restart() {
	n.loop = New(Config{
		Node: "n1", Store: n.store, API: &n.api, Runtime: &n.runtime, GracePeriod: grace, Standalone: true,
		SyncFilesystem: func(string) error { n.syncs++; return nil },
		Warn: func(_ context.Context, _ *corev1.Pod, reason, message string) error {
			n.events = append(n.events, reason+": "+message)
			return nil
		},
	})
}

// boot is a power cut after which the API stays away.
func (n *node) boot() {
	n.api.unheard, n.api.silence = true, time.Hour
	for i := range n.runtime.sandboxes {
		n.runtime.sandboxes[i].Ready = false
	}
	n.restart()
}

// after makes a pass now and another when d has passed.
func (n *node) after(d time.Duration) *node {
	_ = n.loop.pass(n.Context(), n.now, true)
	n.now = n.now.Add(d)
	n.err = n.loop.pass(n.Context(), n.now, false)
	return n
}

func (n *node) expect(name string, want State) {
	n.Helper()
	key := store.Key{Namespace: "shop", Name: name}
	for state, active := range map[State]bool{Active: true, Inactive: false} {
		if _, err := os.Stat(n.store.ManifestPath(key, active)); (err == nil) != (state == want) {
			n.Fatalf("%s should be %s, and its %s manifest gives: %v (last pass: %v)", name, want, state, err, n.err)
		}
	}
}

func (n *node) expectFile(path, want string) {
	n.Helper()
	if got, err := os.ReadFile(n.store.Root.Path(path)); err != nil || string(got) != want {
		n.Fatalf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

func (n *node) expectEvents(want ...string) {
	n.Helper()
	if !slices.Equal(n.events, want) {
		n.Fatalf("events are %q, want %q", n.events, want)
	}
}

func (n *node) write(path, content string) {
	n.Helper()
	path = n.store.Root.Path(path)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		n.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		n.Fatal(err)
	}
}

func (n *node) files() map[string]fs.FileInfo {
	files := map[string]fs.FileInfo{}
	_ = filepath.Walk(n.store.Root.Path(), func(path string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			files[path] = info
		}
		return err
	})
	return files
}

func asking(name string, changes ...func(*corev1.Pod)) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: name, UID: types.UID(name), Annotations: map[string]string{checkpoint.LegacyRequest: "true"},
		},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Name: "main", Image: "web:1"}},
			Volumes:    []corev1.Volume{{Name: "login", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "login"}}}},
		},
		Status: corev1.PodStatus{Phase: corev1.PodRunning},
	}
	for _, change := range changes {
		change(pod)
	}
	return pod
}

func inPhase(phase corev1.PodPhase) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Status.Phase = phase }
}

func sandbox(name string, running bool) cri.Pod {
	return cri.Pod{
		ID: name, Namespace: "shop", Name: name, Ready: true,
		Containers: []cri.Container{{ID: name + "-0", Name: "main", Running: running, Exited: !running}},
	}
}

func staticSandbox(name, checkpointOf string) cri.Pod {
	pod := sandbox(name+"-n1", true)
	pod.Annotations = map[string]string{"kubernetes.io/config.source": "file", checkpoint.ParentAnnotation: checkpointOf}
	return pod
}
