package convert

import (
	"os"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/internal/cni"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/kubeadm"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/preflight"
)

func TestRemovalKeepsWhatTheNodeAndItsOperatorNeed(t *testing.T) {
	root := layout.Root(t.TempDir())
	bridge, _ := cni.Config([]string{"10.2.0.0/24"}, 1500)
	const lease, snapshot = "/keelson/10.2.0.2", layout.Lib + "/snapshots/before-upgrade"
	for file, content := range map[string]string{
		layout.CNIConfig: string(bridge), layout.PodLeases + lease: "pod", snapshot: "data", layout.State + "/node.json": "{}",
		preflight.SysctlFile: "# Written by Keelson.\nnet/ipv4/ip_forward = 1\n", layout.PKI + "/ca.key": "key", layout.NodeKey: "key",
	} {
		if err := durable.WriteFile(root.Path(file), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	holds := func(file, want string) {
		t.Helper()
		if got, err := os.ReadFile(root.Path(file)); err != nil || !strings.Contains(string(got), want) {
			t.Errorf("%s holds %q, want %q: %v", file, got, want, err)
		}
	}
	if kept := strangers(root); !slices.Equal(kept, []string{layout.Lib + "/snapshots"}) {
		t.Errorf("it would keep %q", kept)
	}
	if err := moveBridge(root); err != nil {
		t.Fatal(err)
	}
	// A plug-in that still has the old configuration sees the same leases.
	holds(layout.PodLeases+lease, "pod")
	for range 2 {
		if err := removeFiles(root); err != nil {
			t.Fatal(err)
		}
	}
	holds(kubeadm.CNILeases+lease, "pod")
	holds(kubeadm.CNIConfig, `"dataDir": "`+kubeadm.CNILeases+`"`)
	holds(kubeadm.SysctlFile, "kernel.\nnet/ipv4/ip_forward = 1\n")
	holds(snapshot, "data")
	holds(layout.PKI+"/ca.key", "key")
	for _, file := range []string{layout.CNIConfig, layout.Run, layout.State, layout.NodeKey, preflight.SysctlFile} {
		if _, err := os.Lstat(root.Path(file)); err == nil {
			t.Errorf("%s is left", file)
		}
	}
}

func TestAKubeconfigThatLeadsToTheProxyIsNoticed(t *testing.T) {
	root := layout.Root(t.TempDir())
	for server, want := range map[string]bool{layout.LocalAPI: true, "https://192.0.2.1:6443": false} {
		if err := durable.WriteFile(root.Path(layout.KubeletKubeconfig), []byte("clusters:\n- cluster:\n    server: "+server+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := namesProxy(root, layout.KubeletKubeconfig); got != want {
			t.Errorf("with %s: %t", server, got)
		}
	}
}
