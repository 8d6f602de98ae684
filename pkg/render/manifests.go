// Package render turns a configuration and keys into an asset directory. It needs no network and no cluster.
package render

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/assets"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/manifest"
	"keelson.dev/keelson/internal/version"
	"keelson.dev/keelson/internal/yamltext"
	"keelson.dev/keelson/pkg/config"
)

// The ConfigMaps in kube-system that hold the configuration, and their keys.
const (
	ConfigMapName        = "keelson-config"
	ConfigMapKey         = "cluster.yaml"
	KubeletConfigMapName = "keelson-kubelet"
	KubeletConfigMapKey  = "settings.json"
)

const (
	documentSeparator = "---\n"
	// maxConfigMapSize is the API server's limit.
	maxConfigMapSize = 1 << 20
)

// File is a rendered file. A manifest may hold several YAML documents.
type File struct {
	Name string
	Data []byte
	// Secret files are for their owner's eyes only, and stay out of logs and diffs.
	Secret bool
}

// Manifests returns every object of the cluster, in files sorted by name. It needs no keys and does no I/O.
// When the configuration is at fault, the error is config.Problems.
func Manifests(cfg *config.Cluster) ([]File, error) {
	workloads, err := renderWorkloads(cfg)
	if err != nil {
		return nil, err
	}
	files, err := storedConfiguration(cfg)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{"rbac.yaml", "policies.yaml"} {
		data, err := assets.Render(name, values(cfg, ""))
		if err != nil {
			return nil, err
		}
		files = append(files, File{Name: name, Data: data})
	}
	for _, w := range workloads {
		own, err := w.files()
		if err != nil {
			return nil, err
		}
		files = append(files, own...)
	}
	network, err := networkFiles(cfg)
	if err != nil {
		return nil, err
	}
	outside, err := outboundFiles(cfg)
	if err != nil {
		return nil, err
	}
	files = slices.Concat(files, network, outside)
	for _, addon := range cfg.Addons.Loaded {
		files = append(files, File{Name: addon.Name, Data: addon.Data, Secret: addon.Sensitive})
	}
	if problems := duplicates(cfg, files); len(problems) > 0 {
		return nil, problems
	}
	slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Name, b.Name) })
	return files, nil
}

// duplicates refuses an object that is defined twice, since each definition would undo the other.
// The add-ons must come last in files.
func duplicates(cfg *config.Cluster, files []File) config.Problems {
	if len(cfg.Addons.Loaded) == 0 {
		return nil
	}
	var problems config.Problems
	first := map[string]string{}
	for i, file := range files {
		objects, err := manifest.Parse(file.Name, file.Data)
		if err != nil {
			problems = append(problems, cfg.ProblemAt("addons.manifests", "", "%v", err))
		}
		for _, o := range objects {
			switch key := o.GroupVersionKind().Group + " " + o.String(); {
			case first[key] != "":
				problems = append(problems, cfg.ProblemAt("addons.manifests", file.Name, "defines %s, and so does %s", o, first[key]))
			case i < len(files)-len(cfg.Addons.Loaded):
				first[key] = "Keelson's " + file.Name + "; give yours another name, to which a component's patches can refer"
			default:
				first[key] = file.Name
			}
		}
	}
	return problems
}

// values returns what a component's template needs.
func values(cfg *config.Cluster, name string) assets.Values {
	v := assets.Values{
		ClusterName:   cfg.Name,
		BatonDir:      layout.BatonDir(version.Version),
		PodCIDRs:      joinRanges(cfg.Network.PodCIDRs),
		ServiceCIDRs:  joinRanges(cfg.Network.ServiceCIDRs),
		DNSAddress:    cfg.Network.DNSAddress().String(),
		IPv6First:     cfg.Network.ServiceCIDRs[0].Addr().Is6(),
		CloudProvider: cfg.CloudProvider,
		DedicatedEtcd: cfg.Etcd.Placement == config.Dedicated,
		Events:        cfg.Etcd.Events,
		Autoscaler:    autoscalerValues(cfg),
		Images: assets.Images{
			Keelson:           cfg.Image(config.ComponentCheckpointer),
			Etcd:              cfg.Image(config.ComponentEtcd),
			APIServer:         cfg.Image(config.ComponentAPIServer),
			ControllerManager: cfg.Image(config.ComponentControllerManager),
			Scheduler:         cfg.Image(config.ComponentScheduler),
			KubeProxy:         cfg.Image(config.ComponentKubeProxy),
			Flannel:           cfg.Image(config.ComponentFlannel),
			CoreDNS:           cfg.Image(config.ComponentCoreDNS),
		},
	}
	if name == config.ComponentProxy || name == config.ComponentController {
		v.Images.Keelson = cfg.Image(name)
	}
	if name == config.ComponentEventsEtcd {
		v.Images.Etcd = cfg.Image(name)
	}
	for _, pods := range cfg.Network.PodCIDRs {
		if pods.Addr().Is4() {
			v.PodCIDRv4 = pods.String()
		} else {
			v.PodCIDRv6 = pods.String()
		}
	}
	v.OwnAuditPolicy, v.OwnAuditLog = ownAudit(cfg.Components[config.ComponentAPIServer].ExtraArgs)
	if external := cfg.Etcd.External; external != nil {
		v.EtcdServers = strings.Join(external.Endpoints, ",")
	}
	return v
}

func joinRanges(ranges []netip.Prefix) string {
	texts := make([]string, len(ranges))
	for i, prefix := range ranges {
		texts[i] = prefix.String()
	}
	return strings.Join(texts, ",")
}

func storedConfiguration(cfg *config.Cluster) ([]File, error) {
	stored, err := cfg.Stored().Marshal()
	if err != nil {
		return nil, err
	}
	if len(stored) > maxConfigMapSize {
		return nil, config.Problems{cfg.ProblemAt("", "",
			"takes %d KiB with its files, and the cluster can store 1024; keep large files on the hosts and use extraVolumes", len(stored)>>10)}
	}
	var files []File
	for _, object := range []*corev1.ConfigMap{
		configMap(ConfigMapName, map[string]string{ConfigMapKey: string(stored)}),
		configMap(KubeletConfigMapName, map[string]string{KubeletConfigMapKey: string(cfg.Kubelet.JSON())}),
	} {
		data, err := yamltext.Marshal(object)
		if err != nil {
			return nil, fmt.Errorf("encode %s: %w", object.Name, err)
		}
		files = append(files, File{Name: object.Name + ".yaml", Data: data})
	}
	return files, nil
}

func configMap(name string, data map[string]string) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: component.Namespace},
		Data:       data,
	}
}

func opaqueSecret(name string, data map[string][]byte) *corev1.Secret {
	return &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: component.Namespace},
		Type:       corev1.SecretTypeOpaque,
		Data:       data,
	}
}
