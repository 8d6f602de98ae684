package admission

import (
	"bytes"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/roster"
)

// RegisteredAnnotation on a record says that the node has had a Node. Only a cluster that reuses names keeps it.
const RegisteredAnnotation = "keelson.dev/registered"

// joinTime is how long a machine that was admitted is given to register.
const joinTime = time.Hour

// Rivals returns the workers that hold the name or the address for which another machine asks.
//
// A scaling group gives a new machine the address of one that it has deleted, and often the name as well.
// The cloud's controller manager has deleted that machine's Node by then, and a rival that HasDeparted gives way.
func (k Known) Rivals(r Request) []Record {
	if !k.Info.ReuseNames {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(k.Records), func(other Record) bool {
		isWorker := other.Pending == "" && roster.Find(k.Servers, other.Name) == nil
		isAnother := len(other.Key) > 0 && !bytes.Equal(other.Key, r.Key)
		return !isWorker || !isAnother || other.Remove || other.Name != r.Name && other.Address != r.Address
	})
}

// HasDeparted tells a machine whose Node is gone from one that has yet to register.
func HasDeparted(record *corev1.ConfigMap, hasNode bool, now time.Time) bool {
	return !hasNode && (record.Annotations[RegisteredAnnotation] != "" || now.Sub(record.CreationTimestamp.Time) > joinTime)
}

// CloudAddress returns the address at which API servers call a node's kubelet, if that is not the node's own.
// A cloud may call the node's own address external, and list another as the internal one.
func CloudAddress(node *corev1.Node, own netip.Addr) netip.Addr {
	for _, kind := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP} {
		if i := slices.IndexFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == kind }); i >= 0 {
			if address, _ := netip.ParseAddr(node.Status.Addresses[i].Address); address.IsGlobalUnicast() && address != own {
				return address
			}
			break
		}
	}
	return netip.Addr{}
}

// MayCertify reports whether a node's CloudAddress may go into its serving certificate.
// A kubelet can write any address into its Node, so it must be one that no other node has or shows.
func (k Known) MayCertify(name string, address netip.Addr, nodes []corev1.Node) bool {
	return k.refuseAddress(Request{Name: name, Address: address}) == nil && !slices.ContainsFunc(nodes, func(other corev1.Node) bool {
		return other.Name != name && slices.ContainsFunc(other.Status.Addresses, func(a corev1.NodeAddress) bool {
			shown, _ := netip.ParseAddr(a.Address)
			return shown == address
		})
	})
}
