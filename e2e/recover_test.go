//go:build linux && lab

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
)

// recovered is the output of bootstrap recover -o json, as a user's script would declare it.
type recovered struct {
	Aside   []string
	Earlier bool
	Others  []struct{ Name, Command, Invite string }
}

func recoverCommand(flags ...string) []string {
	return append([]string{"bootstrap", "recover", "--yes", "--timeout", "100s", "-o", "json"}, flags...)
}

// recoverWith runs a recovery, which must succeed.
func recoverWith(t *testing.T, c *cluster.Cluster, command []string) (report recovered, progress string) {
	t.Helper()
	result := c.Expect(0, command...)
	t.Logf("recover took %s on %s:\n%s", result.Took, result.Host, result.Stderr)
	c.Must(json.Unmarshal([]byte(result.Stdout), &report))
	return report, result.Stderr
}

// refusedUnchanged requires that a recovery fails with these words, and leaves every name on the disk, every key and etcd's process as they were.
func refusedUnchanged(t *testing.T, c *cluster.Cluster, command []string, patterns ...string) {
	t.Helper()
	const look = `ls -A /etc/kubernetes /etc/kubernetes/manifests /var/lib/keelson /var/lib/etcd 2>&1; ` +
		`find /etc/kubernetes/pki -type f 2>&1 | sort | xargs -r cksum 2>&1; pgrep -x etcd; true`
	before := c.Run("sh", "-c", look)
	result := c.Expect(1, command...)
	t.Logf("refused after %s:\n%s", result.Took, result.Stderr[strings.LastIndex(result.Stderr, "error:"):])
	mentions(t, result.Stderr, patterns...)
	same(t, "the machine after a refusal", c.Run("sh", "-c", look), before)
}

const (
	treasure = `{apiVersion: v1, kind: Secret, metadata: {name: treasure}, stringData: {word: swordfish}}`
	later    = `{apiVersion: v1, kind: ConfigMap, metadata: {name: later}}`
)

func hasTreasureAndNothingLater(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	same(t, "the Secret", c.Kubectl("get", "secret", "treasure", "-o", "go-template={{base64decode .data.word}}"), "swordfish")
	same(t, "what was written after the snapshot", c.Kubectl("get", "configmap", "later", "--ignore-not-found"), "")
}

// hasShutDown is the condition that a former server runs no kubelet, now or after a boot, and no control plane.
func hasShutDown(c *cluster.Cluster) cluster.Condition {
	return c.Succeeds(`test "$(systemctl is-enabled kubelet)" = disabled; test -z "$(pgrep -lx 'kubelet|etcd|kube-apiserver')"`)
}

