//go:build linux && lab

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
)

// TestUpkeep has two masters whose etcd has a quota of 48 MiB, so that a few seconds of writing matter.
func TestUpkeep(t *testing.T) {
	beyondCore(t)
	shared := cluster.ShareHosts(t, 2, func(c *cluster.Cluster) {
		c.RenderFrom("components:",
			"  etcd: {extraArgs: [--quota-backend-bytes=50331648]}",
			"  kube-apiserver: {extraArgs: [--audit-log-maxage=7, --audit-log-maxsize=1]}",
			"  checkpointer: {extraArgs: [--collect-after=4s]}")
		c.Start()
		c.JoinMasters("n2")
		c.WaitMasters("n1", "n2")
	})
	t.Run("defragmentation", func(t *testing.T) { defragmentation(t, shared.Use(t)) })
	t.Run("full database", func(t *testing.T) { fullDatabase(t, shared.Use(t)) })
	t.Run("audit log", func(t *testing.T) { auditLog(t, shared.Use(t)) })
	t.Run("collection", func(t *testing.T) { collection(t, shared.Use(t)) })
}

// storeBallast writes a ConfigMap of nearly 1 MiB.
func storeBallast(ctx context.Context, c *cluster.Cluster) error {
	_, err := c.Core.ConfigMaps(metav1.NamespaceDefault).Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "ballast-", Labels: map[string]string{"ballast": "yes"}},
		Data:       map[string]string{"x": strings.Repeat("x", 1000<<10)},
	}, metav1.CreateOptions{})
	return err
}

func etcdState(c *cluster.Cluster) (size, revision int64) {
	var answers []struct {
		Status struct {
			DBSize int64
			Header struct{ Revision int64 }
		}
	}
	c.Must(json.Unmarshal([]byte(etcdctl(c, "endpoint", "status", "-w", "json")), &answers))
	return answers[0].Status.DBSize, answers[0].Status.Header.Revision
}

func defragmentation(t *testing.T, c *cluster.Cluster) {
	programs := func() string {
		return c.Sh("pgrep -x 'etcd|kube-apiserver'") + " " + c.On("n2").Sh("pgrep -x 'etcd|kube-apiserver'")
	}
	before, leader, writer := programs(), c.Leader(), c.StartWriter()
	for range 20 {
		c.Must(storeBallast(t.Context(), c))
	}
	c.Kubectl("delete", "configmaps", "-l", "ballast")
	// The API server would do this within ten minutes.
	grown, revision := etcdState(c)
	etcdctl(c, "compact", "--physical", strconv.FormatInt(revision, 10))

	var done []string
	c.Within(90*time.Second, "the controller has defragmented both members", func(context.Context) error {
		log := kubeSystem(c, "logs", "-l", "k8s-app=keelson-controller", "--tail=-1")
		done = nil
		for line := range strings.Lines(log) {
			if strings.Contains(line, "defragmented") {
				done = append(done, line)
			}
		}
		if len(done) < 2 {
			return fmt.Errorf("its log:\n%s", log)
		}
		return nil
	})
	t.Logf("%s led, and the database had %d bytes:\n%s", leader, grown, strings.Join(done, ""))
	mentions(t, done[1], "member="+leader)
	for _, host := range []string{"n1", "n2"} {
		if size, _ := etcdState(c.On(host)); size > grown/3 {
			t.Errorf("%s still has %d bytes", host, size)
		}
	}
	if c.Leader() == leader {
		t.Errorf("%s led through its pause", leader)
	}
	same(t, "the processes of etcd and the API servers", programs(), before)
	writer.Finish()
	if pause := writer.LongestPause(); pause > 5*time.Second {
		c.Miss("writes paused for %s", pause)
	}
}

