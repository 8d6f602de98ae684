//go:build linux && lab

package e2e

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/pkg/pki"
)

const deskKubeconfig = "/root/kubeconfig"

// TestKeys has the masters n1 and n2 and the worker n3. n4 is no member, and has only a kubeconfig.
func TestKeys(t *testing.T) {
	beyondCore(t)
	shared := cluster.ShareHosts(t, 4, func(c *cluster.Cluster) {
		c.Render()
		c.Start()
		joined := c.On("n3").Begin(c.Invite().Command()...)
		c.JoinMasters("n2")
		c.Must(joined().Err())
		c.On("n4").WriteFile(deskKubeconfig, c.Run("bootstrap", "kubeconfig"))
	})
	t.Run("expired while off", func(t *testing.T) { expiredWhileOff(t, shared.Use(t)) })
	t.Run("renew and rotate", func(t *testing.T) { renewAndRotate(t, shared.Use(t)) })
	// This one leaves n3 a master.
	t.Run("interrupted rotation", func(t *testing.T) { interruptedRotation(t, shared.Use(t)) })
}

// TestKeysOfOneMaster restarts the only kubelet through which the command can see, and has the rotation find what it refuses.
func TestKeysOfOneMaster(t *testing.T) {
	beyondCore(t)
	c := cluster.Up(t)
	caller, rotate := c.StartCaller(), []string{"bootstrap", "secrets", "rotate-key", "--dry-run"}
	mentions(t, c.Run("bootstrap", "certs", "renew"), "n1 has .* new certificates")
	mentions(t, c.Run(rotate...), "would rotate the key on n1")
	c.Run("sed", "-i", `s/\[secrets\]/[secrets, configmaps]/`, encryptionFile)
	mentions(t, c.Expect(1, rotate...).Stderr, "other resources share the key")
	if calls := caller.Finish(); calls.Disturbed() {
		c.Miss("%v", calls)
	}
}

func deskCommand(args ...string) []string {
	return append(append([]string{"bootstrap"}, args...), "--kubeconfig", deskKubeconfig)
}

func fromDesk(c *cluster.Cluster, status int, args ...string) cluster.Result {
	return c.On("n4").Expect(status, deskCommand(args...)...)
}

// listedCertificate is declared again here, as a user's script would.
type listedCertificate struct {
	Node, Name, Serial string
	Authority          bool
	NotAfter           time.Time
}

func listCertificates(c *cluster.Cluster, status int) (listed []listedCertificate, printed string) {
	var inventory struct{ Certificates []listedCertificate }
	printed = fromDesk(c, status, "certs", "check", "-o", "json").Stdout
	c.Must(json.Unmarshal([]byte(printed), &inventory))
	return inventory.Certificates, printed
}

var (
	certificateBlock = regexp.MustCompile(`(?s)-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----\n`)
	embeddedClient   = regexp.MustCompile(`client-certificate-data: (\S+)`)
)

// certificateFiles finds them without Keelson's help.
func certificateFiles(c *cluster.Cluster) map[string]string {
	files := map[string]string{}
	for _, path := range strings.Fields(c.Sh(`grep -rlE 'BEGIN CERTIFICATE|client-certificate-data' /etc/kubernetes/pki /etc/kubernetes/*.conf \
/var/lib/kubelet/pki/kubelet.crt /var/lib/kubelet/pki/kubelet-client-current.pem`)) {
		content, err := c.Host.ReadFile(context.Background(), path)
		c.Must(err)
		files[path] = string(content)
	}
	return files
}

// authorityOn reads one of the cluster's authorities, such as etcd/ca, from a master's disk.
func authorityOn(c *cluster.Cluster, name string) *pki.Authority {
	authority, err := pki.ParseAuthority([]byte(c.Run("cat", layout.PKI+"/"+name+".crt")), []byte(c.Run("cat", layout.PKI+"/"+name+".key")))
	c.Must(err)
	return authority
}

