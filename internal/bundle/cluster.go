package bundle

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/survey"
	"keelson.dev/keelson/pkg/render"
)

const (
	surveyTimeout = 30 * time.Second
	parallelLogs  = 8
)

// AddCluster gathers what the API knows. It reads no Secret's data.
func (b *Bundle) AddCluster(ctx context.Context, config *rest.Config) error {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	surveyor, err := survey.New(config)
	if err != nil {
		return err
	}
	surveying, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	cluster, err := surveyor.Gather(surveying)
	if err != nil {
		b.addJSON("status.json", status.Unreachable(err))
		return err
	}
	b.addJSON("status.json", status.Of(cluster))
	for node, answer := range cluster.Answers {
		if name := "nodes/" + node + ".json"; answer.Err != nil {
			b.Miss(name, answer.Err)
		} else {
			b.addJSON(name, answer.Report)
		}
	}
	for i := range cluster.Servers {
		cluster.Servers[i].Sealed = nil
	}
	b.addJSON("membership/servers.json", cluster.Servers)
	b.addJSON("membership/records.json", cluster.Records)
	b.addJSON("membership/turns.json", cluster.Turns)
	b.addObjects(ctx, client)

	var reads errgroup.Group
	reads.SetLimit(parallelLogs)
	for _, pod := range cluster.Pods {
		if _, isParent := checkpoint.ComponentOf(&pod); isParent || pod.Labels[checkpoint.ComponentLabel] != "" ||
			pod.Labels[component.Label] == string(component.Controller) {
			reads.Go(func() error { b.addLogs(ctx, client, pod); return nil })
		}
	}
	return reads.Wait()
}

func (b *Bundle) addObjects(ctx context.Context, client kubernetes.Interface) {
	const core, apps = "/api/v1/namespaces/" + component.Namespace, "/apis/apps/v1/namespaces/" + component.Namespace
	for _, list := range [][2]string{
		{"/api/v1", "nodes"}, {core, "pods"}, {core, "events"}, {core, "services"},
		{apps, "daemonsets"}, {apps, "deployments"}, {apps, "controllerrevisions"},
		{"/apis/coordination.k8s.io/v1/namespaces/" + component.Namespace, "leases"},
	} {
		data, err := client.CoreV1().RESTClient().Get().AbsPath(list[:]...).SetHeader("Accept", "application/json").DoRaw(ctx)
		b.addDocument("objects/"+list[1]+".yaml", data, err)
	}
	if stored, err := client.CoreV1().ConfigMaps(component.Namespace).Get(ctx, render.ConfigMapName, metav1.GetOptions{}); err != nil {
		b.Miss(render.ConfigMapKey, err)
	} else {
		b.addDocument(render.ConfigMapKey, []byte(stored.Data[render.ConfigMapKey]), nil)
	}
}

func (b *Bundle) addLogs(ctx context.Context, client kubernetes.Interface, pod corev1.Pod) {
	// A node that is down must not use up the time of the others.
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		for suffix, previous := range map[string]bool{"log": false, "previous.log": true} {
			if previous && container.RestartCount == 0 {
				continue
			}
			options := &corev1.PodLogOptions{Container: container.Name, Previous: previous, TailLines: new(int64(logLines))}
			data, err := client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
			b.add(fmt.Sprintf("logs/%s/%s.%s", pod.Name, container.Name, suffix), data, err)
		}
	}
}
