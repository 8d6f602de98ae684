//go:build linux && lab

package e2e

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/shell"
	"keelson.dev/keelson/pkg/pki"
)

const externalDir = "/var/external"

// externalUnit runs etcd from its image, on a host that is no node. It takes the address and further flags.
const externalUnit = `[Unit]
Requires=containerd.service
After=containerd.service
[Service]
Restart=always
ExecStartPre=-ctr -n k8s.io containers delete external
ExecStart=ctr -n k8s.io run --rm --net-host --mount type=bind,options=rbind:rw,src=/var/external,dst=/var/external \
  registry.k8s.io/etcd:3.7.0-0 external /usr/local/bin/etcd --name=external --data-dir=/var/external/data \
  --listen-client-urls=https://%[1]s:2379 --advertise-client-urls=https://%[1]s:2379 \
  --listen-peer-urls=https://%[1]s:2380 --initial-advertise-peer-urls=https://%[1]s:2380 \
  --client-cert-auth --trusted-ca-file=/var/external/ca.crt --cert-file=/var/external/etcd.crt --key-file=/var/external/etcd.key \
  --peer-client-cert-auth --peer-trusted-ca-file=/var/external/ca.crt --peer-cert-file=/var/external/etcd.crt --peer-key-file=/var/external/etcd.key \
  %[2]s
[Install]
WantedBy=multi-user.target
`

// certify gives the host a pair from the authority, for both ends of a connection.
func certify(c *cluster.Cluster, authority *pki.Authority, names ...string) {
	cert, key := c.Issue(authority, pki.Request{CommonName: "external", Names: append(names, c.Host.Address()), Server: true, Client: true})
	c.WriteFile(externalDir+"/ca.crt", string(pki.EncodeCerts(authority.Cert)))
	c.WriteFile(externalDir+"/etcd.crt", cert)
	c.WriteFile(externalDir+"/etcd.key", key)
}

func runExternal(c *cluster.Cluster, flags string) {
	c.WriteFile("/etc/systemd/system/external.service", fmt.Sprintf(externalUnit, c.Host.Address(), flags))
	c.Sh("systemctl enable --now external.service; sync -f /var")
}

// foundExternal starts an etcd with an authority of its own on one host, and gives another a client's files for it.
func foundExternal(outside, client *cluster.Cluster) {
	authority := outside.NewAuthority("external etcd")
	certify(outside, authority)
	certify(client, authority)
	runExternal(outside, "--initial-cluster=external="+urlOf(outside, layout.EtcdPeerPort))
}

func urlOf(c *cluster.Cluster, port int) string {
	return "https://" + net.JoinHostPort(c.Host.Address(), strconv.Itoa(port))
}

// TestExternalEtcd starts a cluster, by bootkube's flags, on an etcd that is none of its own.
func TestExternalEtcd(t *testing.T) {
	beyondCore(t)
	c := cluster.Blank(t, lab.Options{Hosts: 3})
	outside := c.On("n3")
	foundExternal(outside, c)

	c.Render("--etcd-servers", urlOf(outside, layout.EtcdClientPort),
		"--etcd-ca-path", externalDir+"/ca.crt", "--etcd-certificate-path", externalDir+"/etcd.crt", "--etcd-private-key-path", externalDir+"/etcd.key")
	c.Start()
	c.Run("bootstrap", "status")
	mentions(t, c.Run("bootstrap", "certs", "check"), urlOf(outside, layout.EtcdClientPort)+` +external etcd [^\n]*nobody`, `apiserver-etcd-client.crt +external etcd [^\n]*nobody`)
	same(t, "etcd's DaemonSet", kubeSystem(c, "get", "daemonset", "etcd", "--ignore-not-found"), "")
	same(t, "etcd's directory, which the checkpointer's mount creates", c.Run("ls", "-A", layout.EtcdData), "")
	// A rotation of the key reads this etcd too. Its waits overlap with the join, and with the power cut.
	rotate, old := []string{"bootstrap", "secrets", "rotate-key"}, secretsKey(c)
	c.Interrupt(cluster.Interruption{Command: rotate, Step: func(cluster.Step) bool { return true }, After: 3 * time.Second})
	c.JoinMasters("n2")
	c.Interrupt(cluster.Interruption{Command: rotate, Step: func(s cluster.Step) bool { return s.Number >= 2 }, After: 5 * time.Second})

	writer := c.On("n2").StartWriter()
	c.PowerCutTogether("n1", "n2", "n3")
	c.NewDeploymentGetsPod(cluster.Ready)
	c.WaitStatus()
	mentions(t, c.Run(append(rotate, "-o", "json")...), `"resumed": true`, `"rewritten": [1-9]`)
	if key := secretsKey(c.On("n2")); key != secretsKey(c) || strings.Contains(key, old) {
		t.Fatalf("the masters' keys differ, or the old one is still there")
	}
	writer.Finish()
}

// TestMoveToExternalEtcd follows the manual: a member of the user's joins the cluster's etcd, and apply removes the others.
func TestMoveToExternalEtcd(t *testing.T) {
	beyondCore(t)
	c := cluster.Blank(t, lab.Options{Hosts: 3})
	c.Render()
	c.Start()
	c.JoinMasters("n2")
	outside, writer := c.On("n3"), c.On("n2").StartWriter()
	external := "etcd: {placement: external, external: {endpoints: [" + urlOf(outside, layout.EtcdClientPort) + "]}}"
	mentions(t, c.TryConfiguration(external).Stderr, "no member of the cluster's etcd advertises", "nothing was changed")

	certify(outside, authorityOn(c, "etcd/ca"), "127.0.0.1")
	peer := urlOf(outside, layout.EtcdPeerPort)
	c.Eventually("etcd takes a learner", c.Succeeds(shell.Quote(cluster.Etcdctl("member", "add", "external", "--learner", "--peer-urls", peer)...)))
	runExternal(outside, fmt.Sprintf("--initial-cluster-state=existing --initial-cluster=n1=%s,n2=%s,external=%s",
		urlOf(c, layout.EtcdPeerPort), urlOf(c.On("n2"), layout.EtcdPeerPort), peer))
	id := strconv.FormatUint(c.Members().Learners()[0].ID, 16)
	c.Eventually("the learner gets its vote", c.Succeeds(shell.Quote(cluster.Etcdctl("member", "promote", id)...)))
	c.Eventually("it serves clients", c.Succeeds(shell.Quote(cluster.Etcdctl("endpoint", "health", "--cluster")...)))

	c.Reconfigure(external)
	c.Eventually("the masters have nothing of etcd", haveNoEtcd(c, "n1", "n2"))
	same(t, "etcd's DaemonSet", kubeSystem(c, "get", "daemonset", "etcd", "--ignore-not-found"), "")
	c.WaitStatus()
	mentions(t, c.TryConfiguration().Stderr, "cannot change from external to stacked")

	c.PowerCutTogether("n1", "n2", "n3")
	c.WaitStatus()
	writer.Finish()
}
