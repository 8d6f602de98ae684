//go:build linux && lab

package e2e

import (
	"fmt"
	"testing"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
)

// TestUnfitHost gives start what it cannot work with. It has to say so, and change nothing.
func TestUnfitHost(t *testing.T) {
	beyondCore(t)
	shared := cluster.Share(t, func(c *cluster.Cluster) { c.Render() })
	check := []string{"bootstrap", "check", "--asset-dir", cluster.Assets}

	for _, flaw := range []struct{ name, spoil, holds, mend, named string }{
		{
			name:  "taken port",
			spoil: "systemd-run --unit squatter busybox httpd -f -p 6443 -h /tmp", holds: "ss -Hltn 'sport = :6443' | grep .",
			mend: "systemctl stop squatter", named: "6443.*busybox",
		},
		{
			name:  "full disk",
			spoil: fillDisk(100), holds: "test -s " + ballast,
			mend: "rm " + ballast + "; sync -f /var", named: "disk.* is full",
		},
		{
			name:  "runtime down",
			spoil: "systemctl stop containerd", holds: "! systemctl is-active containerd",
			mend: "systemctl start containerd", named: "systemctl[^\n]* containerd",
		},
	} {
		t.Run(flaw.name, func(t *testing.T) {
			c := shared.Use(t)
			before := hostFiles(c)
			c.Sh(flaw.spoil)
			c.Eventually("the host is unfit", c.Succeeds(flaw.holds))

			mentions(t, c.Expect(1, check...).Stdout, flaw.named)
			mentions(t, c.Expect(1, cluster.StartCommand()...).Stderr, flaw.named)

			c.Sh(flaw.mend)
			c.Eventually("check passes", c.Succeeds("bootstrap check --asset-dir "+cluster.Assets))
			same(t, "the host's files", hostFiles(c), before)
		})
	}

	t.Run("image that cannot be pulled", func(t *testing.T) {
		c := shared.Use(t)
		c.WriteFile("/root/cluster.yaml", "apiVersion: keelson.dev/v1\nkind: Cluster\ncomponents: {kube-scheduler: {image: "+missingImage+"}}\n")
		c.Render("--config", "/root/cluster.yaml")
		before := hostFiles(c)
		mentions(t, c.Expect(1, cluster.StartCommand()...).Stderr, missingImage, "bootstrap images load")
		same(t, "the host's files", hostFiles(c), before)
		c.WriteFile("/root/cluster.yaml", "apiVersion: keelson.dev/v1\nkind: Cluster\n")
		c.Render("--config", "/root/cluster.yaml")
	})
}

const ballast = "/var/ballast"

// fillDisk returns a script that leaves so many MiB of the host's disk free. It takes no room on the machine's.
func fillDisk(mebibytes int) string {
	return fmt.Sprintf("fallocate -l $(($(df --output=avail -m /var | tail -1) - %d))MiB %s; sync -f /var", mebibytes, ballast)
}

const badManifest = `
apiVersion: v1
kind: Service
metadata: {name: unreachable, namespace: default}
spec: {ports: [{port: 99999}]}
`

// TestBadManifest starts a cluster that has no pod network, and a manifest of the user's that the API rejects.
func TestBadManifest(t *testing.T) {
	beyondCore(t)
	c := cluster.Blank(t, lab.Options{})
	c.Render("--network-provider", "none")
	c.WriteFile(cluster.Assets+"/manifests/typo.yaml", badManifest)

	mentions(t, c.Expect(1, cluster.StartCommand("--strict")...).Stderr, "typo.yaml", "99999")
	c.Sh("ls /var/lib/etcd/member/wal/*.wal /etc/kubernetes/pki/ca.key") // nothing was destroyed

	mentions(t, c.Start().Output(), "typo.yaml", "99999")
	c.Must(c.Healthy(t.Context()))
	same(t, "flannel's DaemonSet", kubeSystem(c, "get", "daemonset/kube-flannel", "--ignore-not-found"), "")
	c.NewReplicaSetIsScheduled()
}

// TestReset returns a master to blank, with the user's data mounted inside what it deletes, and starts again.
func TestReset(t *testing.T) {
	beyondCore(t)
	c := cluster.Up(t)
	c.DeployWeb()
	const mounts = "/var/lib/etcd/backup /var/lib/keelson/backup /var/lib/kubelet/pods/gone/volumes/data"
	c.Sh(`mkdir -p /srv/data; echo precious >/srv/data/file
for point in ` + mounts + `; do mkdir -p $point; mount --bind /srv/data $point; done`)

	needsConsent(t, c, "reset")
	c.Run("bootstrap", "reset", "--yes")
	same(t, "the mounted file", c.Run("cat", "/srv/data/file"), "precious")
	same(t, "what is left", c.Run("sh", "-c", `ls -d /etc/kubernetes/pki /etc/kubernetes/manifests/* /var/lib/etcd/member /var/lib/keelson/state 2>/dev/null
ctr -n k8s.io containers list -q; pgrep -l '^(kubelet|baton|controller|etcd|kube-.*)$'; true`), "")

	c.Sh(`for point in ` + mounts + `; do if mountpoint -q $point; then umount $point; fi; done`)
	c.Run("bootstrap", "reset", "--yes")
	c.Run("bootstrap", "check", "--asset-dir", cluster.Assets)
	c.Start()
	same(t, "the old cluster's Deployments", c.Kubectl("get", "deployments", "-o", "name"), "")
	c.DeployWeb()
}

// needsConsent runs a destructive command with no terminal and no --yes.
func needsConsent(t *testing.T, c *cluster.Cluster, command string) {
	t.Helper()
	before := clusterState(c)
	refused := c.Try("bootstrap", command)
	if refused.Status == 0 {
		t.Fatalf("it did not refuse:\n%v", refused)
	}
	mentions(t, refused.Stderr, "--yes")
	same(t, "after the refusal", clusterState(c), before)
}
