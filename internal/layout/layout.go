// Package layout names the files and ports of a node. Containers see them at the same paths as the host.
package layout

import "path"

// Kubernetes' own files, where kubeadm and bootkube keep them.
const (
	Kubernetes           = "/etc/kubernetes"
	Manifests            = Kubernetes + "/manifests"
	InactiveManifests    = Kubernetes + "/inactive-manifests"
	CheckpointSecrets    = Kubernetes + "/checkpoint-secrets"
	CheckpointConfigMaps = Kubernetes + "/checkpoint-configmaps"
	PKI                  = Kubernetes + "/pki"
	NodeKey              = PKI + "/node.key"
	AdminKubeconfig      = Kubernetes + "/admin.conf"
	KubeletKubeconfig    = Kubernetes + "/kubelet.conf"
	KubeletDir           = "/var/lib/kubelet"
	KubeletConfig        = KubeletDir + "/config.yaml"
	KubeletPKI           = KubeletDir + "/pki"
	KubeletServingCert   = KubeletPKI + "/kubelet.crt"
	KubeletServingKey    = KubeletPKI + "/kubelet.key"
	EtcdData             = "/var/lib/etcd"
	CNIConfig            = "/etc/cni/net.d/10-keelson.conflist"
	RuntimeEndpoint      = "unix:///run/containerd/containerd.sock"
)

// Keelson's files.
const (
	Lib = "/var/lib/keelson"
	// State holds nothing secret: every boot-path container mounts it.
	State = Lib + "/state"
	// Records holds the whole of each boot-path checkpoint, Secrets included.
	Records = Lib + "/checkpoints"
	Run     = "/run/keelson"
)

// Ports. All but the first five are bound to loopback.
const (
	APIPort               = 6443
	EtcdClientPort        = 2379
	EtcdPeerPort          = 2380
	KubeletPort           = 10250
	ControllerPort        = 6447
	EtcdMetricsPort       = 2381
	ProxyEtcdPort         = 2378
	ProxyAPIPort          = 6444
	ProxyHealthPort       = 6445
	CheckpointerPort      = 6446
	ControllerManagerPort = 10257
	SchedulerPort         = 10259
)

// LocalAPI is the API as every program on a node reaches it: through the proxy.
const LocalAPI = "https://127.0.0.1:6444"

// The files in a directory that Credentials names.
const (
	CAFile         = "ca.crt"
	ClientFile     = "client.pem" // certificate and key in one file, so that both change at once
	ServingFile    = "serving.pem"
	KubeconfigFile = "kubeconfig"
	EtcdCAFile     = "etcd-ca.crt"
	EtcdClientFile = "etcd-client.pem"
)

// Credentials returns the directory that holds a component's own credentials and nobody else's.
func Credentials(component string) string { return path.Join(PKI, "clients", component) }

// BatonDir returns the directory that holds one build's baton.
func BatonDir(version string) string { return path.Join(Lib, "bin", version) }

// Root is the directory under which a node's files lie: empty on the node itself, another in tests.
type Root string

// Path returns where the node's file is under this root.
func (r Root) Path(elements ...string) string {
	return path.Join(append([]string{"/", string(r)}, elements...)...)
}
