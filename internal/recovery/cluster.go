// Package recovery works out how one machine takes over a cluster from its data: what that data says, what of it
// is no longer true, and what has to run first.
package recovery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/restore"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/pki"
	"keelson.dev/keelson/pkg/render"
)

// Where an API server keeps things, below its prefix.
const (
	nodesPath      = "minions/"
	podsPath       = "pods/"
	recordsPath    = "configmaps/" + admission.RecordNamespace + "/"
	configMapsPath = "configmaps/" + component.Namespace + "/"
	daemonSetsPath = "daemonsets/" + component.Namespace + "/"
	leasesPath     = "leases/" + component.Namespace + "/"
	heartbeatsPath = "leases/" + corev1.NamespaceNodeLease + "/"
)

// Cluster is what a recovery needs to know of the data.
type Cluster struct {
	// Sources and DaemonSets are those of kube-system.
	checkpoint.Sources
	DaemonSets map[string]*appsv1.DaemonSet
	// Templates holds the hash of each DaemonSet's present template, and History the paths of all that it has had.
	Templates map[string]string
	History   map[string][]string
	Nodes     map[string]*corev1.Node
	Records   map[string]admission.Record
	Pods      []Pod
	// Claims holds the paths of the leases by which API servers announced themselves.
	Claims []string
	// Webhooks names those that must answer before a pod can be created in kube-system.
	Webhooks []string
}

// Pod is as much of a pod as matters here, since a cluster may have very many.
type Pod struct {
	Path, Node string
	// DaemonSet names its owner, if that is one in kube-system, and Template is the hash of what that made it from.
	DaemonSet, Template string
	Ready, Mirror       bool
}

func newCluster() Cluster {
	return Cluster{
		Sources:    checkpoint.Sources{ConfigMaps: map[string]*corev1.ConfigMap{}, Secrets: map[string]*corev1.Secret{}},
		DaemonSets: map[string]*appsv1.DaemonSet{}, Templates: map[string]string{}, History: map[string][]string{},
		Nodes: map[string]*corev1.Node{}, Records: map[string]admission.Record{},
	}
}

func into[T metav1.Object](byName map[string]T) func(string, T) error {
	return func(_ string, object T) error {
		byName[object.GetName()] = object
		return nil
	}
}

// Read takes a Cluster from an etcd.
func Read(ctx context.Context, store *restore.Store) (Cluster, error) {
	c, newest := newCluster(), map[string]int64{}
	errs := []error{
		restore.Each(ctx, store, configMapsPath, into(c.ConfigMaps)),
		restore.Each(ctx, store, "secrets/"+component.Namespace+"/", into(c.Secrets)),
		restore.Each(ctx, store, daemonSetsPath, into(c.DaemonSets)),
		restore.Each(ctx, store, nodesPath, into(c.Nodes)),
		restore.Each(ctx, store, recordsPath, func(_ string, stored *corev1.ConfigMap) error {
			if admission.IsRecord(stored) {
				c.Records[stored.Name], _ = admission.DecodeRecord(stored) // a damaged one still has its name
			}
			return nil
		}),
		restore.Each(ctx, store, "controllerrevisions/"+component.Namespace+"/", func(path string, revision *appsv1.ControllerRevision) error {
			owner := daemonSetOf(revision)
			if c.History[owner] = append(c.History[owner], path); revision.Revision >= newest[owner] {
				newest[owner], c.Templates[owner] = revision.Revision, revision.Labels[appsv1.ControllerRevisionHashLabelKey]
			}
			return nil
		}),
		restore.Each(ctx, store, podsPath, func(path string, pod *corev1.Pod) error {
			c.Pods = append(c.Pods, podOf(path, pod))
			return nil
		}),
		c.readWebhooks(ctx, store),
	}
	for _, under := range []string{"masterleases/", "peerserverleases/", leasesPath + "apiserver-"} {
		paths, err := store.Paths(ctx, under)
		c.Claims, errs = append(c.Claims, paths...), append(errs, err)
	}
	return c, errors.Join(errs...)
}

func daemonSetOf(object metav1.Object) string {
	if owner := metav1.GetControllerOf(object); owner != nil && owner.Kind == "DaemonSet" && object.GetNamespace() == component.Namespace {
		return owner.Name
	}
	return ""
}

func podOf(path string, pod *corev1.Pod) Pod {
	return Pod{
		Path: path, Node: pod.Spec.NodeName, DaemonSet: daemonSetOf(pod), Template: pod.Labels[appsv1.ControllerRevisionHashLabelKey],
		Mirror: pod.Annotations[corev1.MirrorPodAnnotationKey] != "",
		Ready:  kube.PodIsReady(pod),
	}
}