// cutWithCertificates cuts the hosts, and leaves on their disks only certificates for the time that period gives.
// It returns how many it has replaced on each. A lab host cannot set its clock instead.
func cutWithCertificates(c *cluster.Cluster, period func() (from, until time.Time), hosts ...string) (replaced map[string]int) {
	authorities := map[string]*pki.Authority{}
	for _, name := range []string{"ca", "etcd/ca", "front-proxy-ca", "kubelet-ca"} {
		authority := authorityOn(c, name)
		authorities[authority.Cert.Subject.String()] = authority
	}
	files := map[string]map[string]string{}
	for _, host := range hosts {
		files[host] = certificateFiles(c.On(host))
	}
	from, until := period()
	replaced = map[string]int{}
	for _, host := range hosts {
		redate := func(text string) string {
			block, _ := pem.Decode([]byte(text))
			cert, err := x509.ParseCertificate(block.Bytes)
			if c.Must(err); cert.IsCA {
				return text
			}
			authority := authorities[cert.Issuer.String()]
			cert.NotBefore, cert.NotAfter, cert.SerialNumber = from, until, nil
			block.Bytes, err = x509.CreateCertificate(rand.Reader, cert, authority.Cert, cert.PublicKey, authority.Key)
			c.Must(err)
			replaced[host]++
			return string(pem.EncodeToMemory(block))
		}
		// A frozen checkpointer mends nothing before the cut.
		script := "kill -STOP $(pgrep -x checkpointer)\n"
		for path, content := range files[host] {
			if match := embeddedClient.FindStringSubmatch(content); match != nil {
				cert, err := base64.StdEncoding.DecodeString(match[1])
				c.Must(err)
				content = strings.Replace(content, match[1], base64.StdEncoding.EncodeToString([]byte(redate(string(cert)))), 1)
			}
			script += fmt.Sprintf("cat >%s <<'END'\n%sEND\n", path, certificateBlock.ReplaceAllStringFunc(content, redate))
		}
		c.Must(c.On(host).TryWithInput(script+"sync -f /var\n", "sh", "-es").Err())
	}
	c.CutTogether(hosts...)
	return replaced
}

// kubeletHasAYear is the condition that the client certificate in the kubelet's memory is a new one.
func kubeletHasAYear(c *cluster.Cluster, node string) cluster.Condition {
	return func(ctx context.Context) error {
		page, err := c.Core.RESTClient().Get().Resource("nodes").Name(node).SubResource("proxy").Suffix("metrics").DoRaw(ctx)
		match := regexp.MustCompile(`(?m)^kubelet_certificate_manager_client_ttl_seconds (\S+)`).FindSubmatch(page)
		if match == nil {
			return fmt.Errorf("the kubelet of %s does not say: %v", node, err)
		}
		if left, _ := strconv.ParseFloat(string(match[1]), 64); left < 0.99*pki.Year.Seconds() || left > 1.01*pki.Year.Seconds() {
			return fmt.Errorf("the kubelet of %s has %s seconds left", node, match[1])
		}
		return nil
	}
}

