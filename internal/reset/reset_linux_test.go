package reset

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
)

const manifest = "kind: Pod\nmetadata: {name: etcd}\nspec: {containers: [{name: etcd}]}\n"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tree(t *testing.T, paths ...string) layout.Root {
	root := layout.Root(t.TempDir())
	for _, path := range paths {
		check(t, durable.WriteFile(root.Path(path), []byte(manifest), 0o600))
	}
	return root
}

func expectFiles(t *testing.T, root layout.Root, want ...string) {
	t.Helper()
	var got []string
	check(t, filepath.WalkDir(root.Path(), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			got = append(got, strings.TrimPrefix(path, string(root)))
		}
		return err
	}))
	slices.Sort(got)
	if want = slices.Sorted(slices.Values(want)); !slices.Equal(got, want) {
		t.Errorf("files:\n got %q\nwant %q", got, want)
	}
}

func TestRemovesOnlyTheClustersFiles(t *testing.T) {
	kept := []string{"/etc/kubernetes/assets/tls/ca.key", "/var/lib/kubelet/.kubelet-keep", "/etc/cni/net.d/87-podman.conflist", "/data/precious", "/custom/.hidden"}
	root := tree(t, slices.Concat(kept, []string{
		"/etc/kubernetes/pki/etcd/ca.key", "/etc/kubernetes/admin.conf", "/etc/kubernetes/.admin.conf.123", "/var/lib/keelson/state/node.json",
		"/var/lib/kubelet/config.yaml", layout.CNIConfig, "/custom/etcd.yaml",
	})...)
	check(t, os.WriteFile(root.Path("/custom/notes"), []byte("mine"), 0o600))
	check(t, os.Symlink(root.Path("/custom"), root.Path(layout.Manifests)))
	check(t, os.Symlink(root.Path("/data"), root.Path(layout.KubeletDir, "link")))
	check(t, os.Symlink(root.Path("/data"), root.Path(layout.EtcdData)))

	dry := newRun(Options{DryRun: true})
	check(t, dry.removeFiles(root))
	if _, err := os.Stat(root.Path(layout.Manifests, "etcd.yaml")); err != nil || !slices.Contains(dry.Actions, "remove "+root.Path(layout.PKI)) {
		t.Errorf("dry run: %v, %q", err, dry.Actions)
	}
	first, second := newRun(Options{}), newRun(Options{})
	check(t, errors.Join(first.removeFiles(root), second.removeFiles(root)))
	expectFiles(t, root, append(kept, "/custom/notes")...)
	if len(first.Left) != 1 || len(second.Actions) > 0 {
		t.Errorf("left %q; the second run did %q", first.Left, second.Actions)
	}
}

func TestNeverCrossesAMountPoint(t *testing.T) {
	const inside = "KEELSON_TEST_OWN_MOUNTS"
	if os.Getenv(inside) == "" {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), inside+"=1")
		child.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS} // which also makes every mount private
		if output, err := child.CombinedOutput(); errors.Is(err, syscall.EPERM) {
			t.Skip("needs root")
		} else if err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return
	}
	root := tree(t, "/data/precious", "/disk/member/wal", "/disk/lost+found/1", "/etc/kubernetes/pki/ca.key", "/etc/kubernetes/pki/mounted.key")
	for _, bind := range [][2]string{
		{"/disk", "/var/lib/etcd"}, {"/data", "/var/lib/etcd/backups"}, {"/data", "/var/lib/kubelet/pods/1/a volume"},
		{"/data/precious", "/etc/kubernetes/pki/mounted.key"},
	} {
		_ = os.MkdirAll(root.Path(bind[1]), 0o700)
		check(t, unix.Mount(root.Path(bind[0]), root.Path(bind[1]), "", unix.MS_BIND, ""))
		t.Cleanup(func() { _ = unix.Unmount(root.Path(bind[1]), unix.MNT_DETACH) })
	}
	r := newRun(Options{})
	check(t, errors.Join(r.unmountVolumes(root), r.removeFiles(root)))
	expectFiles(t, root, "/data/precious", "/disk/lost+found/1", "/etc/kubernetes/pki/mounted.key", "/var/lib/etcd/backups/precious", "/var/lib/etcd/lost+found/1")
	if len(r.Left) != 2 {
		t.Errorf("left %q", r.Left)
	}
}

type fakeNode struct {
	pods    []cri.Pod
	remove  func() error
	stopped bool
}

func (f *fakeNode) Pods(ctx context.Context) ([]cri.Pod, error) { return f.pods, ctx.Err() }

func (f *fakeNode) RemovePod(context.Context, string) error {
	err := f.remove()
	if err == nil {
		f.pods = nil
	}
	return err
}

func (f *fakeNode) Stop(context.Context, string) error {
	f.stopped = true
	return nil
}

func (f *fakeNode) Start(ctx context.Context, _ string) error {
	f.stopped = ctx.Err() != nil
	return ctx.Err()
}

func TestPodsGoWhenTheirNetworkCannotBeTornDown(t *testing.T) {
	root := tree(t)
	node := &fakeNode{pods: []cri.Pod{{ID: "1"}}, remove: func() error {
		_, err := os.Stat(root.Path(teardownConfig))
		return err
	}}
	if left, err := removePods(t.Context(), root, node); err != nil || len(left)+len(node.pods) > 0 {
		t.Errorf("left %v, %v", left, err)
	}
	expectFiles(t, root)
}

func TestAnInterruptedRestartStartsTheKubelet(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	node := &fakeNode{pods: []cri.Pod{{ID: "1"}}, remove: func() error { interrupt(); return ctx.Err() }}
	if err := newRun(Options{}).restart(ctx, node, node); !errors.Is(err, context.Canceled) || node.stopped {
		t.Errorf("%v, stopped %t", err, node.stopped)
	}
}

func TestRestartWaitsForContainers(t *testing.T) {
	wanted, err := readManifests(tree(t, "/etcd.yaml", "/.ignored").Path())
	check(t, err)
	pods := []cri.Pod{{Namespace: "default", Name: "etcd-n1", Ready: true, Containers: []cri.Container{{Name: "etcd"}}}}
	if got := notRunning(wanted, pods, "n1"); !slices.Equal(got, []string{"etcd"}) {
		t.Errorf("with only a sandbox: %q", got)
	}
	pods[0].Containers[0].Running = true
	if got := notRunning(wanted, pods, "n1"); len(got) > 0 {
		t.Errorf("when running: %q", got)
	}
}
