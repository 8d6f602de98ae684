//go:build linux && lab

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/internal/layout"
)

const (
	snapshotKey = "/root/snapshot.key"
	// snapshotBucket is where the server keeps the bucket's objects, as files.
	snapshotBucket = cluster.S3Data + "/backups"
)

// backups is a cluster of two masters, as an operator sees it from a host that has only a kubeconfig.
type backups struct {
	*cluster.Cluster
	t         *testing.T
	master    *cluster.Cluster
	s3        *cluster.S3
	recipient string
}

func TestSnapshots(t *testing.T) {
	beyondCore(t)
	var s3 *cluster.S3
	var recipient string
	shared := cluster.ShareHosts(t, 3, func(c *cluster.Cluster) {
		s3 = c.StartS3WithTLS("n3", "backups")
		c.Render(intermediateCA(c)...)
		c.Start()
		c.JoinMasters("n2")
		s3.GiveSecret(c)
		recipient = becomeOperator(c, "n3")
	})
	for _, story := range []struct {
		name string
		tell func(backups)
	}{
		{"on demand", backups.onDemand}, {"errors", backups.errors}, {"before an upgrade", backups.beforeUpgrade},
		{"schedule to S3", backups.scheduleToS3}, {"schedule to a directory", backups.scheduleToDirectory},
		{"during a rotation", backups.duringRotation}, {"memory", backups.memory},
	} {
		t.Run(story.name, func(t *testing.T) {
			c := shared.Use(t)
			story.tell(backups{Cluster: c.On("n3"), t: t, master: c, s3: s3.For(t), recipient: recipient})
		})
	}
}

// becomeOperator gives a host that is no node a kubeconfig and a key, and returns the key's public half.
func becomeOperator(c *cluster.Cluster, host string) (recipient string) {
	operator := c.On(host)
	operator.WriteFile("/root/.kube/config", c.Run("cat", cluster.Assets+"/auth/kubeconfig"))
	return operator.Run("bootstrap", "snapshot", "keygen", "--file", snapshotKey)
}

// savedSnapshot is declared again here, as a user's script would.
type savedSnapshot struct {
	Kind, Node, Location string
	Time                 time.Time
	AgeSeconds           int
}

func decodeInto[T any](c *cluster.Cluster, text string) (value T) {
	c.Must(json.Unmarshal([]byte(text), &value))
	return value
}

// snapshots runs save or list.
func (b backups) snapshots(args ...string) []savedSnapshot {
	return decodeInto[struct{ Snapshots []savedSnapshot }](b.Cluster, b.Run(append([]string{"bootstrap", "snapshot", "-o", "json"}, args...)...)).Snapshots
}

type snapshotStatus struct {
	Warnings  []cluster.Problem
	Snapshots struct {
		Last     *savedSnapshot
		Failures []struct{ Node, Message string }
	}
}

func (b backups) status() snapshotStatus {
	return decodeInto[snapshotStatus](b.Cluster, b.Try("bootstrap", "status", "-o", "json").Stdout)
}

type verified struct {
	Location string
	Manifest struct{ Files []string }
	Contents struct {
		Objects, Secrets int
		Nodes, Damaged   []string
	}
}

// verifySnapshot requires that the snapshot has every Secret and Node that the cluster has now.
func verifySnapshot(t *testing.T, c *cluster.Cluster, source string, flags ...string) verified {
	t.Helper()
	result := c.Expect(0, append([]string{"bootstrap", "snapshot", "verify", source, "--identity", snapshotKey, "-o", "json"}, flags...)...)
	found := decodeInto[verified](c, result.Stdout)
	same(t, "the Secrets in "+source, fmt.Sprint(found.Contents.Secrets), fmt.Sprint(len(strings.Fields(c.Kubectl("get", "secrets", "-A", "-o", "name")))))
	same(t, "its Nodes", strings.Join(found.Contents.Nodes, " "), c.Kubectl("get", "nodes", "-o", "jsonpath={.items[*].metadata.name}"))
	same(t, "its damaged values", strings.Join(found.Contents.Damaged, " "), "")
	t.Logf("verify read %d objects in %s", found.Contents.Objects, result.Took)
	return found
}

func (b backups) settings(fields string) string {
	return fmt.Sprintf("snapshots: {%s, recipients: [%s]}", fields, b.recipient)
}

func (b backups) bucketSettings(prefix, more string) string {
	return b.settings(fmt.Sprintf("destination: %q, endpoint: %q, credentialsSecret: %s%s", "s3://backups/"+prefix, b.s3.Endpoint, cluster.S3Secret, more))
}

// withKey returns a command line that reaches the S3 server with no help from the cluster.
func (b backups) withKey(args ...string) []string {
	return b.s3.Command(slices.Concat([]string{"AWS_CA_BUNDLE=/etc/s3/ca.crt", "bootstrap", "snapshot"}, args)...)
}

