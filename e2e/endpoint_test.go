//go:build linux && lab

package e2e

import (
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
	"keelson.dev/keelson/pkg/pki"
)

// TestEndpoint puts a real HAProxy in front of a running cluster, changes its name, and takes it away again.
// n1 to n3 are the masters, n4 is a worker, n5 runs HAProxy, and n6 is a worker that can reach the API only through that.
func TestEndpoint(t *testing.T) {
	beyondCore(t)
	const (
		first, second = "api.lab.test", "next.lab.test"
		// Nothing has the address dead, and n5 takes moved later.
		dead, moved = "192.0.2.99", "192.0.2.98"
		kubeconfig  = "/root/by-name.conf"
	)
	c := cluster.Blank(t, lab.Options{Hosts: 6})
	balancer := c.On("n5")
	front := balancer.Host.Address()
	var direct []string
	for _, master := range masters {
		direct = append(direct, c.Lab.Host(master).Address()+":6443")
	}
	setAPI := func(status int, api fields, flags ...string) cluster.Result {
		t.Helper()
		result := applyConfig(t, c, status, withSetting(c, storedConfig(c), api, "api"), flags...)
		t.Logf("apply of %v took %s:\n%s", api, result.Took, result.Stderr)
		return result
	}

	c.Render(constrainedCA(c, "forbidden.test")...)
	c.Start()
	joined := c.On("n4").Begin(c.Invite().Command()...)
	c.JoinMasters("n2", "n3")
	c.Must(joined().Err())
	c.WaitMasters(masters...)
	near, far := c.On("n4"), c.On("n6")
	barMasters := func() { drop(far, "output", "tcp dport 6443") }
	writer := c.StartWriter()

	t.Log("A name that the CA may not sign is refused")
	stored := storedConfig(c)
	mentions(t, setAPI(1, fields{"endpoint": "api.forbidden.test"}).Stderr, "nothing was changed.*api.forbidden.test")
	same(t, "the stored configuration", storedConfig(c), stored)

	t.Log("Names are added with no restart and no failed request")
	programs := func() (ids string) {
		for _, master := range masters {
			ids += c.On(master).Run("ps", "-C", "kube-apiserver", "-o", "pid=") + " "
		}
		return ids
	}
	before, caller := programs(), near.StartCaller()
	api := fields{"endpoint": first + ":8443", "altNames": []any{"*.alt.lab.test", front}}
	named := withSetting(c, withSetting(c, stored, api, "api"), []any{fields{"name": "n2", "role": "control-plane", "altNames": []any{"two.lab.test"}}}, "nodes")
	result := applyConfig(t, c, 0, named)
	t.Logf("apply took %s", result.Took)
	c.Must(c.Certified(masters, []string{first, "*.alt.lab.test", front}, nil)(t.Context()))
	c.Must(c.Certified([]string{"n2"}, []string{"two.lab.test"}, nil)(t.Context()))
	c.Must(c.Certified([]string{"n1", "n3"}, nil, []string{"two.lab.test"})(t.Context()))
	mentions(t, result.Stderr, "bootstrap kubeconfig")
	mentions(t, applyConfig(t, c, 0, named).Stdout, "^No changes")
	same(t, "the API servers' processes", programs(), before)
	if calls := caller.Finish(); calls.Disturbed() {
		t.Errorf("new certificates disturbed a client: %v", calls)
	}

	t.Log("People and join commands use the endpoint")
	c.StartHAProxy("n5", "--bind", "8443", "--bind", "9443")
	c.SetName(first, front)
	c.WriteFile(kubeconfig, c.Run("bootstrap", "kubeconfig"))
	mentions(t, c.Kubectl("--kubeconfig", kubeconfig, "cluster-info"), "https://"+first+":8443")
	invitation := c.Invite()
	mentions(t, invitation.Addresses, ","+first+":8443$")

	t.Log("A worker takes the endpoint only once it answers, and a machine that joins waits for its name")
	barMasters()
	joined = far.Begin(invitation.Command()...)
	api["localProxy"] = false
	mentions(t, setAPI(1, api, "--timeout", "20s").Stderr, "gave up waiting for node n4.*"+first)
	c.Must(near.ReachesAPIAt(direct...)(t.Context()))
	mentions(t, c.Warnings(), "n4 keelson-proxy: it stays with the servers' own addresses")
	near.SetName(first, dead, front)
	setAPI(0, api)
	far.SetName(first, dead, front)
	c.Eventually("n4 goes through HAProxy", near.ReachesAPIAt(front+":8443"))
	result = joined()
	c.Must(result.Err())
	mentions(t, result.Stderr, "waiting for "+first+":8443 to resolve")
	c.Eventually("n6 goes through HAProxy", far.ReachesAPIAt(front+":8443"))
	c.Must(c.ReachesAPIAt(append(direct, etcdAddresses(c)...)...)(t.Context()))

	t.Log("The master that serves n6 is cut")
	lost := far.ServerInUse()
	farWriter, caller := far.StartWriter(), far.StartCaller()
	if lost == "n1" {
		writer.Finish()
		c.On("n2").WriteFile(kubeconfig, c.Run("cat", kubeconfig))
		c = c.On("n2")
		c.SetName(first, front)
		writer = c.StartWriter()
	}
	c.CutTogether(lost)
	caller.WaitForWrites(25)
	caller.Finish()

	t.Log("The endpoint changes while that master is off, by a kubeconfig that needs the earlier name")
	var up []string
	for _, master := range masters {
		if master != lost {
			up = append(up, master)
		}
	}
	near.SetName(second, front)
	far.SetName(second, front)
	api["endpoint"] = second + ":9443"
	mentions(t, setAPI(0, api, "--kubeconfig", kubeconfig).Stderr, first+" stays in the certificates")
	c.Must(c.Certified(up, []string{first, second}, nil)(t.Context()))
	c.Kubectl("--kubeconfig", kubeconfig, "get", "nodes")
	c.Eventually("the workers use the new endpoint", cluster.All(near.ReachesAPIAt(front+":9443"), far.ReachesAPIAt(front+":9443")))
	setAPI(0, api)
	c.Must(c.Certified(up, []string{second}, []string{first})(t.Context()))
	c.BootTogether(lost)

	t.Log("The load balancer's address falls silent. n6 follows the name to another, and n4, whose name stays, goes round")
	balancer.Run("ip", "address", "add", moved+"/24", "dev", "eth0")
	drop(balancer, "input", "ip daddr "+front+" tcp dport 9443")
	far.SetName(second, moved)
	began := time.Now()
	c.Eventually("n6 uses the new address", far.ReachesAPIAt(moved+":9443"))
	t.Logf("n6 followed its record within %s", cluster.Since(began))
	c.Eventually("n4 goes round the endpoint", near.ReachesAPIAt(direct...))
	t.Logf("n4 went round within %s", cluster.Since(began))
	mentions(t, c.Warnings(), "n4 keelson-proxy: the endpoint "+second+":9443 is down")
	balancer.Sh(stopDropping)
	c.Eventually("n4 returns to the endpoint", near.ReachesAPIAt(front+":9443"))
	c.Eventually("the master that was off follows", c.Certified([]string{lost}, []string{second}, []string{first}))

	t.Log("With HAProxy off and no name resolving, every machine loses its power")
	near.SetName(second)
	far.SetName(second)
	c.CutTogether("n1", "n2", "n3", "n4", "n5", "n6")
	began = c.BootTogether("n1", "n2", "n3", "n4")
	writer.WaitForWrite()
	t.Logf("the first write came %s after power-on", cluster.Since(began))
	c.Eventually("n4 finds the masters", near.ReachesAPIAt(direct...))
	c.BootTogether("n5", "n6")
	barMasters()
	balancer.Run("ip", "address", "add", moved+"/24", "dev", "eth0")
	c.StartHAProxy("n5", "--bind", "9443")
	c.Eventually("n6 returns through the address on its disk", far.ReachesAPIAt(moved+":9443", front+":9443"))
	c.WaitMasters(masters...)

	t.Log("n6 takes no role, since it would lose its only way to the API")
	c.Kubectl("label", "node", "n6", "node-role.kubernetes.io/api-server=")
	c.Eventually("n6 says why", c.Succeeds("kubectl get node n6 -o yaml | tr -s ' \\n' ' ' | grep 'a server never uses the endpoint'"))
	far.Expect(1, "test", "-e", "/etc/kubernetes/pki/ca.key")
	c.Node("demote", "n6", "--yes")

	t.Log("The workers are called back, and the names go")
	far.Sh(stopDropping)
	applyConfig(t, c, 0, stored)
	c.Must(c.Certified(masters, nil, []string{first, second, front, "*.alt.lab.test", "two.lab.test"})(t.Context()))
	balancer.StopHAProxy()
	c.Eventually("the workers use the masters' own addresses", cluster.All(near.ReachesAPIAt(direct...), far.ReachesAPIAt(direct...)))
	c.WaitMasters(masters...)
	if warnings := c.Warnings(); strings.Contains(warnings, "keelson-proxy") {
		t.Errorf("status still warns:\n%s", warnings)
	}
	farWriter.Finish()
	writer.Finish()
}

