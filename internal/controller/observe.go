package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/membership"
	"keelson.dev/keelson/internal/roster"
)

const readyzTimeout = time.Second

// observation is a Cluster, and the objects that it was made from.
type observation struct {
	membership.Cluster
	// roster is nil if the ConfigMap is missing.
	roster  *corev1.ConfigMap
	nodes   map[string]*corev1.Node
	records map[string]*corev1.ConfigMap
	// etcdErr says why Members is empty.
	etcdErr error
}

// observe reads the roster from the API and only then asks etcd, so no entry is newer than the member list.
func (s *steward) observe(ctx context.Context, info admission.Info) (seen observation, err error) {
	seen.Shape, seen.EtcdNodes, seen.TaintedMasters, seen.Deferred = info.Shape, info.EtcdNodes, info.TaintedMasters, s.deferred
	if seen.roster, err = present(s.Client.CoreV1().ConfigMaps(component.Namespace).Get(ctx, roster.ConfigMapName, metav1.GetOptions{})); err != nil {
		return seen, err
	}
	if seen.roster != nil {
		// A damaged roster is made again.
		if seen.Servers, err = roster.Decode(seen.roster); errors.Is(err, roster.ErrNewer) {
			return seen, err
		}
	}
	s.facts.lap(s.now())
	if err := s.observeNodes(&seen); err != nil {
		return seen, err
	}
	// The nodes are read first, since the probes write to them.
	endpoints, addresses := etcdEndpoints(seen.Cluster), seen.EventsAddresses()
	hasMembers := !seen.ExternalEtcd || roster.HaveMembers(seen.Servers) ||
		slices.ContainsFunc(seen.Nodes, func(n membership.Node) bool { return n.Ready && n.Progress.Member != 0 })
	var probes sync.WaitGroup
	for i, n := range seen.Nodes {
		if server := roster.Find(seen.Servers, n.Name); server != nil && roster.Runs(server.Roles, component.APIServer) {
			probes.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, readyzTimeout)
				defer cancel()
				seen.Nodes[i].ServesAPI = s.servesAPI(ctx, server.Address)
			})
		}
	}
	var listed, events []etcd.Member
	if seen.Events && len(addresses) > 0 {
		// Its silence is an observation like any other.
		probes.Go(func() { events, _ = s.events.Survey(ctx, endpointsAt(addresses, layout.EventsClientPort)) })
	}
	if hasMembers {
		listed, seen.etcdErr = s.etcd.Survey(ctx, endpoints)
	}
	probes.Wait()
	seen.Members, seen.EventsMembers = s.timeMembers(listed), s.timeMembers(events)
	if seen.Events && len(events) == 0 {
		seen.EventsSilentFor = s.facts.since("silence of the etcd for Events " + seen.Founding())
	}
	if seen.roster != nil {
		seen.Fresh = fmt.Sprintf("%s-%s", component.Events, seen.roster.ResourceVersion)
	}
	return seen, nil
}

func (s *steward) observeNodes(seen *observation) error {
	nodes, nodesErr := s.Nodes.List(labels.Everything())
	records, recordsErr := s.Records.List(labels.Everything())
	if err := errors.Join(nodesErr, recordsErr); err != nil {
		return err
	}
	seen.nodes, seen.records = map[string]*corev1.Node{}, map[string]*corev1.ConfigMap{}
	names := map[string]bool{}
	for _, node := range nodes {
		seen.nodes[node.Name], names[node.Name] = node, true
	}
	for _, record := range records {
		if admission.IsRecord(record) {
			seen.records[record.Name], names[record.Name] = record, true
		}
	}
	for _, server := range seen.Servers {
		names[server.Name] = true
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		n := machine(name, seen.nodes[name], seen.records[name])
		if server := roster.Find(seen.Servers, name); server != nil {
			n.RolesFor = s.facts.since(fmt.Sprint("roles of ", name, n.UID, n.Roles))
			n.PhaseFor = s.facts.since(fmt.Sprint("phase of ", name, " ", server.Phase, server.Shedding))
		}
		seen.Nodes = append(seen.Nodes, n)
	}
	return nil
}

// machine describes a node by its Node and its record, either of which may be nil.
func machine(name string, node *corev1.Node, stored *corev1.ConfigMap) membership.Node {
	n := membership.Node{Name: name}
	if node != nil {
		n = membership.NodeOf(node)
	}
	if stored != nil {
		record, _ := admission.DecodeRecord(stored) // a damaged one has no key, which is refused where it matters
		n.Key, n.Address, n.Hostname, n.Pending, n.Remove = record.Key, record.Address, record.Hostname, record.Pending, record.Remove
	}
	return n
}

// etcdEndpoints lists where a member may be. This node's own is always one, since the roster may be lost or out of date.
func etcdEndpoints(c membership.Cluster) []string {
	addresses := []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	for _, server := range c.Servers {
		if server.Member != nil || c.Runs(server.Roles, component.Etcd) && server.Phase == roster.Serving {
			addresses = append(addresses, server.Address)
		}
	}
	for _, n := range c.Nodes {
		// A record is ahead of the roster when its node has moved.
		server := roster.Find(c.Servers, n.Name)
		if n.Address.IsValid() && (len(c.Servers) == 0 && roster.Runs(n.Roles, component.Etcd) || server != nil && server.Member != nil) {
			addresses = append(addresses, n.Address)
		}
	}
	return append(endpointsAt(addresses, layout.EtcdClientPort), c.EtcdServers...)
}

func endpointsAt(addresses []netip.Addr, port uint16) []string {
	var endpoints []string
	for _, address := range addresses {
		endpoints = append(endpoints, netip.AddrPortFrom(address, port).String())
	}
	return endpoints
}

func (s *steward) timeMembers(listed []etcd.Member) []membership.Member {
	var members []membership.Member
	for _, m := range listed {
		member := m.ForMembership()
		member.ListedFor = s.facts.since(fmt.Sprint("member ", m.ID))
		if !m.Healthy {
			member.SilentFor = s.facts.since(fmt.Sprint("silence of ", m.ID))
		}
		members = append(members, member)
	}
	return members
}

// present turns "not found" into a nil object.
func present[T any](object *T, err error) (*T, error) {
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return object, err
}

// stopwatch times facts. One that is not asked about for a whole lap is forgotten.
type stopwatch struct {
	now        time.Time
	last, this map[string]time.Time
}

func (w *stopwatch) lap(now time.Time) {
	w.now, w.last, w.this = now, w.this, map[string]time.Time{}
}

// since returns for how long the fact has held in every lap.
func (w *stopwatch) since(fact string) time.Duration {
	start, held := w.last[fact]
	if !held {
		start = w.now
	}
	w.this[fact] = start
	return w.now.Sub(start)
}