// TestDisasters takes one cluster through the loss of all its masters, and then of two of three.
func TestDisasters(t *testing.T) {
	beyondCore(t)
	c := cluster.Blank(t, lab.Options{Hosts: 5})
	c.Render()
	c.Start()
	n2, n3, worker, fresh := c.On("n2"), c.On("n3"), c.On("n4"), c.On("n5")
	s3 := c.StartS3("n4", "backups")
	c.Join(c.Invite(), "n4")
	c.Kubectl("cordon", "n1")
	c.DeployWeb()
	c.Kubectl("uncordon", "n1")
	c.JoinMasters("n2", "n3")
	c.Apply(treasure)
	recipient := fresh.Run("bootstrap", "snapshot", "keygen", "--file", "/root/key")
	c.Run(s3.Command("bootstrap", "snapshot", "save", "s3://backups/prod", "--recipient", recipient)...)
	c.Apply(later)

	const containers = `{range .items[*]}{.metadata.uid} {.spec.nodeName} {.status.containerStatuses[0].containerID}{"\n"}{end}`
	workload := func(c *cluster.Cluster) string {
		return c.Kubectl("get", "pods", "-o", "jsonpath="+containers) + "\n" + worker.Run("pgrep", "-f", "^(httpd|sleep 86400)")
	}
	before := workload(c)
	fromS3 := func(identity string) []string {
		return s3.Command(recoverCommand("--snapshot", "s3://backups/prod", "--identity", identity)...)
	}
	// Each chapter begins where the last one ended.
	chapter := func(name string, story func(t *testing.T)) {
		if !t.Run(name, story) {
			t.FailNow()
		}
	}

	chapter("refusals", func(t *testing.T) {
		fresh := fresh.For(t)
		refusedUnchanged(t, fresh, fromS3("/root/key"), "two clusters", `192\.0\.2\.12:2380`)
		c.For(t).CutTogether(masters...)
		c.Must(c.Lab.Wipe(t.Context(), "n1"))

		whole, err := worker.Host.ReadFile(t.Context(), worker.For(t).Sh("ls -d "+cluster.S3Data+"/backups/prod/*"))
		fresh.Must(err)
		fresh.WriteFile("/root/half", string(whole[:len(whole)/2]))
		refusedUnchanged(t, fresh, recoverCommand("--snapshot", "/root/half", "--identity", "/root/key"), "truncated", "nothing was changed")

		fresh.Run("bootstrap", "snapshot", "keygen", "--file", "/root/other")
		refusedUnchanged(t, fresh, fromS3("/root/other"), "not encrypted to this key", "nothing was changed")

		fresh.Sh(`fallocate -l $(($(df --output=avail -B1 /var | tail -1) - 100000000)) /var/ballast`)
		refusedUnchanged(t, fresh, fromS3("/root/key"), `too full: it has \d+ MiB free`, "nothing was changed")
		fresh.Sh("rm /var/ballast; sync -f /var")
	})

	var report recovered
	chapter("all masters lost", func(t *testing.T) {
		fresh, worker := fresh.For(t), worker.For(t)
		var progress string
		report, progress = recoverWith(t, fresh, fromS3("/root/key"))
		mentions(t, progress, `Secrets decrypted.*kube-apiserver:v1\.\d+.*\[2/`)
		hasTreasureAndNothingLater(t, fresh)
		same(t, "the Nodes", fresh.Kubectl("get", "nodes", "-o", "jsonpath={..metadata.name}"), "n4 n5")

		same(t, "the first of the other nodes", report.Others[0].Name, "n4")
		t.Logf("%s took %s", report.Others[0].Command, worker.Expect(0, "sh", "-c", report.Others[0].Command+" --timeout 100s").Took)
		fresh.Eventually("the worker's pods reach each other by name", fresh.WebAnswers)
		same(t, "the worker's containers", workload(fresh), before)
		fresh.WaitMasters("n5")
	})

	chapter("two old masters come back", func(t *testing.T) {
		fresh, n2, n3 := fresh.For(t), n2.For(t), n3.For(t)
		powerOn := fresh.BootTogether("n2", "n3")
		// They can hear of the recovery only through a quorum of their own, which the first to shut down ends.
		fresh.Within(90*time.Second, "one has shut itself down", func(ctx context.Context) error {
			if hasShutDown(n2)(ctx) == nil {
				return nil
			}
			return hasShutDown(n3)(ctx)
		})
		t.Logf("the second cluster ended %s after power-on", cluster.Since(powerOn))
		for _, old := range []*cluster.Cluster{n2, n3} {
			old.Within(30*time.Second, "its API does not serve", old.Succeeds("! curl -skf -m 3 https://127.0.0.1:6443/readyz"))
		}
		hasTreasureAndNothingLater(t, fresh)
		fresh.Within(10*time.Second, "the worker knows only the new master", knowsMasters(worker.For(t), "n5"))
	})

	chapter("three masters again", func(t *testing.T) {
		fresh := fresh.For(t)
		var joins []func() cluster.Result
		for _, other := range report.Others {
			if other.Name == "n2" || other.Name == "n3" {
				script := fmt.Sprintf("%s --yes && %s --timeout 150s", other.Command, fresh.Sh(other.Invite))
				joins = append(joins, fresh.On(other.Name).Begin("sh", "-c", script))
			}
		}
		for _, wait := range joins {
			fresh.Must(wait().Err())
		}
		fresh.WaitMasters("n2", "n3", "n5")
		same(t, "the worker's containers", workload(fresh), before)
	})

	chapter("two of three lost", func(t *testing.T) {
		n2 := n2.For(t)
		refusedUnchanged(t, n2, recoverCommand("--from-data-dir"), "two clusters")
		// Only the leader is sure to have every write that was acknowledged.
		n2.MakeLeader("n2")
		writer := n2.StartWriter()
		for range 20 {
			writer.WaitForWrite()
		}
		n2.CutTogether("n3", "n5")
		report, _ := recoverWith(t, n2, recoverCommand("--from-data-dir"))
		writer.Finish()
		n2.Sh("ls " + report.Aside[0] + "/member/wal/*.wal")
		n2.Eventually("the worker follows by itself", knowsMasters(worker.For(t), "n2"))
		n2.WaitMasters("n2")
		same(t, "the worker's containers", workload(n2), before)
	})

	chapter("a late master stays out", func(t *testing.T) {
		n2, n3 := n2.For(t), n3.For(t)
		powerOn := n3.Boot()
		n3.Within(90*time.Second, "it has shut itself down", hasShutDown(n3))
		t.Logf("it shut down %s after power-on", cluster.Since(powerOn))
		n3.Sh("ls /var/lib/etcd/member/wal/*.wal /etc/kubernetes/pki/encryption.yaml")
		mentions(t, n3.Expect(1, "bootstrap", "status", "--local").Output(), "recovered without this server", "bootstrap reset")
		mentions(t, n3.Expect(1, "bootstrap", "join", n2.Host.Address()).Stderr, "before the cluster was recovered")
		same(t, "the Nodes", n2.Kubectl("get", "nodes", "-o", "jsonpath={..metadata.name}"), "n2 n4")
		n2.WaitMasters("n2")
	})
}

