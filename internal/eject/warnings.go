package eject

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/convert"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/kubeadm"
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
	add(len(kept) > 0, "these stay, for you to delete; any snapshot that an upgrade kept holds the CAs' keys, the key for Secrets and all data unencrypted: %s", strings.Join(kept, ", "))
	return all
}

// mentions warns of the add-ons that may have the proxy's address where it cannot be changed for them.
func (e *Ejector) mentions(ctx context.Context) ([]string, error) {
	var configMaps *corev1.ConfigMapList
	var pods *corev1.PodList
	if err := e.api.Do(ctx, func(ctx context.Context, s kube.Server) (err error) {
		if configMaps, err = s.CoreV1().ConfigMaps("").List(ctx, metav1.ListOptions{}); err == nil {
			pods, err = s.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: onHostNetwork})
		}
		return err
	}); err != nil {
		return nil, err
	}
	return mentionsIn(configMaps.Items, pods.Items)
}

// mentionsIn refuses a ConfigMap that one of the pods reads. They are those on the host's network, which alone can reach the proxy.
func mentionsIn(configMaps []corev1.ConfigMap, pods []corev1.Pod) (found []string, _ error) {
	for _, configMap := range configMaps {
		isRecord := configMap.Namespace == component.Namespace && configMap.Name == status.EjectConfigMap
		if isRecord || isOwn("configmaps", &configMap) || !namesProxy(slices.Collect(maps.Values(configMap.Data))) {
			continue
		}
		fact := fmt.Sprintf("ConfigMap %s/%s names %s, which goes", configMap.Namespace, configMap.Name, proxyAddress)
		for _, pod := range pods {
			if pod.Namespace == configMap.Namespace && reads(pod.Spec, configMap.Name) {
				return nil, fmt.Errorf("cannot eject: %s, and the pod %s reads it\n  put api.endpoint or a master's address there, and restart the pods that read it", fact, pod.Name)
			}
		}
		found = append(found, fact+"; change that first")
	}
	var users []string
	for _, pod := range pods {
		if pod.Namespace == component.Namespace && component.Name(pod.Labels[component.Label]).IsOwn() {
			continue
		}
		if slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
			texts := slices.Concat(c.Command, c.Args)
			for _, variable := range c.Env {
				// These two are changed for it.
				if variable.Name != kubeadm.HostVariable && variable.Name != kubeadm.PortVariable {
					texts = append(texts, variable.Value)
				}
			}
			return namesProxy(texts)
		}) {
			users = append(users, pod.Namespace+"/"+pod.Name)
		}
	}
	if len(users) > 0 {
		found = append(found, fmt.Sprintf("these pods' arguments or variables name %s, which goes; change that first: %s", proxyAddress, some(users)))
	}
	return found, nil
}

// namesProxy finds the proxy's address in one text, or its host and its port as two.
func namesProxy(texts []string) bool {
	port := strconv.Itoa(layout.ProxyAPIPort)
	for _, host := range []string{"127.0.0.1", "localhost"} {
		if slices.Contains(texts, host) && slices.Contains(texts, port) ||
			slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, host+":"+port) }) {
			return true
		}
	}
	return false
}

func reads(spec corev1.PodSpec, configMap string) (found bool) {
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, source := range container.EnvFrom {
			found = found || source.ConfigMapRef != nil && source.ConfigMapRef.Name == configMap
		}
		for _, variable := range container.Env {
			from := variable.ValueFrom
			found = found || from != nil && from.ConfigMapKeyRef != nil && from.ConfigMapKeyRef.Name == configMap
		}
	}
	for _, volume := range spec.Volumes {
		found = found || volume.ConfigMap != nil && volume.ConfigMap.Name == configMap
		if volume.Projected != nil {
			for _, source := range volume.Projected.Sources {
				found = found || source.ConfigMap != nil && source.ConfigMap.Name == configMap
			}
		}
	}
	return found
}
