//go:build linux && lab

package e2e

import (
	"testing"

	"keelson.dev/keelson/e2e/cluster"
)

// The hosts of TestThreeMasters.
var (
	masters  = []string{"n1", "n2", "n3"}
	everyone = []string{"n1", "n2", "n3", "n4"}
)

const worker = "n4"

// TestThreeMasters tells many stories of one cluster of three masters and a worker. The quick and harmless come first.
func TestThreeMasters(t *testing.T) {
	beyondCore(t)
	shared := cluster.ShareHosts(t, len(everyone), func(c *cluster.Cluster) { growToThree(c, worker) })
	type story struct {
		name string
		tell func(*testing.T, *cluster.Cluster)
	}
	stories := []story{
		{"service across hosts", serviceAcrossHosts},
		{"kubeconfig", kubeconfigForPeople},
		{"drain", drainWithinBudget},
		{"guard of keys and secrets", guardOfSecrets},
		{"guard of roles", guardOfRoles},
		{"guard of names", guardOfNames},
		{"guard of certificates", guardOfCertificates},
		{"guard of etcd", guardOfEtcd},
	}
	for _, l := range losses() {
		stories = append(stories, story{l.String(), l.survive})
	}
	stories = append(stories, []story{
		{"stopped etcd", stoppedEtcd},
		{"good rollout of kube-apiserver", goodRollout(apiServer)},
		{"good rollout of etcd", goodRollout(etcd)},
		{"bad revision", badRevision},
		{"bad revision in all parents", badRevisionInAllParents},
		{"rollout with a master down", rolloutWithMasterDown},
		{"refusals with a master down", refusalsWithMasterDown},
		{"labels removed from all", labelsRemovedFromAll},
		{"boots far apart", bootsFarApart},
		{"emptied etcd directory", emptiedEtcd},
		{"wiped master", wipedMaster},
		{"guard of a deleted name", guardOfDeletedName},
	}...)
	for _, s := range stories {
		t.Run(s.name, func(t *testing.T) { s.tell(t, shared.Use(t)) })
	}
}
