//go:build linux && lab

package e2e

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/internal/baton"
)

// TestRescue takes the API away with a fault that no trial could have caught, and gathers evidence.
func TestRescue(t *testing.T) {
	beyondCore(t)
	shared := cluster.Share(t, nil)

	t.Run("retired checkpoint returns", func(t *testing.T) {
		c := shared.Use(t)
		writer := c.StartWriter()
		retired := breakProvenAPIServer(c, "rotten")
		c.Within(3*time.Minute, "the API answers unaided", c.Writes)
		c.Eventually("the retired revision is the proven one again", boardShows(c, apiServer, func(board baton.View) bool {
			return board.Ledger.Proven == retired
		}))
		c.Remedy(c.Diagnose(cluster.Cause{Component: apiServer, Message: "stood down.*audit"}))
		c.WaitHealthy()
		writer.Finish()
	})

	t.Run("recover previous", func(t *testing.T) {
		c := shared.Use(t)
		writer := c.StartWriter()
		retired := breakProvenAPIServer(c, "spoilt")

		c.Eventually("status --local names the way back",
			c.Succeeds("bootstrap status --local >/root/status || cat /root/status; grep -q 'recover --previous kube-apiserver' /root/status"))
		mentions(t, c.Expect(1, "bootstrap", "status", "--local").Stdout, "holds the baton and is ready", "audit policy", "waits for the API")
		c.Expect(1, "bootstrap", "status", "--timeout", "2s")

		c.Run("bootstrap", "recover", "--previous", string(apiServer), "--yes")
		same(t, "the proven revision", c.Proven(apiServer), retired)
		writer.WaitForWrite()
		c.Remedy(c.Diagnose(cluster.Cause{Component: apiServer, Message: "withdrawn"}))
		c.WaitHealthy()
		writer.Finish()
	})

	t.Run("support bundle", func(t *testing.T) {
		c := shared.Use(t)
		// A checkpoint keeps this on the node's disk twice: in its manifest, and as a file.
		const password = "correct-horse-battery-staple"
		kubeSystem(c, "create", "secret", "generic", "password", "--from-literal=password="+password)
		c.Rollout(func() {
			editContainer(c, scheduler, fields{
				"env":          []fields{{"name": "PASSWORD", "valueFrom": fields{"secretKeyRef": fields{"name": "password", "key": "password"}}}},
				"volumeMounts": []fields{{"name": "password", "mountPath": "/etc/password"}},
			}, fields{"name": "password", "secret": fields{"secretName": "password"}})
		}, scheduler)
		c.Run("grep", "-rq", password, "/etc/kubernetes/manifests")

		c.Run("bootstrap", "support-bundle", "--file", "/root/bundle.tar.gz")
		mentions(t, c.Run("tar", "-tzf", "/root/bundle.tar.gz"), "status", "kubelet", "kube-apiserver")
		content := c.Run("tar", "-xzOf", "/root/bundle.tar.gz")
		for what, secret := range map[string]string{
			"a private key":           "PRIVATE KEY-----",
			"a Secret's value":        password,
			"a Secret's stored value": base64.StdEncoding.EncodeToString([]byte(password)),
			"the administrator's key": c.Sh(`sed -n 's/.*client-key-data: *//p' /etc/kubernetes/admin.conf | grep .`),
			"the encryption key":      c.Sh(`grep -oE '[A-Za-z0-9+/]{43}=' /etc/kubernetes/pki/encryption.yaml | head -1 | grep .`),
		} {
			if strings.Contains(content, secret) {
				t.Errorf("the bundle holds %s", what)
			}
		}
		if !strings.Contains(content, c.Proven(scheduler)) {
			t.Error("the bundle does not name the scheduler's revision")
		}
	})
}

// breakProvenAPIServer proves a revision that reads a file on the host, spoils the file, and cuts the power.
// It returns the revision before, once the proven one has failed to start.
func breakProvenAPIServer(c *cluster.Cluster, volume string) (retired string) {
	retired = c.Proven(apiServer)
	dir := "/srv/" + volume
	c.WriteFile(dir+"/policy.yaml", auditPolicy)
	c.Rollout(func() {
		mountVolume(c, apiServer, fields{"name": volume, "hostPath": fields{"path": dir}}, auditFlags(volume)...)
	}, apiServer)
	c.WriteFile(dir+"/policy.yaml", "rules: [")
	c.PowerCut()
	c.Eventually("the proven checkpoint fails", boardShows(c, apiServer, func(board baton.View) bool {
		return board.Find(baton.Checkpoint, board.Ledger.Proven).Strikes > 0
	}))
	return retired
}
