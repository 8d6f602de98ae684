package selfhost

import (
	"context"
	"crypto/x509"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/manifest"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/pkg/config"
)

// enrol does for the first master what the controller does for every later one. Once there are others, it does nothing.
func (s *starter) enrol(ctx context.Context) error {
	if endpoints, err := nodestate.EndpointsFile(root).Read(); err == nil && len(endpoints.Others(s.node)) > 0 && s.finished() {
		return nil
	}
	key, err := credentials.NodeKey(root)
	if err != nil {
		return err
	}
	record := admission.Record{Name: s.node.Name, Address: s.node.Address}
	if record.Key, err = x509.MarshalPKIXPublicKey(key.Public()); err != nil {
		return err
	}
	if record.Hostname, err = os.Hostname(); err != nil {
		return err
	}
	if err := s.await(ctx, boardPace*2, func() (string, error) {
		if err := recordFounder(ctx, s.client.CoreV1(), record, s.roles()); err != nil {
			return "the API to record the first master: " + err.Error(), nil
		}
		return "", nil
	}); err != nil {
		return err
	}
	return s.await(ctx, boardPace*2, func() (string, error) { return s.label(ctx), nil })
}

// roles are the first master's. The cluster begins with a member there, wherever etcd is to be.
func (s *starter) roles() []roster.Role {
	if s.assets.Config.Etcd.Placement == config.Dedicated {
		return []roster.Role{roster.ControlPlane, roster.Etcd}
	}
	return []roster.Role{roster.ControlPlane}
}

// recordFounder only creates: what exists is the controller's.
func recordFounder(ctx context.Context, core corev1client.CoreV1Interface, record admission.Record, roles []roster.Role) error {
	pinned, err := record.Encode()
	if err != nil {
		return err
	}
	servers, err := roster.Encode([]roster.Server{{Name: record.Name, Address: record.Address, Key: record.Key, Roles: roles}})
	if err != nil {
		return err
	}
	// The manifests have this Namespace too, but they also start the controller, which must find the record there.
	options := metav1.CreateOptions{FieldManager: manifest.FieldManager}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: admission.RecordNamespace}}
	if _, err := core.Namespaces().Create(ctx, namespace, options); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	for _, configMap := range []*corev1.ConfigMap{pinned, servers} {
		if _, err := core.ConfigMaps(configMap.Namespace).Create(ctx, configMap, options); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	return nil
}

// label gives the Node its role, which a kubelet may not do for itself.
func (s *starter) label(ctx context.Context) (waitingFor string) {
	nodes := s.client.CoreV1().Nodes()
	node, err := nodes.Get(ctx, s.node.Name, metav1.GetOptions{})
	if err != nil {
		return unregistered(err)
	}
	if slices.Contains(roster.RolesOf(node), roster.ControlPlane) {
		return ""
	}
	label := roster.ControlPlane.Label()
	metav1.SetMetaDataLabel(&node.ObjectMeta, label, "")
	if slices.Contains(s.roles(), roster.Etcd) {
		node.Labels[roster.Etcd.Label()] = roster.Loan
	}
	tainted := slices.ContainsFunc(node.Spec.Taints, roster.IsMasterTaint)
	if !s.assets.Config.ControlPlane.Schedulable && !tainted {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: label, Effect: corev1.TaintEffectNoSchedule})
	}
	if _, err := nodes.Update(ctx, node, metav1.UpdateOptions{FieldManager: manifest.FieldManager}); err != nil {
		return "the Node to take its role: " + err.Error()
	}
	return ""
}
