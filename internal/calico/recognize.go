package calico

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/version"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/manifest"
)

// oldest is the first release whose manifests have the shape that this package knows.
var oldest = version.MajorMinor(3, 26)

// Agent returns the name of the DaemonSet that runs on every node, which is also that of its account.
func (f Flavour) Agent() string {
	if f == Canal {
		return "canal"
	}
	return "calico-node"
}

// parts is a manifest, and the places in it that get the cluster's values.
type parts struct {
	objects   []manifest.Object
	workloads []*workload
	agent     *workload
	node      *corev1.Container
	// settings is the data of the ConfigMap.
	settings map[string]any
	// poolAPI is the apiVersion of an IPPool.
	poolAPI string
}

// recognize refuses what is not the flavour's published manifest, and says what it seems to be instead.
func recognize(objects []manifest.Object, flavour Flavour) (*parts, error) {
	p := &parts{objects: objects}
	for _, object := range objects {
		if kind := object.GetKind(); kind == "DaemonSet" || kind == "Deployment" {
			w, err := newWorkload(object)
			if err != nil {
				return nil, err
			}
			p.workloads = append(p.workloads, w)
		}
	}
	if p.agent = p.workload("DaemonSet", flavour.Agent()); p.agent == nil {
		return nil, p.mistaken(flavour)
	}
	lacks := func(what string) error {
		return fmt.Errorf("lacks %s, so it is not the whole of Calico's %s.yaml; download it again", what, flavour)
	}
	if p.node = p.agent.container("calico-node"); p.node == nil {
		return nil, lacks("the container calico-node")
	}
	if err := p.refuseVariant(flavour); err != nil {
		return nil, err
	}
	if config := p.find("ConfigMap", string(flavour)+"-config"); config != nil {
		p.settings, _ = config.Object["data"].(map[string]any)
	}
	controllers := p.workload("Deployment", "calico-kube-controllers")
	switch p.poolAPI = p.servedAPI("ippools"); {
	case p.settings == nil:
		return nil, lacks(fmt.Sprintf("the ConfigMap %s-config", flavour))
	case p.poolAPI == "":
		return nil, lacks("the CustomResourceDefinition of IPPools")
	case controllers == nil || len(controllers.template.Spec.Containers) == 0:
		return nil, lacks("the Deployment calico-kube-controllers")
	case flavour == Canal && p.agent.container("kube-flannel") == nil:
		return nil, lacks("the container kube-flannel")
	case p.agent.template.Spec.ServiceAccountName != flavour.Agent():
		return nil, fmt.Errorf("runs %s under the account %q, and the cluster's admission policies confine only %s",
			flavour.Agent(), p.agent.template.Spec.ServiceAccountName, flavour.Agent())
	}
	return p, nil
}

const onItsOwn = "or set network.provider to none and list this one in addons.manifests"

func (p *parts) mistaken(flavour Flavour) error {
	for _, other := range []Flavour{Calico, Canal} {
		if p.workload("DaemonSet", other.Agent()) != nil {
			return fmt.Errorf("is a manifest for %s, and network.provider is %s; give %[2]s.yaml, or change the provider", other, flavour)
		}
	}
	if slices.ContainsFunc(p.workloads, func(w *workload) bool { return w.object.GetName() == "tigera-operator" }) {
		return fmt.Errorf("installs Calico's operator, which Keelson cannot fit; give %s.yaml, %s", flavour, onItsOwn)
	}
	return fmt.Errorf("has no DaemonSet %s/%s, so it is not Calico's %s.yaml; give manifests/%[3]s.yaml from a release of projectcalico/calico",
		component.Namespace, flavour.Agent(), flavour)
}

// refuseVariant knows the manifests that are published beside the two, and that look much like them.
func (p *parts) refuseVariant(flavour Flavour) error {
	name, _, _ := strings.Cut(path.Base(p.node.Image), "@")
	_, tag, _ := strings.Cut(name, ":")
	// A tag such as master says nothing, and passes.
	switch release, err := version.ParseGeneric(tag); {
	case err == nil && (release.LessThan(oldest) || release.Major() != oldest.Major()):
		return fmt.Errorf("is from Calico %s, and Keelson fits the manifests of %s and later 3.x releases", tag, oldest)
	case envValue(p.node, "DATASTORE_TYPE") != "kubernetes":
		return fmt.Errorf("keeps Calico's data in an etcd of its own; give %s.yaml, %s", flavour, onItsOwn)
	case strings.EqualFold(envValue(p.node, "FELIX_BPFENABLED"), "true"):
		return fmt.Errorf("uses Calico's eBPF data plane, which would compete with kube-proxy; give %s.yaml", flavour)
	}
	return nil
}

// find returns an object in kube-system, or nil.
func (p *parts) find(kind, name string) *unstructured.Unstructured {
	for _, o := range p.objects {
		if o.GetKind() == kind && o.GetName() == name && o.GetNamespace() == component.Namespace {
			return o.Unstructured
		}
	}
	return nil
}

func (p *parts) workload(kind, name string) *workload {
	object := p.find(kind, name)
	if i := slices.IndexFunc(p.workloads, func(w *workload) bool { return w.object.Unstructured == object }); i >= 0 {
		return p.workloads[i]
	}
	return nil
}

// servedAPI returns the group and version in which the manifest defines a resource, or "".
func (p *parts) servedAPI(resource string) string {
	for _, o := range p.objects {
		group, found := strings.CutPrefix(o.GetName(), resource+".")
		if !found || o.GetKind() != "CustomResourceDefinition" {
			continue
		}
		versions, _, _ := unstructured.NestedSlice(o.Object, "spec", "versions")
		for _, entry := range versions {
			if fields, _ := entry.(map[string]any); fields["storage"] == true {
				return fmt.Sprintf("%s/%v", group, fields["name"])
			}
		}
	}
	return ""
}

// workload is a DaemonSet or Deployment. Only its pod template goes through a Go type.
type workload struct {
	object   manifest.Object
	template corev1.PodTemplateSpec
}

func newWorkload(object manifest.Object) (*workload, error) {
	w := &workload{object: object}
	template, found, err := unstructured.NestedMap(object.Object, "spec", "template")
	switch {
	case err == nil && !found:
		err = errors.New("it has no pod template")
	case err == nil:
		// A field that the type lacks would otherwise vanish without a word.
		err = runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(template, &w.template, true)
	}
	if err == nil && slices.ContainsFunc(w.containers(), func(c *corev1.Container) bool { return c.Image == "" }) {
		err = errors.New("a container has no image")
	}
	if err != nil {
		return nil, fmt.Errorf("has a damaged %s: %w", object, err)
	}
	return w, nil
}

func (w *workload) save() error {
	template, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&w.template)
	if err != nil {
		return err
	}
	return unstructured.SetNestedMap(w.object.Object, template, "spec", "template")
}

func (w *workload) containers() (all []*corev1.Container) {
	for _, list := range [][]corev1.Container{w.template.Spec.InitContainers, w.template.Spec.Containers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

func (w *workload) container(name string) *corev1.Container {
	for _, container := range w.containers() {
		if container.Name == name {
			return container
		}
	}
	return nil
}
