package agent

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/membership"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/role"
	"keelson.dev/keelson/internal/roster"
)

func (a *agent) watchRoster(ctx context.Context) {
	a.roster.Run(ctx, a.core.RESTClient(), &corev1.ConfigMap{}, "configmaps", component.Namespace,
		fields.OneTermEqualSelector("metadata.name", roster.ConfigMapName))
}

// listedServers returns the roster as last seen, or nothing if that is not known.
func (a *agent) listedServers() []roster.Server {
	configMaps, _, _ := a.roster.Items()
	if len(configMaps) == 0 {
		return nil
	}
	servers, _ := roster.Decode(configMaps[0]) // the controller rebuilds a damaged one
	return servers
}

// confirm asks the API and etcd themselves, and no cache, whether the node has been released.
func (f *follower) confirm(ctx context.Context, node nodestate.Node, step role.Step) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	configMap, err := f.core.ConfigMaps(component.Namespace).Get(ctx, roster.ConfigMapName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	servers, err := roster.Decode(configMap)
	if err != nil {
		return err
	}
	observed := f.observe(node, servers)
	if !reflect.DeepEqual(role.Next(observed), step) {
		return errors.New("the roster has changed")
	}
	own, err := f.core.Nodes().Get(ctx, f.node, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	var witnesses role.Witnesses
	if err == nil {
		witnesses.Roles = roster.RolesOf(own)
	}
	if node.Etcd != nil && step.Node.Etcd.Removed {
		if witnesses.Members, err = f.members(ctx, servers); err != nil {
			return err
		}
	}
	return role.Confirm(observed, step, witnesses)
}

func (f *follower) members(ctx context.Context, servers []roster.Server) ([]membership.Member, error) {
	trust, err := f.etcdTrust()
	if err != nil {
		return nil, err
	}
	_, endpoints := roster.Endpoints(servers)
	if published, err := f.core.ConfigMaps(component.Namespace).Get(ctx, admission.InfoName, metav1.GetOptions{}); err == nil {
		// The last member to go leaves none but an external etcd's to ask.
		info, _ := admission.DecodeInfo(published)
		endpoints = append(endpoints, info.EtcdServers...)
	}
	listed, err := etcd.Listed(ctx, endpoints, trust)
	var members []membership.Member
	for _, m := range listed {
		members = append(members, m.ForMembership())
	}
	return members, err
}

// report puts the node's progress on its Node. With recheck it does not trust that the Node is still the same.
func (f *follower) report(ctx context.Context, progress roster.Progress, recheck bool) error {
	if f.reported != nil && *f.reported == progress && !recheck {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	own, err := f.core.Nodes().Get(ctx, f.node, metav1.GetOptions{})
	if err == nil && roster.ProgressOf(own) != progress {
		value, _ := json.Marshal(progress) // it cannot fail for this type
		patch, _ := json.Marshal(metav1.PartialObjectMetadata{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{roster.ProgressAnnotation: string(value)}},
		})
		_, err = f.core.Nodes().Patch(ctx, f.node, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	if err == nil {
		f.reported = &progress
	}
	return err
}
