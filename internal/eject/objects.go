package eject

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"keelson.dev/keelson/internal/access"
	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/kubeadm"
	"keelson.dev/keelson/internal/manifest"
	"keelson.dev/keelson/internal/proof"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/survey"
	"keelson.dev/keelson/internal/token"
)

// keptBinding stays, or the very kubeconfig that runs this might lose its rights.
const keptBinding = access.AdminGroup

// successors are the names under which the add-ons keep their rights.
var successors = map[string]string{
	"keelson:kube-proxy": "kubeadm:node-proxier", "keelson:coredns": "system:coredns",
	"keelson:kube-flannel": "kube-flannel", "keelson:cluster-autoscaler": "cluster-autoscaler",
}

// place is where objects of one kind are looked for.
type place struct{ group, resource, namespace string }

func (p place) in(client dynamic.Interface) dynamic.ResourceInterface {
	return client.Resource(schema.GroupVersionResource{Group: p.group, Version: "v1", Resource: p.resource}).Namespace(p.namespace)
}

const rbac, policies = "rbac.authorization.k8s.io", "admissionregistration.k8s.io"

var places = []place{
	{policies, "validatingadmissionpolicybindings", ""}, {policies, "validatingadmissionpolicies", ""},
	{rbac, "clusterrolebindings", ""}, {rbac, "clusterroles", ""}, {rbac, "rolebindings", component.Namespace}, {rbac, "roles", component.Namespace},
	{"", "services", component.Namespace}, {"coordination.k8s.io", "leases", component.Namespace},
	{"", "secrets", component.Namespace}, {"", "configmaps", component.Namespace}, {"", "namespaces", ""},
}

type object struct {
	place
	name string
	// content is nil where only the name is needed.
	content *unstructured.Unstructured
}

func (o object) String() string {
	if o.namespace == "" || o.namespace == component.Namespace {
		return o.resource + "/" + o.name
	}
	return o.resource + "/" + o.name + " in " + o.namespace
}

func names(objects []object) []string {
	all := []string{}
	for _, o := range objects {
		all = append(all, o.String())
	}
	return all
}

var fileName = regexp.MustCompile(`^(.+)-file-[0-9a-f]{10}$`)

// isOwn reports whether an object is one that Keelson made for itself. A name alone could be the user's choice.
func isOwn(resource string, o metav1.Object) bool {
	name := o.GetName()
	made := slices.ContainsFunc(o.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == manifest.FieldManager })
	switch file := fileName.FindStringSubmatch(name); {
	case !made || name == keptBinding || name == status.EjectConfigMap:
		return false
	case file != nil && (resource == "secrets" || resource == "configmaps"):
		return component.Name(file[1]).IsOwn()
	case resource == "secrets":
		// Credentials for DNS or snapshots may have come as an add-on, and are the user's.
		return name == proof.SecretName
	case resource == "namespaces":
		return name == admission.RecordNamespace
	}
	return strings.HasPrefix(name, "keelson-") || strings.HasPrefix(name, "keelson:")
}

func ownObjects(ctx context.Context, s kube.Server) (own []object, _ error) {
	client, err := dynamic.NewForConfig(s.Config)
	if err != nil {
		return nil, err
	}
	for _, p := range places {
		list, err := p.in(client).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, item := range list.Items {
			if isOwn(p.resource, &item) {
				own = append(own, object{p, item.GetName(), &item})
			}
		}
	}
	return own, nil
}

func ownDaemonSets(c status.Cluster) (own []object) {
	for _, set := range c.DaemonSets {
		if component.Name(set.Name).IsOwn() {
			own = append(own, object{place: place{"apps", "daemonsets", component.Namespace}, name: set.Name})
		}
	}
	return own
}

func (e *Ejector) apply(ctx context.Context, text string) error {
	objects, err := manifest.Parse("kubeadm's objects", []byte(text))
	if err != nil {
		return err
	}
	return e.api.Do(ctx, func(ctx context.Context, s kube.Server) error {
		client, err := manifest.NewClient(s.Config)
		for _, o := range objects {
			if err == nil {
				_, err = client.Apply(ctx, o, metav1.ApplyOptions{Force: true})
			}
		}
		return err
	})
}

// createObjects also copies the add-ons' rights as they are now, edits included.
func (e *Ejector) createObjects(ctx context.Context) error {
	if err := e.apply(ctx, e.record.Objects); err != nil {
		return err
	}
	return e.api.Do(ctx, func(ctx context.Context, s kube.Server) error {
		own, err := ownObjects(ctx, s)
		if err != nil {
			return err
		}
		client, err := dynamic.NewForConfig(s.Config)
		for _, o := range own {
			if err == nil && o.group == rbac && successors[o.name] != "" {
				err = succeed(ctx, o.in(client), successorOf(o.content))
			}
		}
		return err
	})
}