// expiredWhileOff boots machines whose certificates all ran out a year ago. The masters mend themselves, and the worker needs a token.
func expiredWhileOff(t *testing.T, c *cluster.Cluster) {
	worker := c.On("n3")
	uid := c.Kubectl("get", "node", "n3", "-o", "jsonpath={.metadata.uid}")
	writer := c.StartWriter()
	expired := cutWithCertificates(c, func() (time.Time, time.Time) { return time.Now().Add(-2 * pki.Year), time.Now().Add(-pki.Year) }, "n3", "n2", "n1")
	powerOn := c.BootTogether("n1", "n2", "n3")
	writer.WaitForWrite()
	t.Logf("the first write came %s after the power, with these expired certificates: %v", cluster.Since(powerOn), expired)
	writer.Finish()
	c.Within(time.Minute, "the masters' kubelets have new certificates", cluster.All(kubeletHasAYear(c, "n1"), kubeletHasAYear(c, "n2")))
	t.Logf("the masters' kubelets had new certificates after %s", cluster.Since(powerOn))

	const remedy = "bootstrap token create --node n3"
	mentions(t, worker.Expect(1, "bootstrap", "status", "--local").Stdout, "kubelet-client-current.pem: it expired", "run: "+remedy)
	mentions(t, worker.Expect(1, "bootstrap", "join", c.Host.Address()).Stderr, "it expired", remedy)
	problem := c.Diagnose(cluster.Cause{Node: "n3", Message: "certificate has expired"})[0]
	same(t, "the remedy in the cluster's status", problem.Remedy, remedy)
	_, printed := listCertificates(c, 1)
	mentions(t, printed, "certificate has expired", remedy)

	t.Logf("the worker's way back took %s", worker.Expect(0, "sh", "-c", c.Sh(problem.Remedy)).Took)
	c.Within(30*time.Second, "the worker's kubelet has a new certificate", kubeletHasAYear(c, "n3"))
	c.WaitMasters("n1", "n2")
	same(t, "the worker's Node", c.Kubectl("get", "node", "n3", "-o", "jsonpath={.metadata.uid}"), uid)
	c.NewDeploymentGetsPod(cluster.Ready)

	listed, printed := listCertificates(c, 0)
	for _, cert := range listed {
		if !cert.Authority {
			expired[cert.Node]--
		}
	}
	if expired["n1"] != 0 || expired["n2"] != 0 || expired["n3"] != 0 {
		t.Fatalf("certs check leaves out %v of the certificates on the disks:\n%s", expired, printed)
	}
	t.Logf("%v", fromDesk(c, 0, "certs", "check"))
}

// renewAndRotate has every program start with a certificate that lasts three minutes, and outlive it.
func renewAndRotate(t *testing.T, c *cluster.Cluster) {
	nodes := []string{"n1", "n2", "n3"}
	var expiry time.Time
	cutWithCertificates(c, func() (time.Time, time.Time) { expiry = time.Now().Add(3 * time.Minute); return time.Now(), expiry }, "n3", "n2", "n1")
	c.BootTogether(nodes...)
	c.WaitMasters("n1", "n2")
	programs := func() (all string) {
		for _, node := range nodes {
			all += c.On(node).Run("pgrep", "-l", "^(etcd|proxy|controller|kube-apiserver|kube-controller|kube-scheduler)$") + "\n"
		}
		return all
	}
	running, caller, traffic := programs(), c.On("n3").StartCaller(), startSecretTraffic(t, c, "n1", "n2")

	mentions(t, fromDesk(c, 0, "certs", "renew", "--dry-run").Stdout, "would renew .* on n1", "would renew 2 certificates on n3")
	mentions(t, fromDesk(c, 1, "certs", "renew", "n9").Stderr, "no node n9")
	before, _ := listCertificates(c, 0)
	t.Logf("%v", fromDesk(c, 0, "certs", "renew"))
	after, printed := listCertificates(c, 0)
	mentions(t, printed, `"warnings": \[\]`)
	for i, cert := range after {
		if cert.Node != "" && ((cert.Serial == before[i].Serial) != cert.Authority || time.Until(cert.NotAfter) < pki.Year-time.Hour) {
			t.Fatalf("%+v has become %+v", before[i], cert)
		}
	}
	for _, node := range nodes {
		c.Must(kubeletHasAYear(c, node)(t.Context()))
	}

	old := secretsKey(c)
	mentions(t, fromDesk(c, 0, "secrets", "rotate-key", "--dry-run").Stdout, "would rotate the key on n1, n2")
	same(t, "the key after a dry run", secretsKey(c), old)
	rotation := fromDesk(c, 0, "secrets", "rotate-key", "-o", "json")
	t.Logf("%v", rotation)
	mentions(t, rotation.Stdout, `"done": true`, `"resumed": false`)
	keyIsRotated(t, c, old, rotation.Output(), "n1", "n2")

	c.Throughout(max(time.Until(expiry)+15*time.Second, 0), "the API serves while the first certificates expire", c.Reads)
	c.NewDeploymentGetsPod(cluster.Ready)
	traffic.finish()
	if calls := caller.Finish(); calls.Disturbed() {
		c.Miss("%v", calls)
	}
	traffic.verify("n1", "n2")
	same(t, "the programs that run", programs(), running)
	fromDesk(c, 0, "status")
}