func (b backups) onDemand() {
	t := b.t
	mentions(t, b.Run("bootstrap", "status"), "Snapshot:     none")
	mentions(t, b.Expect(2, "bootstrap", "snapshot", "save", "/var/mine").Stderr, "needs a public key", "keygen")
	b.Kubectl("create", "secret", "generic", "written-last", "--from-literal=a=b")
	result := b.Expect(0, "bootstrap", "snapshot", "save", "/var/mine", "--recipient", b.recipient)
	file := strings.TrimSpace(result.Stdout)
	t.Logf("save took %s:\n%s", result.Took, b.Run("bootstrap", "snapshot", "list", "/var/mine"))
	same(t, "its mode and first line", b.Sh("stat -c %a "+file+"; head -1 "+file), "600\nage-encryption.org/v1")
	same(t, "the newest in the directory", verifySnapshot(t, b.Cluster, "/var/mine").Location, file)
	t.Log(b.Run("bootstrap", "snapshot", "verify", file, "--identity", snapshotKey))
	mentions(t, b.Run("bootstrap", "status"), "s ago, "+file)

	object := b.Run(b.withKey("save", "s3://backups/mine", "--recipient", b.recipient)...)
	mentions(t, b.Run(b.withKey("list", "s3://backups/mine", "--kubeconfig", "/absent")...), object)
	mentions(t, b.Run(b.withKey("verify", "s3://backups/mine", "--identity", snapshotKey, "--kubeconfig", "/absent")...), "Verified:  "+object)
	same(t, "the last one in status", b.status().Snapshots.Last.Location, object)
	// This shows only that gs:// takes the same path. The server is not Google's.
	notGoogle := []string{"--endpoint", b.s3.Endpoint, "--region", "us-east-1", "--endpoint-ca", "/etc/s3/ca.crt"}
	b.Run(b.withKey(append([]string{"save", "gs://backups/one.age", "--recipient", b.recipient}, notGoogle...)...)...)
	b.Run(b.withKey(append([]string{"verify", "gs://backups/one.age", "--identity", snapshotKey}, notGoogle...)...)...)
}

func (b backups) errors() {
	t := b.t
	b.Run("bootstrap", "snapshot", "save", "/var/good.age", "--recipient", b.recipient)
	b.Run(b.withKey("save", "s3://backups/errors/good.age", "--recipient", b.recipient)...)
	b.Sh(`mkdir /var/scratch /var/small; bootstrap snapshot keygen --file /root/other.key
head -c -1000 /var/good.age >/var/cut.age
cp /var/good.age /var/altered.age; printf altered | dd of=/var/altered.age bs=1 seek=70000 conv=notrunc
mount -t tmpfs -o size=$(($(stat -c %s /var/good.age) * 3 / 2)) small /var/small; cp /var/good.age /var/small`)
	everything := func() string {
		return b.Sh("find /var/scratch /var/small /var/good.age "+snapshotBucket+"/errors -printf '%p\n' -type f -exec sha256sum {} +") + b.status().Snapshots.Last.Location
	}
	before := everything()
	verify := func(file, key, scratch string) []string {
		return []string{"bootstrap", "snapshot", "verify", file, "--identity", key, "--scratch-dir", scratch}
	}
	wrongSecret := b.withKey("save", "s3://backups/errors", "--recipient", b.recipient)
	wrongSecret = slices.Insert(wrongSecret, slices.Index(wrongSecret, "bootstrap"), "AWS_SECRET_ACCESS_KEY=wrong")
	for _, row := range []struct {
		command []string
		says    string
	}{
		{verify("/var/cut.age", snapshotKey, "/var/scratch"), "truncated or altered"},
		{verify("/var/altered.age", snapshotKey, "/var/scratch"), "truncated or altered"},
		{verify("/var/good.age", "/root/other.key", "/var/scratch"), "not encrypted to this key"},
		{verify("/var/good.age", snapshotKey, "/var/small"), "no space left on device"},
		{[]string{"bootstrap", "snapshot", "save", "/var/small", "--recipient", b.recipient}, "no space left on device"},
		{[]string{"bootstrap", "snapshot", "save", "/var/good.age", "--recipient", b.recipient}, "already exists"},
		{b.withKey("save", "s3://backups/errors/good.age", "--recipient", b.recipient), "already exists"},
		{b.withKey("save", "s3://absent/errors", "--recipient", b.recipient), "create the bucket"},
		{wrongSecret, "check AWS_ACCESS_KEY_ID"},
	} {
		_, said, _ := strings.Cut(b.Expect(1, row.command...).Stderr, "error: ")
		t.Log(said)
		mentions(t, said, row.says)
	}
	same(t, "the files, and the last snapshot", everything(), before)
	b.Run("umount", "/var/small")
	b.nothingLingers()
}

