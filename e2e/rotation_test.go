//go:build linux && lab

package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/shell"
	"keelson.dev/keelson/internal/wake"
)

const encryptionFile = layout.PKI + "/encryption.yaml"

// secretTraffic creates Secrets at each API server in turn, and reads each new one and an old one at all of them. It never retries.
type secretTraffic struct {
	t       *testing.T
	c       *cluster.Cluster
	stop    func()
	written []string
	failed  []error
}

func startSecretTraffic(t *testing.T, c *cluster.Cluster, hosts ...string) *secretTraffic {
	var servers []*cluster.Cluster
	for _, host := range hosts {
		servers = append(servers, c.On(host).Direct())
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	s := &secretTraffic{t: t, c: c, stop: func() { cancel(); running.Wait() }}
	c.Must(s.round(servers))
	running.Go(func() {
		for wake.Pause(ctx, 500*time.Millisecond) {
			if err := s.round(servers); err != nil {
				s.failed = append(s.failed, fmt.Errorf("at %s: %w", time.Now().UTC().Format(time.TimeOnly), err))
			}
		}
	})
	t.Cleanup(s.stop)
	return s
}

func (s *secretTraffic) round(servers []*cluster.Cluster) error {
	ctx, cancel := context.WithTimeout(s.t.Context(), 10*time.Second)
	defer cancel()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{GenerateName: "traffic-"}, Immutable: new(true), StringData: map[string]string{"word": "sesame"}}
	if err := servers[len(s.written)%len(servers)].Core.RESTClient().Post().Namespace(metav1.NamespaceDefault).Resource("secrets").
		Body(secret).MaxRetries(0).Do(ctx).Into(secret); err != nil {
		return err
	}
	s.written = append(s.written, secret.Name)
	for _, server := range servers {
		if err := readSecrets(ctx, server, secret.Name, s.written[len(s.written)/3]); err != nil {
			return err
		}
	}
	return nil
}

// readSecrets gets each by name, which makes the API server decrypt it afresh.
func readSecrets(ctx context.Context, server *cluster.Cluster, names ...string) error {
	for _, name := range names {
		var secret corev1.Secret
		err := server.Core.RESTClient().Get().Namespace(metav1.NamespaceDefault).Resource("secrets").Name(name).MaxRetries(0).Do(ctx).Into(&secret)
		if err != nil || string(secret.Data["word"]) != "sesame" {
			return fmt.Errorf("%s cannot read %s: %v", server.Host.Name(), name, err)
		}
	}
	return nil
}

func (s *secretTraffic) finish() {
	s.stop()
	if s.t.Logf("%d Secrets written, and %d requests failed", len(s.written), len(s.failed)); len(s.failed) > 0 {
		s.c.Miss("%d requests for Secrets failed, the first %v", len(s.failed), s.failed[0])
	}
}

// verify must come after finish.
func (s *secretTraffic) verify(hosts ...string) {
	for _, host := range hosts {
		server := s.c.On(host).Direct()
		s.c.Within(time.Minute, host+" reads every Secret", func(ctx context.Context) error { return readSecrets(ctx, server, s.written...) })
	}
}

// secretsKey returns the keys in the host's file, one to a line.
func secretsKey(c *cluster.Cluster) string {
	return c.Run("grep", "-oE", "[A-Za-z0-9+/]{43}=", encryptionFile)
}