// TestRecoverWithEtcdctl uses only what bootkube's users have: a live cluster, etcdctl and the asset directory.
func TestRecoverWithEtcdctl(t *testing.T) {
	beyondCore(t)
	shared := cluster.Share(t, nil)
	const saved = "/root/etcd.db"

	t.Run("on the old master", func(t *testing.T) {
		c := shared.Use(t)
		c.DeployWeb()
		c.Apply(treasure)
		etcdctl(c, "snapshot", "save", saved)
		c.Apply(later)
		server, oldCA := c.Run("pgrep", "-f", "^httpd"), c.Run("cat", "/etc/kubernetes/pki/etcd/ca.crt")
		refusedUnchanged(t, c, []string{"bootstrap", "recover", "--snapshot", saved}, "since the snapshot is lost", "add --yes")

		command := recoverCommand("--snapshot", saved)
		c.Interrupt(cluster.Interruption{Command: command, Step: func(s cluster.Step) bool { return strings.HasPrefix(s.Title, "Hand over") }})
		// With the snapshot gone, nothing could be restored a second time.
		c.Run("mv", saved, saved+".away")
		report, progress := recoverWith(t, c, command)
		mentions(t, progress, "going on with the recovery")
		hasTreasureAndNothingLater(t, c)
		same(t, "the web server's process", c.Run("pgrep", "-f", "^httpd"), server)
		same(t, "what was moved aside", c.Sh("ls -d /var/lib/etcd/before-*/member"), report.Aside[0]+"/member")
		if c.Run("cat", "/etc/kubernetes/pki/etcd/ca.crt") == oldCA {
			t.Fatal("etcd still has its old CA")
		}

		c.Run("mv", saved+".away", saved)
		c.Apply(later)
		if report, _ = recoverWith(t, c, command); !report.Earlier {
			t.Fatal("a finished recovery was made again")
		}
		c.Kubectl("delete", "configmap", "later")
		c.WaitMasters("n1")
	})

	t.Run("assets from the API and from etcd", func(t *testing.T) {
		c := shared.Use(t)
		const pki = "/etc/kubernetes/pki/etcd/"
		fromEtcd := func(prefix string) []string {
			return []string{
				"bootstrap", "recover", "--recovery-dir", "/root/from-etcd", "--etcd-servers", "https://127.0.0.1:2379", "--etcd-prefix", prefix,
				"--etcd-ca-path", pki + "ca.crt", "--etcd-certificate-path", pki + "healthcheck-client.crt", "--etcd-private-key-path", pki + "healthcheck-client.key",
			}
		}
		mentions(t, c.Expect(1, fromEtcd("/elsewhere")...).Stderr, "holds no Kubernetes cluster")
		c.Run(fromEtcd("/registry")...)
		c.Run("bootstrap", "recover", "--recovery-dir", "/root/from-etcd", "--etcd-servers", "https://127.0.0.1:2379")
		c.Run("bootstrap", "recover", "--recovery-dir", "/root/from-api", "--kubeconfig", "/etc/kubernetes/admin.conf")
		for _, dir := range []string{"/root/from-api", "/root/from-etcd"} {
			c.Run("diff", "-r", cluster.Assets+"/manifests", dir+"/manifests")
			c.Run("kubectl", "--kubeconfig", dir+"/auth/kubeconfig", "get", "nodes")
		}
		kubeSystem(c, "delete", "daemonset", "kube-proxy")
		c.Run("bootstrap", "start", "--asset-dir", "/root/from-etcd", "--timeout", "60s")
		kubeSystem(c, "get", "daemonset", "kube-proxy")
		c.Run("bootstrap", "start", "--asset-dir", "/root/from-api", "--timeout", "60s")
	})

	t.Run("on a blank host, from the middle of a bad change", func(t *testing.T) {
		c := shared.Use(t)
		c.Apply(treasure)
		kubeSystem(c, "patch", "daemonset", "kube-scheduler", "--type=json",
			`-p=[{"op":"add","path":"/spec/template/spec/containers/0/args/-","value":"--no-such-flag"}]`)
		c.Eventually("the rollout has begun", c.Succeeds("kubectl -n kube-system get pods -l k8s-app=kube-scheduler -o yaml | grep -q no-such-flag"))
		etcdctl(c, "snapshot", "save", saved)
		unpack := pack(t, c, "assets", "etcd.db")
		c.Wipe()
		unpack(c)
		c.Sh("cd /root; bootstrap render --asset-dir stranger; cp -r assets stale; cp stranger/tls/encryption.yaml stale/tls")

		mentions(t, c.Expect(2, recoverCommand("--snapshot", saved)...).Stderr, "add --asset-dir")
		refusedUnchanged(t, c, recoverCommand("--snapshot", saved, "--asset-dir", "/root/stale"), "cannot decrypt", "rotate-key")
		command := recoverCommand("--snapshot", saved, "--asset-dir", cluster.Assets)
		mentions(t, c.Expect(0, append(command, "--dry-run")...).Stderr, "no pod of the present template of kube-scheduler", "--overwrite")

		command = append(command, "--overwrite")
		c.Interrupt(cluster.Interruption{Command: command, Cut: true, Step: func(s cluster.Step) bool { return strings.HasPrefix(s.Title, "Start the temporary") }})
		c.Boot()
		_, progress := recoverWith(t, c, command)
		mentions(t, progress, "going on with the recovery")
		hasTreasureAndNothingLater(t, c)
		c.WaitMasters("n1")
	})
}
