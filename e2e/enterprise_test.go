//go:build linux && lab

package e2e

import (
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"
	"time"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/pkg/pki"
)

// TestCompanyNetwork starts a host that has no images but a registry, an intermediate CA, and an HTTP proxy that is down.
func TestCompanyNetwork(t *testing.T) {
	beyondCore(t)
	c := cluster.Blank(t, lab.Options{NoImages: true})
	same(t, "the blank host's images", c.Run("ctr", "-n", "k8s.io", "images", "list", "-q"), "")
	c.Render(intermediateCA(c)...)

	behindProxy := []string{"env", "HTTPS_PROXY=http://127.0.0.1:3128", "HTTP_PROXY=http://127.0.0.1:3128"}
	began := time.Now()
	c.Run(append(behindProxy, cluster.StartCommand()...)...)
	t.Logf("start took %s, with the pulls", cluster.Since(began))
	c.Connect(layout.LocalAPI)
	c.Must(c.Healthy(t.Context()))

	// This kubeconfig names the host's own address, which Go does not exempt from a proxy as it does loopback.
	c.Run(append(behindProxy, "bootstrap", "status", "--kubeconfig", cluster.Assets+"/auth/kubeconfig")...)
	same(t, "the answer to a client that trusts only the company's root",
		c.Run("curl", "-fsS", "--cacert", "/root/company/root.crt", "https://"+c.Host.Address()+":6443/readyz"), "ok")
	c.DeployWeb()

	// The runtime does not sync what it pulls, and a boot must not need the registry.
	c.Must(c.Lab.Partition(t.Context(), c.Host.Name()))
	c.PowerCut()
	c.WaitHealthy()
}

// intermediateCA writes a company's root and an intermediate CA, and returns the flags with which render takes that.
func intermediateCA(c *cluster.Cluster) []string {
	const dir = "/root/company"
	root := c.NewAuthority("company root")
	key, err := pki.NewKey()
	c.Must(err)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:   pkix.Name{CommonName: "company clusters"},
		NotBefore: root.Cert.NotBefore, NotAfter: root.Cert.NotAfter,
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}, root.Cert, key.Public(), root.Key)
	c.Must(err)
	intermediate, err := x509.ParseCertificate(der)
	c.Must(err)
	keyPEM, err := pki.EncodeKey(key)
	c.Must(err)
	c.WriteFile(dir+"/root.crt", string(pki.EncodeCerts(root.Cert)))
	c.WriteFile(dir+"/chain.crt", string(pki.EncodeCerts(intermediate, root.Cert)))
	c.WriteFile(dir+"/intermediate.key", string(keyPEM))
	return []string{"--ca-certificate-path", dir + "/chain.crt", "--ca-private-key-path", dir + "/intermediate.key"}
}