func fullDatabase(t *testing.T, c *cluster.Cluster) {
	// Until the objects themselves fill it, a reclaim makes room for more.
	c.Eventually("a reclaim cannot do without deletions", func(context.Context) error {
		err := storeBallast(t.Context(), c)
		for err == nil {
			err = storeBallast(t.Context(), c)
		}
		if !strings.Contains(err.Error(), "database space exceeded") {
			return err
		}
		result := c.On("n2").Try("bootstrap", "etcd", "reclaim", "--local")
		if t.Logf("%v", result); result.Status == 0 {
			return errors.New("there was room")
		}
		mentions(t, result.Stderr, "still full", `most of it is \d+ configmaps`)
		return nil
	})
	// From here on, no controller holds a Lease.
	c.Eventually("the controller manager's Lease has run out", c.Succeeds("[ $(($(date +%s) - $(date -d $(kubectl -n kube-system get lease kube-controller-manager -o jsonpath={.spec.renewTime}) +%s))) -gt 15 ]"))
	problems := c.Diagnose(cluster.Cause{Component: etcd, Message: "database is full"})
	mentions(t, c.Expect(1, "bootstrap", "status", "--local").Stdout, "database is full", "etcd reclaim --local")
	mentions(t, c.Run("bootstrap", "etcd", "reclaim", "--dry-run"), `n1 +48.0 MiB`, `n2 +48.0 MiB`)

	c.Kubectl("delete", "configmaps", "-l", "ballast")
	if c.Writes(t.Context()) == nil {
		t.Fatal("the API takes writes before the remedy")
	}
	began := time.Now()
	c.Remedy(problems)
	c.Must(c.Writes(t.Context()))
	t.Logf("the remedy took %s", cluster.Since(began))
	c.NewDeploymentGetsPod(cluster.Scheduled)
	c.WaitMasters("n1", "n2")
}

func auditLog(t *testing.T, c *cluster.Cluster) {
	own, dir := c.Direct(), path.Dir(layout.AuditLog)
	kubectl := "kubectl --server https://127.0.0.1:6443 "
	c.Sh(kubectl + "create secret generic audited --from-literal=key=swordfish; " + kubectl + "get secret audited -o yaml")
	token := c.Sh(kubectl + "create token default")
	c.Sh(kubectl + "create rolebinding audited --role=none --user=mallory")
	c.Eventually("the last request is recorded", c.Succeeds("grep -q mallory "+dir+"/*"))
	log := c.Sh("cat " + dir + "/*")
	mentions(t, log, `"verb":"get"[^\n]*"resource":"secrets","namespace":"default","name":"audited"`, `"subresource":"token"`)
	for _, secret := range []string{"swordfish", "c3dvcmRmaXNo", token[len(token)-20:]} {
		if strings.Contains(log, secret) {
			t.Errorf("the audit log holds %s", secret)
		}
	}

	last, since := "", time.Now()
	c.Within(time.Minute, "an idle master records nothing for 20 s", func(context.Context) error {
		if now := c.Sh("tail -n 3 " + layout.AuditLog); now != last {
			last, since = now, time.Now()
		}
		if time.Since(since) < 20*time.Second {
			return errors.New(last)
		}
		return nil
	})

	// Each of these takes some 100 KiB of the log.
	for range 80 {
		c.Must(own.Core.RESTClient().Get().Resource("namespaces").Name("default").Param("padding", strings.Repeat("x", 100<<10)).Do(t.Context()).Error())
	}
	c.Eventually("four earlier files are kept", c.Succeeds(fmt.Sprintf(`ls -l %[1]s; [ $(ls %[1]s | wc -l) = 5 ] && [ $(du -sk %[1]s | cut -f1) -le 5200 ]`, dir)))

	// On n2 every write to the log fails as on a full disk, and on n1 it cannot even be opened.
	c.On("n2").Sh("ln -sf /dev/full " + layout.AuditLog + "; sync -f /var")
	c.Sh("rm " + layout.AuditLog + "; mkdir " + layout.AuditLog + "; sync -f /var")
	powerOn := c.PowerCutTogether("n1", "n2")
	c.Eventually("both API servers take a write", cluster.All(own.Writes, c.On("n2").Direct().Writes))
	t.Logf("both took a write %s after power-on", cluster.Since(powerOn))
	c.Eventually("n1's records are in its container's log", c.Succeeds(`grep -rqs '"kind":"Event".*"verb":"create"' /var/log/pods/kube-system_kube-apiserver*`))
	c.Eventually("n2 says that it cannot write", c.On("n2").Succeeds(`grep -rqs 'no space left on device' /var/log/pods/kube-system_kube-apiserver*`))
	c.WaitMasters("n1", "n2")
}

