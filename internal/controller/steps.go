package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/membership"
	"keelson.dev/keelson/internal/roster"
)

// stepLimit is shorter than membership.LeaveTime. etcd takes no precondition, but a removal that passed its check
// is thus sent before another leader can take a different server from Serving to its own removal.
const stepLimit = membership.LeaveTime - time.Second

var errOutdated = errors.New("the cluster has changed since it was observed")

func (s *steward) take(ctx context.Context, seen observation, step membership.Step) error {
	ctx, cancel := context.WithTimeout(ctx, stepLimit)
	defer cancel()
	node, record, err := s.recheck(ctx, seen, step.Node)
	if err != nil {
		return err
	}
	core, admin, peer := s.Client.CoreV1(), s.etcd, netip.AddrPortFrom(step.Address, layout.EtcdPeerPort)
	if step.Events {
		admin, peer = s.events, netip.AddrPortFrom(step.Address, layout.EventsPeerPort)
	}
	switch step.Action {
	case membership.Wait:
	case membership.WriteRoster:
		if step.Events {
			// The proxies move Events between the two clusters.
			if err := errors.Join(s.etcd.Prime(ctx), s.events.Prime(ctx)); err != nil {
				return err
			}
		}
		return s.writeRoster(ctx, seen.roster, step.Servers)
	case membership.Label:
		metav1.SetMetaDataLabel(&node.ObjectMeta, step.Role.Label(), "")
		_, err = core.Nodes().Update(ctx, node, metav1.UpdateOptions{})
	case membership.Unlabel:
		delete(node.Labels, step.Role.Label())
		_, err = core.Nodes().Update(ctx, node, metav1.UpdateOptions{})
	case membership.ClearPending:
		return s.clearPending(ctx, record)
	case membership.Taint, membership.Untaint:
		if node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, roster.IsMasterTaint); step.Action == membership.Taint {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: roster.ControlPlane.Label(), Effect: corev1.TaintEffectNoSchedule})
		}
		_, err = core.Nodes().Update(ctx, node, metav1.UpdateOptions{})
	case membership.Readdress:
		return admin.Readdress(ctx, step.Member, peer)
	case membership.MoveLeader:
		return admin.MoveLeader(ctx, step.Member)
	case membership.RemoveMember:
		return admin.Remove(ctx, step.Member)
	case membership.Promote:
		return admin.Promote(ctx, step.Member)
	case membership.AddLearner:
		return admin.AddLearner(ctx, peer)
	case membership.DeleteNode:
		return core.Nodes().Delete(ctx, node.Name, *metav1.NewPreconditionDeleteOptions(string(node.UID)))
	case membership.DeleteRecord:
		return core.ConfigMaps(admission.RecordNamespace).Delete(ctx, record.Name, *metav1.NewRVDeletionPrecondition(record.ResourceVersion))
	}
	return err
}

// recheck asks the API, and no cache, whether what a step was decided on still holds. It returns the live objects.
func (s *steward) recheck(ctx context.Context, seen observation, name string) (node *corev1.Node, record *corev1.ConfigMap, _ error) {
	core := s.Client.CoreV1()
	listed, err := present(core.ConfigMaps(component.Namespace).Get(ctx, roster.ConfigMapName, metav1.GetOptions{}))
	switch {
	case err != nil:
		return nil, nil, err
	case !sameVersion(listed, seen.roster):
		return nil, nil, errOutdated
	case name == "":
		return nil, nil, nil
	}
	if node, err = present(core.Nodes().Get(ctx, name, metav1.GetOptions{})); err != nil {
		return nil, nil, err
	}
	if record, err = present(core.ConfigMaps(admission.RecordNamespace).Get(ctx, name, metav1.GetOptions{})); err != nil {
		return nil, nil, err
	}
	if record != nil && !admission.IsRecord(record) {
		record = nil
	}
	then, now := machine(name, seen.nodes[name], nil), machine(name, node, nil)
	sameNode := then.Exists == now.Exists && then.UID == now.UID && slices.Equal(then.Roles, now.Roles) && then.Tainted == now.Tainted && then.Lends == now.Lends
	if !sameNode || !sameVersion(record, seen.records[name]) {
		return nil, nil, errOutdated
	}
	return node, record, nil
}

func sameVersion(a, b *corev1.ConfigMap) bool {
	return a == nil && b == nil || a != nil && b != nil && a.ResourceVersion == b.ResourceVersion
}

// writeRoster replaces the version that was observed, and no other.
func (s *steward) writeRoster(ctx context.Context, observed *corev1.ConfigMap, servers []roster.Server) (err error) {
	for i, server := range servers {
		if membership.NeedsKeys(server) {
			if servers[i].Sealed, err = s.seal(server.Key); err != nil {
				return fmt.Errorf("cannot seal the cluster's keys for %s: %w", server.Name, err)
			}
		}
	}
	next, err := roster.Encode(servers)
	if err != nil {
		return err
	}
	configMaps := s.Client.CoreV1().ConfigMaps(component.Namespace)
	if observed == nil {
		_, err = configMaps.Create(ctx, next, metav1.CreateOptions{})
		return err
	}
	next.ObjectMeta = observed.ObjectMeta
	_, err = configMaps.Update(ctx, next, metav1.UpdateOptions{})
	return err
}

func (s *steward) clearPending(ctx context.Context, live *corev1.ConfigMap) error {
	record, err := admission.DecodeRecord(live)
	if err != nil {
		return err
	}
	record.Pending = ""
	next, err := record.Encode()
	if err != nil {
		return err
	}
	maps.Copy(live.Data, next.Data)
	_, err = s.Client.CoreV1().ConfigMaps(admission.RecordNamespace).Update(ctx, live, metav1.UpdateOptions{})
	return err
}
