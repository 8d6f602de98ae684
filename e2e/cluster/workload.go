//go:build linux

package cluster

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/e2e/lab"
)

// Stage is how far a pod has come.
type Stage string

// The stages. Created takes the controller manager, Scheduled also the scheduler, and Ready the kubelet and the network.
const (
	Created   Stage = "created"
	Scheduled Stage = "scheduled"
	Ready     Stage = "ready"
)

func (s Stage) reachedBy(pod corev1.Pod) bool {
	switch s {
	case Scheduled:
		return pod.Spec.NodeName != ""
	case Ready:
		return len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].Ready
	}
	return true
}

// Reads is the condition that the API answers a read from etcd.
func (c *Cluster) Reads(ctx context.Context) error {
	return c.Core.RESTClient().Get().Resource("namespaces").Name(metav1.NamespaceSystem).MaxRetries(0).Do(ctx).Error()
}

// Writes is the condition that the API acknowledges a write.
func (c *Cluster) Writes(ctx context.Context) error {
	probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "probe-"}}
	return c.Core.RESTClient().Post().Namespace(metav1.NamespaceDefault).Resource("configmaps").Body(probe).MaxRetries(0).Do(ctx).Error()
}

// PodIs is the condition that a pod with the label app=name, in the default namespace, has reached the stage.
func (c *Cluster) PodIs(name string, stage Stage) Condition {
	return func(ctx context.Context) error {
		var pods corev1.PodList
		err := c.Core.RESTClient().Get().Namespace(metav1.NamespaceDefault).Resource("pods").
			Param("labelSelector", "app="+name).MaxRetries(0).Do(ctx).Into(&pods)
		if err != nil {
			return err
		}
		err = fmt.Errorf("%s has no pod", name)
		for _, pod := range pods.Items {
			if stage.reachedBy(pod) {
				return nil
			}
			err = fmt.Errorf("%s is not %s: %s", pod.Name, stage, pod.Status.String())
		}
		return err
	}
}

// NewDeploymentGetsPod creates a Deployment, waits until its pod has reached the stage, and deletes it.
func (c *Cluster) NewDeploymentGetsPod(stage Stage) {
	c.t.Helper()
	name := unique("sleeper")
	selector, template := sleeper(name)
	deployments := c.Apps.Deployments(metav1.NamespaceDefault)
	c.Eventually("a Deployment is created", func(ctx context.Context) error {
		_, err := deployments.Create(ctx, &appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       appsv1.DeploymentSpec{Selector: selector, Template: template},
		}, metav1.CreateOptions{})
		return ignore(err, apierrors.IsAlreadyExists)
	})
	c.Eventually("the new Deployment's pod is "+string(stage), c.PodIs(name, stage))
	c.Eventually("the Deployment is deleted", func(ctx context.Context) error {
		return ignore(deployments.Delete(ctx, name, metav1.DeleteOptions{}), apierrors.IsNotFound)
	})
}

// NewReplicaSetIsScheduled creates a ReplicaSet whose pod tolerates everything, and returns as soon as that has a node.
func (c *Cluster) NewReplicaSetIsScheduled() {
	c.t.Helper()
	name := unique("sleeper")
	selector, template := sleeper(name)
	template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	set := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.ReplicaSetSpec{Selector: selector, Template: template},
	}
	c.Promptly("a ReplicaSet is created", func(ctx context.Context) error {
		err := c.Apps.RESTClient().Post().Namespace(metav1.NamespaceDefault).Resource("replicasets").Body(set).MaxRetries(0).Do(ctx).Error()
		return ignore(err, apierrors.IsAlreadyExists)
	})
	c.Promptly("the new ReplicaSet's pod is scheduled", c.PodIs(name, Scheduled))
}

func sleeper(name string) (*metav1.LabelSelector, corev1.PodTemplateSpec) {
	labels := map[string]string{"app": name}
	return &metav1.LabelSelector{MatchLabels: labels}, corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels},
		Spec: corev1.PodSpec{
			TerminationGracePeriodSeconds: new(int64(0)),
			Containers:                    []corev1.Container{{Name: "sleep", Image: lab.BusyboxImage, Command: []string{"sleep", "86400"}}},
		},
	}
}

func ignore(err error, harmless func(error) bool) error {
	if harmless(err) {
		return nil
	}
	return err
}