// keyIsRotated asks the disks and etcd, and takes the command's word for nothing.
func keyIsRotated(t *testing.T, c *cluster.Cluster, old, printed string, masters ...string) {
	t.Helper()
	key := secretsKey(c)
	if key == old || strings.Contains(key, "\n") || strings.Contains(printed, key) {
		t.Fatalf("the key is still the old one, is not alone, or was printed")
	}
	for _, master := range masters {
		same(t, "the files with the old key on "+master, clusterKeys{old}.filesOn(c.On(master)), "")
		same(t, "the other files with the new key on "+master, strings.Replace(clusterKeys{key}.filesOn(c.On(master)), encryptionFile+".spare\n", "", 1), encryptionFile+"\n")
	}
	var stored string
	c.Eventually("etcd lists the Secrets", func(ctx context.Context) (err error) {
		stored, err = c.Host.Run(ctx, cluster.Etcdctl("get", "--prefix", "/registry/secrets/")...)
		return err
	})
	name := c.Run("grep", "-oE", "keelson-[0-9]+-[0-9a-f]+", encryptionFile)
	if all, fresh := strings.Count(stored, "/registry/secrets/"), strings.Count(stored, "k8s:enc:secretbox:v1:"+name+":"); all != fresh || all == 0 {
		t.Fatalf("%d of the %d Secrets in etcd have the key %s", fresh, all, name)
	}
}

// interruptedRotation has a rotation outlast two kills, a master's promotion and a power cut.
func interruptedRotation(t *testing.T, c *cluster.Cluster) {
	desk, rotate, old := c.On("n4"), deskCommand("secrets", "rotate-key"), secretsKey(c)
	interrupt := func(step int, after time.Duration) {
		desk.Interrupt(cluster.Interruption{Command: rotate, Step: func(s cluster.Step) bool { return s.Number >= step }, After: after})
	}
	traffic := startSecretTraffic(t, c, "n1", "n2")
	interrupt(1, 5*time.Second)
	mentions(t, fromDesk(c, 0, "status").Stdout, "rotation .* is not finished", "run: bootstrap secrets rotate-key")

	// A master joins in the middle.
	promoted := desk.Begin(deskCommand("node", "promote", "n3", "--yes")...)
	c.Within(30*time.Second, "n3 is joining", c.Succeeds("kubectl -n kube-system get configmap keelson-servers -o yaml | grep -q joining"))
	mentions(t, desk.Expect(1, rotate...).Stderr, "cannot rotate the key: n3 is joining")
	c.Must(promoted().Err())

	// The power goes while the servers are being told to write with the new key.
	interrupt(2, 500*time.Millisecond)
	traffic.finish()
	c.CutTogether("n1", "n2", "n3")
	c.BootTogether("n1", "n2")
	traffic.verify("n1", "n2")
	keys := secretsKey(c)
	c.Within(time.Minute, "n3 is all that stands in the way", func(context.Context) error {
		if refusal := desk.Expect(1, rotate...); !matches(refusal.Stderr, "cannot rotate the key: n3 does not answer") {
			return refusal.Err()
		}
		return nil
	})
	same(t, "the keys after a refusal", secretsKey(c), keys)
	c.BootTogether("n3")
	traffic.verify("n3")
	c.WaitMasters("n1", "n2", "n3")

	rotation := desk.Expect(0, rotate...)
	t.Logf("%v", rotation)
	mentions(t, rotation.Stdout, "Finished the rotation that an earlier run began", "gone from encryption.yaml on n1, n2, n3")
	keyIsRotated(t, c, old, rotation.Output(), "n1", "n2", "n3")
	if !strings.Contains(keys, secretsKey(c)) {
		t.Fatalf("the last run made another key")
	}

	// The asset directory has only the first key.
	key := secretsKey(c)
	c.Run("mv", encryptionFile, encryptionFile+".spare", "/root/")
	mentions(t, c.Expect(1, cluster.StartCommand()...).Stderr, "has been rotated since")
	c.Sh(shell.Quote("mv", "/root/encryption.yaml.spare", layout.PKI))
	c.Expect(0, cluster.StartCommand()...)
	same(t, "the key after start", secretsKey(c), key)
	traffic.verify("n1", "n2", "n3")
	if status := fromDesk(c, 0, "status").Stdout; strings.Contains(status, "rotation") {
		t.Fatalf("status still warns:\n%s", status)
	}
}
