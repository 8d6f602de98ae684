package snapshotstore

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/placement"
	"keelson.dev/keelson/internal/snapshot"
	"keelson.dev/keelson/internal/snapshotplan"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/render"
)

// OrderFrom describes the cluster whose stored configuration this is. The caller adds the kind and the recipients.
func OrderFrom(stored *corev1.ConfigMap) (snapshot.Order, *config.Cluster, error) {
	text := stored.Data[render.ConfigMapKey]
	cfg, err := config.Parse(render.ConfigMapName, []byte(text))
	if err != nil {
		// Wrapped, it would pass for a mistake in the user's own file.
		return snapshot.Order{}, nil, fmt.Errorf("a snapshot needs the stored configuration, which cannot be read: %s\n  store it again: bootstrap apply --config FILE", err.Error())
	}
	return snapshot.Order{Config: text, Cluster: cfg.Name, Kubernetes: cfg.KubernetesVersion, ExternalEtcd: placement.Current(stored, cfg).EtcdServers}, cfg, nil
}

// Report stores one writer's record for status, and leaves the others' alone.
func Report(ctx context.Context, client kubernetes.Interface, key string, record snapshotplan.Record) error {
	configMaps, data := client.CoreV1().ConfigMaps(component.Namespace), map[string]string{key: snapshotplan.Encode(record)}
	patch, _ := json.Marshal(map[string]any{"data": data}) // it cannot fail for strings
	update := func() error {
		_, err := configMaps.Patch(ctx, snapshotplan.ReportName, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	}
	if err := update(); !apierrors.IsNotFound(err) {
		return err
	}
	_, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: snapshotplan.ReportName}, Data: data}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return update()
	}
	return err
}
