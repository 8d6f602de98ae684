package roster

import (
	"encoding/json"
	"net/netip"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RecoveryAnnotation on the roster's ConfigMap holds the last Recovery. Its name carries the format's version.
const RecoveryAnnotation = "keelson.dev/recovery-v1"

// searchTime is for how long a recovered cluster looks for its former servers.
const searchTime = 30 * 24 * time.Hour

// longService is far more than it takes to find servers that have just come back.
const longService = 10 * time.Minute

// Recovery tells the servers of a recovered cluster from those that it had before. Both have the cluster's CA,
// but each recovery makes a new CA for etcd. The zero value stands for a cluster that was never recovered.
type Recovery struct {
	At time.Time `json:"at"`
	// EtcdCA is the fingerprint of the CA that the recovery made, and Superseded holds those of all earlier ones.
	EtcdCA     string   `json:"etcdCA"`
	Superseded []string `json:"superseded,omitempty"`
	// Former holds the addresses that the earlier servers had.
	Former []netip.Addr `json:"former,omitempty"`
	// Voters is set only in the copy that is left in a former server's roster. It leads to the recovered etcd, as host:port.
	Voters []string `json:"voters,omitempty"`
	// Rival is where the earlier cluster was found in use. From then on it is left alone, also when it reboots.
	Rival netip.Addr `json:"rival,omitzero"`
}

// RecoveryOf reads the roster's annotation. One that is missing or damaged shows no recovery.
func RecoveryOf(configMap *corev1.ConfigMap) Recovery {
	var recovery Recovery
	if json.Unmarshal([]byte(configMap.Annotations[RecoveryAnnotation]), &recovery) != nil {
		return Recovery{}
	}
	return recovery
}

// Annotate puts the recovery on a roster's ConfigMap.
func (r Recovery) Annotate(configMap *corev1.ConfigMap) {
	data, _ := json.Marshal(r) // it cannot fail for this type
	metav1.SetMetaDataAnnotation(&configMap.ObjectMeta, RecoveryAnnotation, string(data))
}

// Supersedes reports whether a server with this CA for etcd is from before the recovery.
func (r Recovery) Supersedes(etcdCA string) bool {
	return etcdCA != "" && etcdCA != r.EtcdCA && slices.Contains(r.Superseded, etcdCA)
}

// Missing returns the addresses at which a former server may yet come back: those that no present one has.
func (r Recovery) Missing(servers []Server, now time.Time) []netip.Addr {
	if now.Sub(r.At) > searchTime || r.Rival.IsValid() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.Former), func(address netip.Addr) bool {
		return slices.ContainsFunc(servers, func(s Server) bool { return s.Address == address })
	})
}

// Outlived reports whether a leader's Lease shows that the earlier cluster worked through the recovery, or for long after it.
// It then has writes that the recovered one lacks, and may be the real one, of which this is a copy.
func (r Recovery) Outlived(lease coordinationv1.LeaseSpec) bool {
	if lease.AcquireTime == nil || lease.RenewTime == nil || !lease.RenewTime.After(r.At) {
		return false
	}
	return lease.AcquireTime.Time.Before(r.At) || lease.RenewTime.Sub(lease.AcquireTime.Time) > longService
}

// Overrules reports whether the roster that carries theirs should be told of this recovery. A later or an unrelated one is left alone.
func (r Recovery) Overrules(theirs Recovery) bool {
	if len(theirs.Voters) > 0 && theirs.EtcdCA == r.EtcdCA {
		// It has been told. It is told again when none of the voters that it was given is one any more.
		return !slices.ContainsFunc(theirs.Voters, func(voter string) bool { return slices.Contains(r.Voters, voter) })
	}
	return theirs.EtcdCA == "" || r.Supersedes(theirs.EtcdCA)
}