// drop has a host lose some packets without a word, until it boots or runs stopDropping.
func drop(c *cluster.Cluster, hook, match string) {
	c.Sh("nft add table inet lost; nft add chain inet lost it '{ type filter hook " + hook + " priority 0; }'; nft add rule inet lost it " + match + " drop")
}

const stopDropping = "nft delete table inet lost"

func etcdAddresses(c *cluster.Cluster) (addresses []string) {
	for _, master := range masters {
		addresses = append(addresses, c.Lab.Host(master).Address()+":2379")
	}
	return addresses
}

// constrainedCA writes an intermediate CA whose root excludes a domain, and returns the flags with which render takes it.
func constrainedCA(c *cluster.Cluster, excluded string) []string {
	issue := func(name string, issuer *pki.Authority, excluded ...string) *pki.Authority {
		key, err := pki.NewKey()
		c.Must(err)
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-2 * pki.Backdate), NotAfter: time.Now().Add(5 * pki.Year),
			IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign, ExcludedDNSDomains: excluded,
		}
		if issuer == nil {
			issuer = &pki.Authority{Cert: template, Key: key}
		}
		der, err := x509.CreateCertificate(rand.Reader, template, issuer.Cert, key.Public(), issuer.Key)
		c.Must(err)
		cert, err := x509.ParseCertificate(der)
		c.Must(err)
		return &pki.Authority{Cert: cert, Key: key}
	}
	root := issue("company", nil, excluded)
	ca := issue("cluster", root)
	key, err := pki.EncodeKey(ca.Key)
	c.Must(err)
	c.WriteFile("/root/ca.crt", string(pki.EncodeCerts(ca.Cert, root.Cert)))
	c.WriteFile("/root/ca.key", string(key))
	return []string{"--ca-certificate-path", "/root/ca.crt", "--ca-private-key-path", "/root/ca.key"}
}