func (c *Cluster) readWebhooks(ctx context.Context, store *restore.Store) error {
	var system labels.Set
	consider := func(name string, policy *admissionv1.FailurePolicyType, namespaces *metav1.LabelSelector, rules []admissionv1.RuleWithOperations) {
		selector, err := metav1.LabelSelectorAsSelector(namespaces)
		ignored := policy != nil && *policy == admissionv1.Ignore
		if !ignored && (namespaces == nil || err != nil || selector.Matches(system)) && slices.ContainsFunc(rules, coversNewPods) {
			c.Webhooks = append(c.Webhooks, name)
		}
	}
	err := errors.Join(
		restore.Each(ctx, store, "namespaces/"+component.Namespace, func(_ string, namespace *corev1.Namespace) error {
			if namespace.Name == component.Namespace {
				system = namespace.Labels
			}
			return nil
		}),
		restore.Each(ctx, store, "validatingwebhookconfigurations/", func(_ string, set *admissionv1.ValidatingWebhookConfiguration) error {
			for _, hook := range set.Webhooks {
				consider("validatingwebhookconfiguration/"+set.Name, hook.FailurePolicy, hook.NamespaceSelector, hook.Rules)
			}
			return nil
		}),
		restore.Each(ctx, store, "mutatingwebhookconfigurations/", func(_ string, set *admissionv1.MutatingWebhookConfiguration) error {
			for _, hook := range set.Webhooks {
				consider("mutatingwebhookconfiguration/"+set.Name, hook.FailurePolicy, hook.NamespaceSelector, hook.Rules)
			}
			return nil
		}),
	)
	c.Webhooks = slices.Compact(c.Webhooks)
	return err
}

func coversNewPods(rule admissionv1.RuleWithOperations) bool {
	has := func(values []string, wanted ...string) bool {
		return slices.ContainsFunc(values, func(value string) bool { return value == "*" || slices.Contains(wanted, value) })
	}
	creates := slices.Contains(rule.Operations, admissionv1.Create) || slices.Contains(rule.Operations, admissionv1.OperationAll)
	return creates && has(rule.APIGroups, "") && has(rule.Resources, "pods", "*/*")
}

// Ask takes from an API server the part of a Cluster that Rebuild needs.
func Ask(ctx context.Context, client kubernetes.Interface) (Cluster, error) {
	c, all := newCluster(), metav1.ListOptions{}
	configMaps, err := client.CoreV1().ConfigMaps(component.Namespace).List(ctx, all)
	if err != nil {
		return c, err
	}
	secrets, err := client.CoreV1().Secrets(component.Namespace).List(ctx, all)
	if err != nil {
		return c, err
	}
	daemonSets, err := client.AppsV1().DaemonSets(component.Namespace).List(ctx, all)
	if err != nil {
		return c, err
	}
	for _, object := range configMaps.Items {
		c.ConfigMaps[object.Name] = &object
	}
	for _, object := range secrets.Items {
		c.Secrets[object.Name] = &object
	}
	for _, object := range daemonSets.Items {
		c.DaemonSets[object.Name] = &object
	}
	return c, nil
}

// Config returns the configuration that the cluster stored. If that is lost, it reads the file, which may not exist.
func (c Cluster) Config(file string) (*config.Cluster, error) {
	cfg, err := c.stored()
	if err == nil {
		return cfg, nil
	}
	spare, spareErr := config.Load(file)
	// A configuration that is there and is not understood may be a later build's, and the file's would then be wrong.
	if spareErr != nil || c.ConfigMaps[render.ConfigMapName] != nil && c.isLater() {
		return nil, fmt.Errorf("the data has no configuration that this build can use: %w\n  %s", err, c.configAdvice())
	}
	return spare.Stored(), nil
}

func (c Cluster) stored() (*config.Cluster, error) {
	stored := c.ConfigMaps[render.ConfigMapName]
	if stored == nil {
		return nil, fmt.Errorf("it has no ConfigMap %s/%s", component.Namespace, render.ConfigMapName)
	}
	return config.Parse(render.ConfigMapName, []byte(stored.Data[render.ConfigMapKey]))
}

func (c Cluster) configAdvice() string {
	if keelson := c.info().Keelson; keelson != "" {
		return "use the bootstrap that the cluster ran, " + keelson + ", or give --asset-dir for its cluster.yaml"
	}
	return "if this is a Keelson cluster, give --asset-dir for its cluster.yaml"
}

// info is the zero value if the cluster published none.
func (c Cluster) info() (info admission.Info) {
	if published := c.ConfigMaps[admission.InfoName]; published != nil {
		info, _ = admission.DecodeInfo(published)
	}
	return info
}

// isLater reports whether the cluster ran a build whose nodes do things that this one's do not.
func (c Cluster) isLater() bool {
	if listed := c.ConfigMaps[roster.ConfigMapName]; listed != nil {
		if _, err := roster.Decode(listed); errors.Is(err, roster.ErrNewer) {
			return true
		}
	}
	return c.info().Level > admission.Level
}

// Servers returns the roster, and after it every Node that has a role label and no entry.
func (c Cluster) Servers() (servers []roster.Server) {
	if listed := c.ConfigMaps[roster.ConfigMapName]; listed != nil {
		servers, _ = roster.Decode(listed) // the labels stand in for a damaged one
	}
	for _, name := range slices.Sorted(maps.Keys(c.Nodes)) {
		if roles := roster.RolesOf(c.Nodes[name]); len(roles) > 0 && roster.Find(servers, name) == nil {
			servers = append(servers, roster.Server{Name: name, Roles: roles, Address: c.Records[name].Address, Key: c.Records[name].Key})
		}
	}
	return servers
}

// HasCA reports whether the cluster's CA is the one with this fingerprint. A cluster too young to have published it may have any.
func (c Cluster) HasCA(fingerprint string) bool {
	published := c.ConfigMaps["kube-root-ca.crt"]
	if published == nil {
		return true
	}
	certs, _ := pki.ParseCerts([]byte(published.Data["ca.crt"]))
	for _, cert := range certs {
		if pki.Fingerprint(cert) == fingerprint {
			return true
		}
	}
	return false
}