func successorOf(original *unstructured.Unstructured) *unstructured.Unstructured {
	next := original.DeepCopy()
	next.Object["metadata"] = map[string]any{"name": successors[original.GetName()]}
	if role, isBinding := next.Object["roleRef"].(map[string]any); isBinding && successors[fmt.Sprint(role["name"])] != "" {
		role["name"] = successors[fmt.Sprint(role["name"])]
	}
	return next
}

// succeed never takes a stranger's object for the successor, since the add-on would then be left with no rights.
func succeed(ctx context.Context, resource dynamic.ResourceInterface, next *unstructured.Unstructured) error {
	_, err := resource.Create(ctx, next, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	found, err := resource.Get(ctx, next.GetName(), metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, field := range []string{"rules", "roleRef", "subjects"} {
		if fmt.Sprint(found.Object[field]) != fmt.Sprint(next.Object[field]) {
			return kube.Final(fmt.Errorf("an add-on needs the name of the %s %s, which has other %s\n  delete it, or give it another name", next.GetKind(), next.GetName(), field))
		}
	}
	return nil
}

func deleteAll(ctx context.Context, s kube.Server, objects []object) error {
	client, err := dynamic.NewForConfig(s.Config)
	for _, o := range objects {
		if err == nil && (o.content == nil || o.content.GetDeletionTimestamp() == nil) {
			err = unlessGone(o.in(client).Delete(ctx, o.name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
		}
	}
	return err
}

// deleteDaemonSets first closes the door, and makes sure that no machine has come in that still needs them.
func (e *Ejector) deleteDaemonSets(ctx context.Context) error {
	if err := e.api.Do(ctx, deleteTokens); err != nil {
		return err
	}
	if !e.record.Removing {
		if err := e.convertWorkers(ctx); err != nil {
			return err
		}
		e.record.Removing = true
		if err := e.writeRecord(ctx); err != nil {
			return err
		}
	}
	return e.await(ctx, func(ctx context.Context, s kube.Server) (waitingFor []string, _ error) {
		c, err := survey.Through(s).Objects(ctx)
		if err != nil {
			return nil, err
		}
		for _, pod := range c.Pods {
			if owner := metav1.GetControllerOf(&pod); owner != nil && owner.Kind == "DaemonSet" && component.Name(owner.Name).IsOwn() {
				waitingFor = append(waitingFor, fmt.Sprintf("pod %s on %s to end", pod.Name, pod.Spec.NodeName))
			}
		}
		return waitingFor, deleteAll(ctx, s, ownDaemonSets(c))
	})
}

func deleteTokens(ctx context.Context, s kube.Server) error {
	tokens := token.Store{Client: s.CoreV1()}
	entries, err := tokens.List(ctx)
	for _, entry := range entries {
		if err == nil {
			_, err = tokens.Delete(ctx, entry.ID)
		}
	}
	return err
}

func (e *Ejector) deleteObjects(ctx context.Context) error {
	return e.api.Do(ctx, func(ctx context.Context, s kube.Server) error {
		own, err := ownObjects(ctx, s)
		if err == nil {
			err = deleteAll(ctx, s, own)
		}
		if err == nil {
			err = tidyNodes(ctx, s)
		}
		if err != nil {
			return err
		}
		// The kubelets would get to these mirrors only with their next sweep.
		return s.CoreV1().Pods(component.Namespace).DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{LabelSelector: checkpoint.ComponentLabel})
	})
}

// verify takes the kubelets' word that the static pods are ready, and then deletes the record.
func (e *Ejector) verify(ctx context.Context) error {
	if err := e.await(ctx, func(ctx context.Context, s kube.Server) (waitingFor []string, _ error) {
		pods, err := s.CoreV1().Pods(component.Namespace).List(ctx, metav1.ListOptions{})
		static := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !kubeadm.IsMirror(pod) })
		for _, pod := range static {
			if !kube.PodIsReady(&pod) {
				waitingFor = append(waitingFor, "pod "+pod.Name+" to be ready")
			}
		}
		if len(static) == 0 {
			waitingFor = []string{"the static pods' mirrors"}
		}
		return waitingFor, err
	}); err != nil {
		return err
	}
	return e.deleteRecord(ctx)
}