// nothingLingers requires that no master goes on with a snapshot whose caller has gone.
func (b backups) nothingLingers() {
	for _, name := range []string{"n1", "n2"} {
		master := b.On(name)
		master.Within(10*time.Second, name+" has ended every snapshot", master.Succeeds("! pgrep -af '^/usr/local/bin/checkpointer snapshot'"))
	}
}

// beforeUpgrade asks a node for what upgrade asks of it in a cluster with no destination.
func (b backups) beforeUpgrade() {
	request, err := json.Marshal(map[string]any{
		"version": 1, "keep": true, "kind": "upgrade", "cluster": "keelson", "config": b.Run("bootstrap", "config", "get"), "timeout": time.Minute,
	})
	b.Must(err)
	pod := kubeSystem(b.Cluster, "get", "pods", "-l", "k8s-app=checkpointer", "--field-selector", "spec.nodeName=n1", "-o", "name")
	var kept savedSnapshot
	for range 4 {
		result := b.TryWithInput(string(request), "kubectl", "-n", "kube-system", "exec", "-i", pod, "--", "/usr/local/bin/checkpointer", "snapshot")
		b.Must(result.Err())
		kept = decodeInto[savedSnapshot](b.Cluster, result.Stdout)
	}
	same(b.t, "the modes", b.master.Sh("stat -c %a "+layout.Snapshots+" "+layout.Snapshots+"/* | xargs"), "700 600 600 600")
	b.master.Run("bootstrap", "snapshot", "verify", kept.Location)
	// With tar and render alone, it gives the same cluster's asset directory, the intermediate's chain included.
	b.master.Sh(`mkdir /root/again; cd /root/again; tar xzf ` + kept.Location + `
mv cluster.yaml ../again.yaml; bootstrap render --asset-dir . --config ../again.yaml
for file in ca.crt ca.key front-proxy-ca.key kubelet-ca.key etcd/ca.key service-account.key encryption.yaml; do cmp tls/$file ` + cluster.Assets + `/tls/$file; done`)
}

// duringRotation takes snapshots for as long as the key for Secrets is being rotated, and then reads them all.
func (b backups) duringRotation() {
	rotation := b.Begin("sh", "-c", "bootstrap secrets rotate-key; status=$?; touch /run/rotated; exit $status")
	files := strings.Fields(b.Sh(`save() { bootstrap snapshot save /var/rotation --recipient ` + b.recipient + `; }
until [ -e /run/rotated ]; do save; sleep 4; done; save`))
	b.Must(rotation().Err())
	for _, file := range files {
		b.Run("bootstrap", "snapshot", "verify", file, "--identity", snapshotKey)
	}
	verifySnapshot(b.t, b.Cluster, "/var/rotation")
	b.t.Logf("each of %d snapshots has the keys of its own Secrets", len(files))
}

func ofKind(kind string, all []savedSnapshot) []savedSnapshot {
	return slices.DeleteFunc(slices.Clone(all), func(s savedSnapshot) bool { return s.Kind != kind })
}

// failing is the condition that status has this many failures, each of which says this, and warns of them.
func (b backups) failing(count int, says string) cluster.Condition {
	return func(context.Context) error {
		s := b.status()
		warnings := slices.DeleteFunc(s.Warnings, func(p cluster.Problem) bool { return p.Component != "snapshots" })
		if len(s.Snapshots.Failures) != count || len(warnings) != count || !strings.Contains(fmt.Sprint(s.Snapshots.Failures), says) {
			return fmt.Errorf("status has the failures %v and the warnings %v", s.Snapshots.Failures, warnings)
		}
		return nil
	}
}

