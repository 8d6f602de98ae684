//go:build linux && lab

package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/e2e/cluster"
)

// clusterKeys holds a line of each key that only servers may have.
type clusterKeys []string

const keyFiles = "ca.key etcd/ca.key front-proxy-ca.key kubelet-ca.key sa.key"

// keysOf reads the keys on a master, and checks that the search for them finds each there.
func keysOf(t *testing.T, master *cluster.Cluster) clusterKeys {
	t.Helper()
	keys := clusterKeys(strings.Fields(master.Sh(`cd /etc/kubernetes/pki
for file in ` + keyFiles + `; do sed -n 3p $file | grep .; done
grep -oE '[A-Za-z0-9+/]{43}=' encryption.yaml | head -1 | grep .`)))
	mentions(t, keys.filesOn(master), strings.Fields(keyFiles+" encryption.yaml")...)
	return keys
}

// filesOn lists the host's files that hold any of the keys.
func (keys clusterKeys) filesOn(c *cluster.Cluster) string {
	return c.TryWithInput(strings.Join(keys, "\n"), "grep", "-rlsFf", "-",
		"/etc/kubernetes", "/var/lib/keelson", "/var/lib/kubelet", "/var/lib/etcd", "/var/log", "/run/keelson", "/tmp").Stdout
}

// areGoneFrom is the condition that a host has nothing of a master: no key, data, checkpoint or program.
func (keys clusterKeys) areGoneFrom(c *cluster.Cluster) cluster.Condition {
	return func(context.Context) error {
		left := c.Run("sh", "-c", `cd /etc/kubernetes 2>/dev/null && ls -d admin.conf pki/apiserver.key pki/etcd/*.key pki/clients/kube-*/*.pem \
	*manifests/*etcd* *manifests/*kube-apiserver* *manifests/*kube-controller-manager* *manifests/*kube-scheduler* 2>/dev/null
ls -d /var/lib/etcd/member 2>/dev/null; pgrep -l '^(etcd|controller|kube-apiserver|kube-controller|kube-scheduler)$'; true`)
		if left == "" {
			left = keys.filesOn(c)
		}
		if left != "" {
			return fmt.Errorf("%s still has:\n%s", c.Host.Name(), left)
		}
		return nil
	}
}