// collection takes the scheduler to a revision with another baton, and then to a third with its own again.
func collection(t *testing.T, c *cluster.Cluster) {
	both := func(script string) {
		c.Sh(script)
		c.On("n2").Sh(script)
	}
	has := func(builds ...string) cluster.Condition {
		return c.Succeeds(fmt.Sprintf(`cd /var/lib/keelson/bin; ls; [ "$(echo old*)" = %q ]`, strings.Join(builds, " ")))
	}
	build := c.Sh("ls /var/lib/keelson/bin")
	useBaton := func(name string, flags ...string) {
		editContainer(c, scheduler, fields{"args": argsWith(c, scheduler, flags...)}, fields{"name": "baton", "hostPath": fields{"path": layout.BatonDir(name)}})
	}
	deliver := func(name string) { both(fmt.Sprintf("cd /var/lib/keelson/bin; cp -a %s %s; sync -f .", build, name)) }

	// An upgrade's hold, dated ahead so that it lasts through these short periods.
	both("mkdir -p /var/lib/keelson/collection; touch -d tomorrow /var/lib/keelson/collection/hold")
	deliver("old1")
	deliver("old2")
	// Two images that no pod uses: a node image of an earlier build, and one that the user has loaded.
	for _, name := range []string{"localhost/keelson:old2", "localhost/loaded:later"} {
		c.Sh(fmt.Sprintf(importImage, name))
	}
	c.Rollout(func() { useBaton("old1") }, scheduler)
	c.Rollout(func() { useBaton(build, "--v=1") }, scheduler)
	c.Must(has("old1", "old2")(t.Context()))
	mentions(t, c.Sh("ctr -n k8s.io images ls -q"), "keelson:old2")

	both("rm /var/lib/keelson/collection/hold")
	c.Within(30*time.Second, "only the retired checkpoint's baton is left", has("old1"))
	c.Within(30*time.Second, "the earlier node image is gone", c.Succeeds("ctr -n k8s.io images ls -q | (! grep keelson:old2)"))
	c.Throughout(6*time.Second, "the retired checkpoint keeps its baton", has("old1"))
	same(t, "the scheduler's records", c.Sh("ls /var/lib/keelson/checkpoints | grep -c kube-scheduler"), "2")
	mentions(t, c.Sh("ctr -n k8s.io images ls -q"), "localhost/loaded:later", "localhost/keelson:"+build, "busybox")
	for _, name := range []component.Name{etcd, apiServer, scheduler} {
		same(t, "the bound on the history", fmt.Sprint(*daemonSet(c, name).Spec.RevisionHistoryLimit), "10")
	}
}

// importImage loads an image that holds only its own name.
const importImage = `cd $(mktemp -d); echo %[1]s >name; tar -cf layer.tar name
printf '{"architecture":"%%s","os":"linux","rootfs":{"type":"layers","diff_ids":["sha256:%%s"]}}' $(dpkg --print-architecture) $(sha256sum layer.tar | cut -c-64) >config.json
echo '[{"Config":"config.json","RepoTags":["%[1]s"],"Layers":["layer.tar"]}]' >manifest.json
tar -c manifest.json config.json layer.tar | ctr -n k8s.io images import --local -`