func (b backups) scheduleToS3() {
	const destination, dir = "s3://backups/prod", snapshotBucket + "/prod"
	t := b.t
	b.Reconfigure(b.bucketSettings("prod", `, schedule: "@every 10s", keep: 2`))
	b.Within(30*time.Second, "the first snapshot is saved", cluster.All(b.failing(0, ""), b.Succeeds("bootstrap status | grep 'ago, "+destination+"'")))
	// From here on, the endpoint, its CA and the credentials all come from the cluster.
	first := b.snapshots("list", destination)[0]
	manual := append(b.snapshots("save", destination), b.snapshots("save")...)
	name, rest, _ := strings.Cut(path.Base(first.Location), "_")
	strangers := []string{"notes.txt", "other_" + rest, name + "_00000000" + rest[8:], "below/" + path.Base(first.Location)}
	b.Sh("cd " + dir + "; mkdir below; for name in " + strings.Join(strangers, " ") + "; do echo mine >$name; done")
	own := func() []savedSnapshot {
		return slices.DeleteFunc(ofKind("scheduled", b.snapshots("list")), func(s savedSnapshot) bool { return slices.Contains(strangers, path.Base(s.Location)) })
	}
	twoSince := func(moment time.Time) cluster.Condition {
		return func(context.Context) error {
			if found := own(); len(found) != 2 || !found[0].Time.After(moment) || found[1].Time.Sub(found[0].Time) < 5*time.Second {
				return fmt.Errorf("the bucket has %v", found)
			}
			return nil
		}
	}
	b.Within(45*time.Second, "the two newest are left, from one writer", twoSince(first.Time))
	same(t, "what is not the schedule's", b.Sh("cd "+dir+"; cat "+strings.Join(strangers, " ")+" | xargs"), "mine mine mine mine")
	for _, saved := range manual {
		verifySnapshot(t, b.Cluster, saved.Location)
	}

	// The server goes on listing, and fails every upload. Nothing is deleted, even when fewer are to be kept.
	b.Sh("mkdir -p " + snapshotBucket + "/.sgwtmp; mount -t tmpfs -o ro,size=4k full " + snapshotBucket + "/.sgwtmp")
	b.Within(40*time.Second, "status shows the failure", b.failing(1, "upload "+destination))
	good := own()
	b.Reconfigure(b.bucketSettings("prod", `, schedule: "@every 10s", keep: 1`))
	b.Throughout(8*time.Second, "the good snapshots stay", func(context.Context) error {
		if found := own(); !slices.Equal(found, good) || len(good) != 2 {
			return fmt.Errorf("the bucket has %v, and had %v", found, good)
		}
		return nil
	})
	text := b.Run("bootstrap", "status")
	t.Log(text[strings.Index(text, "Snapshot:"):strings.Index(text, "NODE")], text[strings.Index(text, "Warnings:"):])
	mentions(t, text, "the schedule is failing", "ago, "+destination)
	mentions(t, kubeSystem(b.Cluster, "get", "events", "--field-selector", "reason=SnapshotFailed"), "upload "+destination)
	verifySnapshot(t, b.Cluster, good[1].Location)
	b.Run("umount", snapshotBucket+"/.sgwtmp")
	b.Within(90*time.Second, "the schedule recovers", b.failing(0, ""))
	if found := own(); len(found) > 2 || !found[0].Time.After(good[1].Time) {
		t.Errorf("the bucket has %v", found)
	}
	for _, right := range []string{"get secrets", "list configmaps", "patch configmaps/keelson-config", "create pods --subresource=exec"} {
		same(t, "the controller may "+right, b.Sh("kubectl auth can-i -n kube-system --as keelson:controller "+right+" || true"), "no")
	}
	b.Reconfigure()
}

func (b backups) scheduleToDirectory() {
	const dir = "/var/backups/keelson"
	t, n2 := b.t, b.On("n2")
	n2.Sh("mkdir -p " + dir + "; mount -t tmpfs -o size=64k small " + dir)
	b.Reconfigure(b.settings("destination: " + dir + `, schedule: "@every 10s", keep: 1`))
	b.Within(30*time.Second, "status shows n2's full disk", b.failing(1, "n2 no space left on device: the disk of "+dir))
	n2.Run("mount", "-o", "remount,size=64m", dir)
	b.Within(45*time.Second, "both masters save", b.failing(0, ""))
	since, manual := time.Now(), b.snapshots("save")
	b.Within(30*time.Second, "each master has replaced its one", func(context.Context) error {
		found := ofKind("scheduled", b.snapshots("list"))
		if len(found) != 2 || found[0].Node == found[1].Node || found[0].Time.Before(since) {
			return fmt.Errorf("the masters have %v", found)
		}
		return nil
	})
	t.Log(b.Run("bootstrap", "snapshot", "list"))
	same(t, "the copies on demand", fmt.Sprint(len(manual), ofKind("manual", b.snapshots("list"))), fmt.Sprint(2, manual))

	mentions(t, b.Reconfigure().Stderr, "the snapshots in "+dir+" stay there")
	same(t, "what is left of the setting", b.Sh("kubectl -n kube-system get daemonsets,configmaps -o yaml | grep -c -e snapshots-settings -e keelson-controller-file || true"), "0")
	mentions(t, b.Run("bootstrap", "status"), "; no schedule")
	archive, err := n2.Host.ReadFile(t.Context(), ofKind("scheduled", backups{Cluster: n2}.snapshots("list", dir))[0].Location)
	b.Must(err)
	b.WriteFile("/var/from-n2.age", string(archive))
	verifySnapshot(t, b.Cluster, "/var/from-n2.age")
}
