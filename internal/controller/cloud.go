package controller

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/admission"
)

// departed returns the records that stand in a request's way, of workers that the cloud has deleted.
func (a *admitter) departed(ctx context.Context, request admission.Request, known admission.Known) ([]*corev1.ConfigMap, error) {
	var gone []*corev1.ConfigMap
	for _, rival := range known.Rivals(request) {
		record, err := a.client.CoreV1().ConfigMaps(admission.RecordNamespace).Get(ctx, rival.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		node, err := present(a.client.CoreV1().Nodes().Get(ctx, rival.Name, metav1.GetOptions{}))
		if err != nil {
			return nil, err
		}
		if admission.HasDeparted(record, node != nil, time.Now()) {
			gone = append(gone, record)
		}
	}
	return gone, nil
}

// makeRoom deletes those records, but only for a request that would then be admitted. It reports whether it did.
func (a *admitter) makeRoom(ctx context.Context, from admission.Origin, request admission.Request, known admission.Known) (bool, error) {
	gone, err := a.departed(ctx, request, known)
	if err != nil || len(gone) == 0 {
		return false, err
	}
	known.Records = slices.DeleteFunc(slices.Clone(known.Records), func(record admission.Record) bool {
		return slices.ContainsFunc(gone, func(stored *corev1.ConfigMap) bool { return stored.Name == record.Name })
	})
	if _, refusal := admission.Decide(from, request, known); refusal != nil {
		return false, nil
	}
	for _, record := range gone {
		slog.Info("freeing the name and the address of a worker whose Node is gone", "name", record.Name, "for", request.Name)
		unchanged := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &record.ResourceVersion}}
		if err := a.client.CoreV1().ConfigMaps(record.Namespace).Delete(ctx, record.Name, unchanged); err != nil {
			return false, err
		}
	}
	return true, nil
}

// cloudAddress returns the further address that the node's serving certificate needs and may have, if any.
func (a *admitter) cloudAddress(ctx context.Context, request admission.Request, known admission.Known) (netip.Addr, error) {
	if known.Info.CloudProvider == "" || !known.NodeExists {
		return netip.Addr{}, nil
	}
	node, err := a.client.CoreV1().Nodes().Get(ctx, request.Name, metav1.GetOptions{})
	if err != nil {
		return netip.Addr{}, err
	}
	address := admission.CloudAddress(node, request.Address)
	if !address.IsValid() {
		return address, nil
	}
	nodes, err := a.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return netip.Addr{}, err
	}
	if !known.MayCertify(request.Name, address, nodes.Items) {
		slog.Warn("leaving an address out of a kubelet's certificate: it is another node's, or of the cluster's own ranges", "name", request.Name, "address", address)
		return netip.Addr{}, nil
	}
	return address, nil
}
