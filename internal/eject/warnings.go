package eject

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/convert"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/pkg/config"
)

var proxyAddress = strings.TrimPrefix(layout.LocalAPI, "https://")

// warnings says what the operator has to do, or do without, from now on.
func warnings(cfg *config.Cluster, c status.Cluster, r record, previews map[string]convert.Preview) []string {
	var all, checkpoints, kept, apart []string
	var serving time.Time
	add := func(applies bool, format string, args ...any) {
		if applies {
			all = append(all, fmt.Sprintf(format, args...))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(previews)) {
		p := previews[name]
		checkpoints = append(checkpoints, p.Checkpoints...)
		for _, file := range p.Kept {
			kept = append(kept, name+":"+file)
		}
		if serving.IsZero() || p.ServingUntil.Before(serving) {
			serving = p.ServingUntil
		}
	}
	for _, s := range c.Servers {
		if !isMaster(s) {
			apart = append(apart, s.Name)
		}
	}
	add(!r.Endpoint, "there is no api.endpoint, so kube-proxy, the pod network and every node without an API server will reach the API only at %s, "+
		"and not while that master is down; to avoid that, set api.endpoint first", r.Server)
	add(true, "a kubeconfig that names %s stops working; admin.conf is replaced, and copies of it are not", proxyAddress)
	add(true, "nothing renews the control plane's certificates any more; before they expire, run on each server: kubeadm certs renew all")
	add(true, "nothing renews the kubelets' serving certificates, of which the first expires on %s, so the API servers stop verifying them, as under kubeadm", serving.Format(time.DateOnly))
	add(true, "the admission policies that confine the add-ons' accounts go; the binding %s stays, for the kubeconfigs that bootstrap kubeconfig has issued", keptBinding)
	add(len(apart) > 0, "kubeadm knows no node that runs only part of the control plane, so upgrade the static pods of %s by editing their files", some(apart))
	add(cfg.API.DNS != nil, "the API's DNS records stay as they are, and no longer follow the masters")
	add(cfg.Snapshots != nil, "no more snapshots are taken")
	add(cfg.Addons.ClusterAutoscaler.Enabled, "the autoscaler stays, and its new machines must now join with kubeadm")
	add(len(checkpoints) > 0, "these pods lose their checkpoints: %s", some(checkpoints))
	add(len(kept) > 0, "these stay, for you to delete: %s", some(kept))
	return all
}

// mentions warns of the add-ons that may have the proxy's address where it cannot be changed for them.
func (e *Ejector) mentions(ctx context.Context) (found []string, _ error) {
	err := e.api.Do(ctx, func(ctx context.Context, s kube.Server) error {
		found = nil
		list, err := s.CoreV1().ConfigMaps(component.Namespace).List(ctx, metav1.ListOptions{})
		for _, configMap := range list.Items {
			if !isOwn("configmaps", &configMap) && strings.Contains(fmt.Sprint(configMap.Data), proxyAddress) {
				found = append(found, fmt.Sprintf("ConfigMap %s names %s, which goes; change that first", configMap.Name, proxyAddress))
			}
		}
		return err
	})
	return found, err
}
