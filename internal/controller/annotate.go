package controller

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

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
			patch := annotate(record.UID, annotationChanges{admission.RegisteredAnnotation: new("true")})
			_, err := a.client.CoreV1().ConfigMaps(record.Namespace).Patch(ctx, record.Name, types.MergePatchType, patch, metav1.PatchOptions{})
			errs = append(errs, err)
		}
	}
	return errors.Join(slices.DeleteFunc(errs, apierrors.IsNotFound)...)
}

// annotationChanges holds the annotations to set, with nil for one to remove.
type annotationChanges map[string]*string

func scaleDownChanges(annotations map[string]string, protect bool) annotationChanges {
	switch {
	case protect && annotations[noScaleDown] != "true":
		return annotationChanges{noScaleDown: new("true"), ownNoScaleDown: new("true")}
	case !protect && annotations[ownNoScaleDown] != "":
		return annotationChanges{noScaleDown: nil, ownNoScaleDown: nil}
	}
	return nil
}

// annotate returns a patch that fails on a later object of the same name.
func annotate(uid types.UID, changes annotationChanges) []byte {
	var patch struct {
		Metadata struct {
			Annotations annotationChanges `json:"annotations"`
			UID         types.UID         `json:"uid"`
		} `json:"metadata"`
	}
	patch.Metadata.Annotations, patch.Metadata.UID = changes, uid
	data, _ := json.Marshal(patch) // it holds only text
	return data
}
