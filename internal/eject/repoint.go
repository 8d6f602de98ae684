package eject

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"

	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/kubeadm"
)

// onHostNetwork selects the pods that could reach the proxy.
const onHostNetwork = "spec.hostNetwork=true,status.phase!=Succeeded,status.phase!=Failed"

var podSpec = []string{"spec", "template", "spec"}

func specOf(workload *unstructured.Unstructured) (spec corev1.PodSpec, _ error) {
	content, _, err := unstructured.NestedMap(workload.Object, podSpec...)
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(content, &spec)
	}
	return spec, err
}

// proxyUsers returns the workloads of every namespace whose variables name the proxy.
func proxyUsers(ctx context.Context, s kube.Server) (users []object, _ error) {
	client, err := dynamic.NewForConfig(s.Config)
	if err != nil {
		return nil, err
	}
	for _, resource := range []string{"daemonsets", "deployments", "statefulsets"} {
		list, err := place{"apps", resource, ""}.in(client).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, item := range list.Items {
			if spec, err := specOf(&item); err == nil && kubeadm.UsesProxy(spec) {
				users = append(users, object{place{"apps", resource, item.GetNamespace()}, item.GetName(), &item})
			}
		}
	}
	return users, nil
}

// repoint changes the templates, and waits until no pod uses the proxy and those that were sent elsewhere are ready.
func (e *Ejector) repoint(ctx context.Context) error {
	return e.await(ctx, func(ctx context.Context, s kube.Server) (waitingFor []string, _ error) {
		users, err := proxyUsers(ctx, s)
		if err != nil {
			return nil, err
		}
		for _, user := range users {
			if err := e.send(ctx, s, user); err != nil {
				return nil, err
			}
		}
		sets, err := s.AppsV1().DaemonSets("").List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, set := range sets.Items {
			// Between an old pod and its successor there is none to wait for.
			if now := set.Status; kubeadm.Uses(set.Spec.Template.Spec, e.record.Server) &&
				(now.ObservedGeneration < set.Generation || min(now.UpdatedNumberScheduled, now.NumberAvailable) < now.DesiredNumberScheduled) {
				waitingFor = append(waitingFor, fmt.Sprintf("DaemonSet %s/%s to roll out (%d of %d pods are ready)", set.Namespace, set.Name, now.NumberAvailable, now.DesiredNumberScheduled))
			}
		}
		if len(waitingFor) > 0 {
			return waitingFor, nil
		}
		pods, err := s.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: onHostNetwork})
		for _, pod := range pods.Items {
			if kubeadm.UsesProxy(pod.Spec) {
				waitingFor = append(waitingFor, fmt.Sprintf("pod %s/%s, which uses the proxy, to be replaced or deleted", pod.Namespace, pod.Name))
			}
		}
		return waitingFor, err
	})
}

func (e *Ejector) send(ctx context.Context, s kube.Server, user object) error {
	spec, err := specOf(user.content)
	if err == nil {
		err = kubeadm.Repoint(&spec, e.record.Server)
	}
	if err != nil {
		return kube.Final(err)
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&spec)
	if err == nil {
		err = unstructured.SetNestedMap(user.content.Object, content, podSpec...)
	}
	if err != nil {
		return kube.Final(err)
	}
	client, err := dynamic.NewForConfig(s.Config)
	if err == nil {
		_, err = user.in(client).Update(ctx, user.content, metav1.UpdateOptions{})
	}
	return err
}
