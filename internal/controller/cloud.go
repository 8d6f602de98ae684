package controller

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/pkg/config"
)

const (
	// noScaleDown is upstream's annotation for a node that the autoscaler must leave alone.
	noScaleDown = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	// ownNoScaleDown says that the controller set it, so that a demotion leaves the user's own in place.
	ownNoScaleDown = "keelson.dev/scale-down-disabled"
)

// annotator keeps the annotations that a cluster needs when machines come and go unasked.
type annotator struct {
	client                  kubernetes.Interface
	nodes, records, rosters cache.Indexer
	info                    func() (admission.Info, bool)
}

func (a *annotator) pass(ctx context.Context) error {
	info, known := a.info()
	rosters := cached[*corev1.ConfigMap](a.rosters)
	if !known || len(rosters) == 0 {
		return nil
	}
	servers, err := roster.Decode(rosters[0])
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	scales := info.CloudProvider != "" || info.Images[config.ComponentAutoscaler] != ""
	var errs []error
	for _, node := range cached[*corev1.Node](a.nodes) {
		// The roster outlasts the label: a server whose label is gone may still vote.
		isServer := len(roster.RolesOf(node)) > 0 || roster.Find(servers, node.Name) != nil
		if changes := scaleDownChanges(node.Annotations, scales && isServer); changes != nil {
			_, err := a.client.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, annotate(node.UID, changes), metav1.PatchOptions{})
			errs = append(errs, err)
		}
		item, _, _ := a.records.GetByKey(admission.RecordNamespace + "/" + node.Name)
		if record, _ := item.(*corev1.ConfigMap); info.ReuseNames && record != nil && admission.IsRecord(record) && record.Annotations[admission.RegisteredAnnotation] == "" {
			patch := annotate(record.UID, map[string]any{admission.RegisteredAnnotation: "true"})
			_, err := a.client.CoreV1().ConfigMaps(record.Namespace).Patch(ctx, record.Name, types.MergePatchType, patch, metav1.PatchOptions{})
			errs = append(errs, err)
		}
	}
	return errors.Join(slices.DeleteFunc(errs, apierrors.IsNotFound)...)
}

// scaleDownChanges returns the annotations to set, with nil for one to remove.
func scaleDownChanges(annotations map[string]string, protect bool) map[string]any {
	switch {
	case protect && annotations[noScaleDown] != "true":
		return map[string]any{noScaleDown: "true", ownNoScaleDown: "true"}
	case !protect && annotations[ownNoScaleDown] != "":
		return map[string]any{noScaleDown: nil, ownNoScaleDown: nil}
	}
	return nil
}

// annotate returns a patch that fails on a later object of the same name.
func annotate(uid types.UID, annotations map[string]any) []byte {
	patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"uid": uid, "annotations": annotations}}) // it holds only text
	return patch
}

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
