package collect

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/store"
)

type runtime struct {
	images []cri.Image
	pods   []cri.Pod
}

func (r *runtime) Images(context.Context) ([]cri.Image, error) { return slices.Clone(r.images), nil }
func (r *runtime) Pods(context.Context) ([]cri.Pod, error)     { return r.pods, nil }

func (r *runtime) Image(_ context.Context, name string) (cri.Image, bool, error) {
	for _, image := range r.images {
		if image.ID == name || slices.Contains(image.Tags, name) {
			return image, true, nil
		}
	}
	return cri.Image{}, false, nil
}

func (r *runtime) RemoveImage(_ context.Context, id string) error {
	r.images = slices.DeleteFunc(r.images, func(image cri.Image) bool { return image.ID == id })
	return nil
}

func TestWhatGoesAndWhen(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	held := &runtime{pods: []cri.Pod{{Containers: []cri.Container{{Image: "alias"}}}}, images: []cri.Image{
		{ID: "a", Tags: []string{"etcd:retired"}}, {ID: "b", Tags: []string{"etcd:loaded-for-later"}},
		{ID: "c", Tags: []string{"proxy:old", "alias"}}, {ID: "d", Tags: []string{"localhost/keelson:old"}, Pinned: true},
		{ID: "e", Tags: []string{"localhost/keelson:retired"}, Pinned: true}, {ID: "f", Tags: []string{"dns:pinned"}, Pinned: true},
	}}
	c := Collector{Root: layout.Root(t.TempDir()), Runtime: held, Keep: time.Hour}
	for _, build := range []string{"old", "retired"} {
		check(durable.WriteFile(c.Root.Path(layout.BatonDir(build), "baton"), nil, 0o755))
	}
	retired, err := checkpoint.Of(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "etcd"}, Spec: corev1.PodSpec{
		Containers: []corev1.Container{{Name: "etcd", Image: "etcd:retired"}},
		Volumes:    []corev1.Volume{{Name: "baton", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: layout.BatonDir("retired")}}}},
	}}, checkpoint.Sources{})
	check(err)
	shelf, began := store.Store{Root: c.Root}, time.Now()
	check(shelf.Save(retired))
	expect := func(minutes int, wanted Wanted, want string) {
		t.Helper()
		deleted, err := c.Collect(t.Context(), wanted, began.Add(time.Duration(minutes)*time.Minute))
		if got := strings.Join(deleted, ", "); err != nil || got != want {
			t.Fatalf("after %d minutes it deleted %q, want %q: %v", minutes, got, want, err)
		}
	}
	workload := corev1.PodSpec{Containers: []corev1.Container{{Name: "etcd", Image: "etcd:loaded-for-later"}}}
	expect(-120, Wanted{Pods: []corev1.PodSpec{workload}, Images: []string{"proxy:old", "dns:pinned"}}, "")
	expect(-61, Wanted{}, "")
	check(Hold(c.Root))
	expect(59, Wanted{}, "")
	expect(61, Wanted{}, "localhost/keelson:old d, /var/lib/keelson/bin/old")

	check(os.WriteFile(c.Root.Path(layout.Records, "kube-system_etcd.json"), nil, 0o600))
	for _, later := range []time.Duration{2 * time.Hour, 9 * time.Hour} {
		if deleted, err := c.Collect(t.Context(), Wanted{}, began.Add(later)); err == nil || len(deleted) > 0 {
			t.Fatalf("beside a damaged checkpoint it deleted %q: %v", deleted, err)
		}
	}
	check(shelf.Remove(store.KeyOf(retired)))
	expect(600, Wanted{}, "")
	expect(660, Wanted{}, "etcd:retired a, localhost/keelson:retired e, /var/lib/keelson/bin/retired")
	held.pods = nil
	expect(700, Wanted{}, "")
	expect(760, Wanted{}, "proxy:old alias c")
	expect(9999, Wanted{}, "")
}
