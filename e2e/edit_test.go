//go:build linux && lab

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/internal/component"
)

const (
	etcd      = component.Etcd
	apiServer = component.APIServer
	scheduler = component.Scheduler

	missingImage = "localhost/no-such-image"
)

// fields is part of an object, as JSON.
type fields = map[string]any

func asJSON(c *cluster.Cluster, value any) string {
	data, err := json.Marshal(value)
	c.Must(err)
	return string(data)
}

// kubeSystem runs kubectl in the control plane's namespace.
func kubeSystem(c *cluster.Cluster, args ...string) string {
	return c.Kubectl(append([]string{"-n", component.Namespace}, args...)...)
}

func resource(name component.Name) string { return "daemonset/" + string(name) }

func daemonSet(c *cluster.Cluster, name component.Name) (found *appsv1.DaemonSet) {
	c.Eventually("the DaemonSet can be read", func(ctx context.Context) (err error) {
		found, err = c.Apps.DaemonSets(component.Namespace).Get(ctx, string(name), metav1.GetOptions{})
		return err
	})
	return found
}

func mainContainer(c *cluster.Cluster, name component.Name) corev1.Container {
	return daemonSet(c, name).Spec.Template.Spec.Containers[0]
}

// parentOf returns the DaemonSet's pod.
func parentOf(ctx context.Context, c *cluster.Cluster, name component.Name) (*corev1.Pod, error) {
	pods, err := c.Core.Pods(component.Namespace).List(ctx, metav1.ListOptions{LabelSelector: component.Label + "=" + string(name)})
	if err != nil {
		return nil, err
	}
	if len(pods.Items) != 1 {
		return nil, fmt.Errorf("the DaemonSet %s has %d pods", name, len(pods.Items))
	}
	return &pods.Items[0], nil
}

// podOn returns the name of an app's pod on a node, in the control plane's namespace.
func podOn(c *cluster.Cluster, node, app string) string {
	return kubeSystem(c, "get", "pods", "-l", "k8s-app="+app, "--field-selector", "spec.nodeName="+node, "-o", "jsonpath={.items[0].metadata.name}")
}

// parentsAreGone is the condition that no pod of these DaemonSets is left.
func parentsAreGone(c *cluster.Cluster, names ...component.Name) cluster.Condition {
	return func(ctx context.Context) error {
		pods, err := c.Core.Pods(component.Namespace).List(ctx, metav1.ListOptions{LabelSelector: component.Label})
		if err != nil {
			return err
		}
		for _, pod := range pods.Items {
			if slices.Contains(names, component.Name(pod.Labels[component.Label])) {
				return fmt.Errorf("%s is %s", pod.Name, pod.Status.Phase)
			}
		}
		return nil
	}
}

// deleteNode deletes a master's Node. Kubernetes' pod collector then interrupts itself whenever it takes its own pod,
// its proxy's or its API server's, and waits up to a minute before each new pass. So collect waits for it to take
// one pod, and deletes the rest.
func deleteNode(c *cluster.Cluster, node string) (collect func()) {
	pods, itsOwn := c.Core.Pods(component.Namespace), metav1.ListOptions{LabelSelector: component.Label, FieldSelector: "spec.nodeName=" + node}
	var before int
	c.Eventually("its pods are counted", func(ctx context.Context) error {
		list, err := pods.List(ctx, itsOwn)
		before = len(list.Items)
		return err
	})
	c.Kubectl("delete", "node", node, "--ignore-not-found")
	return func() {
		c.Eventually("one of its pods has been collected", func(ctx context.Context) error {
			list, err := pods.List(ctx, itsOwn)
			if err == nil && len(list.Items) >= before {
				err = fmt.Errorf("it has %d pods, and had %d", len(list.Items), before)
			}
			return err
		})
		c.Eventually("the rest are deleted", func(ctx context.Context) error {
			return pods.DeleteCollection(ctx, *metav1.NewDeleteOptions(0), itsOwn)
		})
	}
}

// editContainer patches a DaemonSet's main container, and adds volumes to its pod.
func editContainer(c *cluster.Cluster, name component.Name, container fields, volumes ...fields) {
	container["name"] = name
	pod := fields{"containers": []fields{container}}
	if len(volumes) > 0 {
		pod["volumes"] = volumes
	}
	kubeSystem(c, "patch", resource(name), "-p", asJSON(c, fields{"spec": fields{"template": fields{"spec": pod}}}))
}

// argsWith returns a DaemonSet's arguments, with each flag in place of any of its name.
func argsWith(c *cluster.Cluster, name component.Name, flags ...string) []string {
	args := mainContainer(c, name).Args
	for _, flag := range flags {
		key, _, _ := strings.Cut(flag, "=")
		args = slices.DeleteFunc(args, func(arg string) bool { return strings.HasPrefix(arg, key+"=") })
	}
	return append(args, flags...)
}

func setFlags(c *cluster.Cluster, name component.Name, flags ...string) {
	editContainer(c, name, fields{"args": argsWith(c, name, flags...)})
}

func setImage(c *cluster.Cluster, name component.Name, image string) {
	kubeSystem(c, "set", "image", resource(name), string(name)+"="+image)
}

// mountVolume mounts a volume at /etc/<its name> and sets flags, as one change.
func mountVolume(c *cluster.Cluster, name component.Name, volume fields, flags ...string) {
	editContainer(c, name, fields{
		"args":         argsWith(c, name, flags...),
		"volumeMounts": []fields{{"name": volume["name"], "mountPath": fmt.Sprint("/etc/", volume["name"])}},
	}, volume)
}

// auditPolicy is a file without which an API server that has auditFlags does not start.
const auditPolicy = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: None}]\n"

func auditFlags(volume string) []string {
	return []string{"--audit-policy-file=/etc/" + volume + "/policy.yaml", "--audit-log-path=-"}
}

// retag gives an image in the host's runtime a second name.
func retag(c *cluster.Cluster, image, name string) {
	c.Run("ctr", "-n", "k8s.io", "images", "tag", "--local", "--force", image, name)
}
