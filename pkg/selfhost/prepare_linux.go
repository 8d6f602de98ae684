package selfhost

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/embedded"
	"keelson.dev/keelson/internal/kubelet"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/preflight"
	"keelson.dev/keelson/internal/recovery"
	"keelson.dev/keelson/internal/restore"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/snapshot"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/pki"
)

// prepare makes, beside what the machine has, the keys and the data directory that it is to have.
// If done is a finished recovery of the same data, it takes that instead.
func (r *recoverer) prepare(ctx context.Context, done journal) error {
	now := time.Now()
	j := journal{ID: now.UTC().Format("20060102T150405.000Z"), Request: r.request()}
	if r.options.Open == nil && !exists(ownMember) {
		return fmt.Errorf("this machine has no etcd member's data in %s\n  run this on a server that has, or use --snapshot", layout.EtcdData)
	}
	for _, dir := range []string{recoveryDir, layout.EtcdData} {
		if err := restore.NeedRoom(dir, restore.Room(0)); err != nil {
			return err
		}
		if err := durable.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	r.progress.Detail("reading " + cmp.Or(r.options.Snapshot, layout.EtcdData))
	m, err := r.options.gather(ctx, j.material())
	if err != nil {
		return err
	}
	if j.Checksum = m.checksum(); done.Done && done.Checksum == j.Checksum {
		r.journal, r.journal.Report.Earlier = done, true
		r.progress.Note("the recovery " + done.ID + " has restored this already; to restore it once more, add --again")
		return nil
	}
	cluster, err := m.fingerprint()
	if err != nil {
		return err
	}
	if r.claimed && r.earlier.Cluster != cluster {
		return fmt.Errorf("this machine belongs to another cluster, whose CA is not the one in %s\n  use another machine, or erase this one's part in it: bootstrap reset", m.keysFrom)
	}
	// The machine may know of servers that a snapshot does not, and its own data is not at rest while they live.
	lists, _ := nodestate.EndpointsFile(root).Read() // a blank machine has none
	known := lists.Others(r.earlier)
	if err := r.demandSilence(ctx, recovery.Ports(known), m.Dir); err != nil {
		return err
	}
	if err := r.restore(ctx, &j, m); err != nil {
		return err
	}
	server, err := restore.Open(ctx, j.dataDir())
	if err != nil {
		return err
	}
	defer server.Close()
	r.progress.Detail("decrypting the Secrets")
	data, err := m.open(ctx, server, "")
	if err != nil {
		return err
	}
	cfg, err := data.cluster.Config(m.configFile(r.options.Saved))
	if err != nil {
		return err
	}
	if j.Node, err = r.identify(cluster, cfg); err != nil {
		return err
	}
	etcdCA, err := pki.NewAuthority("etcd-ca", now)
	if err != nil {
		return err
	}
	if j.Plan, err = recovery.Decide(data.cluster, recovery.Input{
		Name: j.Node.Name, Address: j.Node.Address, Key: ownKey(), Config: cfg, Overwrite: r.options.Overwrite, NoFence: r.options.NoFence,
		Recovery: roster.Recovery{At: now, EtcdCA: pki.Fingerprint(etcdCA.Cert), Superseded: []string{m.etcdFingerprint(), credentials.EtcdFingerprint(root)}, Former: known},
	}); err != nil {
		return err
	}
	ports := recovery.Ports(slices.DeleteFunc(slices.Clone(j.Plan.Searched), func(address netip.Addr) bool { return slices.Contains(known, address) }))
	if cfg.API.Endpoint != "" && !r.claimed {
		ports = append(ports, cfg.API.Endpoint)
	}
	if err := cmp.Or(r.demandSilence(ctx, ports, m.Dir), checkMounts(j.Plan), m.renewEtcdCA(etcdCA, j.Node)); err != nil {
		return err
	}
	if err := cmp.Or(j.Plan.Amend(ctx, data.store, server), server.Move(ctx, embedded.PeerURL(j.Node))); err != nil {
		return err
	}
	text, err := cfg.Marshal()
	j.Config = string(text)
	j.describe(m, data)
	r.journal = j
	return err
}

func (r *recoverer) restore(ctx context.Context, j *journal, m material) (err error) {
	r.progress.Detail("restoring into the embedded etcd")
	if err := durable.MkdirAll(j.stage(), 0o700); err != nil {
		return err
	}
	var origin restore.Origin
	if r.options.Open == nil {
		origin, j.LastIndex, err = restore.Salvage(ctx, layout.EtcdData, j.dataDir(), j.stage())
	} else if origin, err = m.unpack(j.dataDir()); err == nil {
		err = durable.Remove(m.Path(snapshot.DatabaseFile))
	}
	j.Report.Revision = origin.Revision
	return err
}

// identify keeps a node's name and address unless the options or the machine say otherwise.
func (r *recoverer) identify(cluster string, cfg *config.Cluster) (nodestate.Node, error) {
	options := r.options.Node
	options.Name, options.Zone = cmp.Or(options.Name, r.earlier.Name), cmp.Or(options.Zone, r.earlier.Zone)
	if !options.Address.IsValid() && options.Interface == "" && isLocal(r.earlier.Address) {
		options.Address = r.earlier.Address
	}
	declared, _, err := declaration(options.Name, cfg.Nodes)
	if err != nil {
		return nodestate.Node{}, err
	}
	if declared.Interface = cmp.Or(declared.Interface, cfg.Network.Interface); !isLocal(declared.Address) {
		declared.Address = netip.Addr{}
	}
	if len(options.AltNames) == 0 && declared.Name == r.earlier.Name {
		options.AltNames = slices.DeleteFunc(slices.Clone(r.earlier.AltNames), func(name string) bool { return slices.Contains(declared.AltNames, name) })
	}
	if err := r.newNode(cluster, options, declared, cfg.Network.ServiceCIDRs[0], netip.Addr{}); err != nil {
		return nodestate.Node{}, err
	}
	r.node.SharedNames = cfg.SharedNames()
	r.node.Etcd = &nodestate.Member{InitialCluster: r.node.Name + "=" + embedded.PeerURL(r.node), HasRun: true}
	_, err = r.settleAddresses(len(cfg.Network.PodCIDRs) > 1)
	return r.node, err
}

// ownKey returns the public half of the machine's key, or nil. It never makes one.
func ownKey() []byte {
	data, _ := os.ReadFile(layout.NodeKey)
	key, err := pki.ParseKey(data)
	if err != nil {
		return nil
	}
	public, _ := x509.MarshalPKIXPublicKey(key.Public())
	return public
}

// checkMounts finds the operator's own files that the control plane needs and a blank host lacks.
func checkMounts(plan recovery.Plan) error {
	var missing []error
	for _, temporary := range plan.Temporary {
		pod, err := temporary.Pod()
		if err != nil {
			return err
		}
		for _, volume := range pod.Spec.Volumes {
			source := volume.HostPath
			if !kubelet.Requires(source) {
				continue
			}
			ours := slices.ContainsFunc([]string{layout.PKI, layout.Lib, layout.Run, layout.CheckpointSecrets, layout.CheckpointConfigMaps}, func(dir string) bool {
				return strings.HasPrefix(source.Path+"/", dir+"/")
			})
			if !ours && !exists(source.Path) {
				missing = append(missing, fmt.Errorf("%s mounts %s, which this machine lacks and no snapshot holds\n  put it there, and run the same command again", temporary.Component, source.Path))
			}
		}
	}
	return errors.Join(missing...)
}

func (r *recoverer) checkHost(ctx context.Context) error {
	cfg := r.assets.Config
	r.want = preflight.Want{
		KubernetesVersion: r.journal.Plan.Kubernetes, Ports: preflight.ServerPorts(true, cfg.Etcd.Events), Claimed: r.claimed,
		Provider: string(cfg.Network.Provider), Address: r.node.Address, PodRanges: cfg.Network.PodCIDRs, ServiceRanges: cfg.Network.ServiceCIDRs,
		HTTPProxy: r.journal.Plan.Outbound.Proxy != nil,
	}
	r.facts = preflight.Observe(ctx, r.want)
	// etcd's disk may have outlived the system's. What it holds is moved aside.
	r.facts.Leftovers = slices.DeleteFunc(r.facts.Leftovers, func(path string) bool { return strings.HasPrefix(path, layout.EtcdData+"/") })
	return r.heed(preflight.Judge(r.facts, r.want))
}
