package eject

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/status"
)

const (
	recordKey     = "eject.json"
	recordVersion = 1
)

// record is in the cluster from the first change to the last. It holds what a later run could no longer find out.
// How far each node has come is for that node to say.
type record struct {
	Version int    `json:"version"`
	Cluster string `json:"cluster"`
	// Server is where nodes reach the API afterwards, and Endpoint says that this is api.endpoint.
	Server   string `json:"server"`
	Endpoint bool   `json:"endpoint,omitempty"`
	// APIServers are each as host:port.
	APIServers []string `json:"apiServers"`
	// Objects is the manifest of what kubeadm expects.
	Objects  string   `json:"objects"`
	Warnings []string `json:"warnings"`
	// Removing is set once nothing needs Keelson any more.
	Removing bool `json:"removing,omitempty"`
}

// configMap returns one of kube-system's, or nil.
func (e *Ejector) configMap(ctx context.Context, name string) (found *corev1.ConfigMap, _ error) {
	err := e.api.Do(ctx, func(ctx context.Context, s kube.Server) (err error) {
		found, err = s.CoreV1().ConfigMaps(component.Namespace).Get(ctx, name, metav1.GetOptions{})
		return err
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return found, err
}

func (e *Ejector) readRecord(ctx context.Context) (found bool, _ error) {
	stored, err := e.configMap(ctx, status.EjectConfigMap)
	if stored == nil || err != nil {
		return false, err
	}
	if err := json.Unmarshal([]byte(stored.Data[recordKey]), &e.record); err != nil {
		return false, fmt.Errorf("ConfigMap %s is damaged: %w", status.EjectConfigMap, err)
	}
	if e.record.Version != recordVersion {
		return false, fmt.Errorf("ConfigMap %s has format version %d, and this build reads version %d\n  finish with the bootstrap that began", status.EjectConfigMap, e.record.Version, recordVersion)
	}
	return true, nil
}

func (e *Ejector) writeRecord(ctx context.Context) error {
	data, err := json.Marshal(e.record)
	if err != nil {
		return err
	}
	stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: status.EjectConfigMap}, Data: map[string]string{recordKey: string(data)}}
	return e.api.Do(ctx, func(ctx context.Context, s kube.Server) error {
		configMaps := s.CoreV1().ConfigMaps(component.Namespace)
		_, err := configMaps.Create(ctx, stored, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			_, err = configMaps.Update(ctx, stored, metav1.UpdateOptions{})
		}
		return err
	})
}

func (e *Ejector) deleteRecord(ctx context.Context) error {
	return e.api.Do(ctx, func(ctx context.Context, s kube.Server) error {
		return unlessGone(s.CoreV1().ConfigMaps(component.Namespace).Delete(ctx, status.EjectConfigMap, metav1.DeleteOptions{}))
	})
}

func unlessGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
