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
	AuditLog             = "/var/log/kubernetes/api-audit/audit.log"
	CNIConfig            = "/etc/cni/net.d/10-keelson.conflist"
	RuntimeEndpoint      = "unix:///run/containerd/containerd.sock"
	SystemBus            = "/run/dbus/system_bus_socket"
)

// Keelson's files.
const (
	Lib = "/var/lib/keelson"
	// State holds nothing secret: every boot-path container mounts it.
	State = Lib + "/state"
	// Records holds the whole of each boot-path checkpoint, Secrets included.
	Records = Lib + "/checkpoints"
	// EventsData is the data directory of the etcd that holds only Events.
	EventsData = Lib + "/etcd-events"
	// Snapshots holds those that an upgrade takes when the cluster has no destination. They are not encrypted.
	Snapshots = Lib + "/upgrade-snapshots"
	// Downloads holds the cluster's programs until a joining node runs them from its image.
	Downloads = Lib + "/downloads"
	// Unsynced holds the record of the images that a power cut would leave damaged.
	Unsynced = Lib + "/unsynced"
	// SandboxImage names the runtime's sandbox image.
	SandboxImage = Lib + "/sandbox-image.json"

	Run = "/run/keelson"
	// PodLeases holds the pods' addresses. On disk, each power cut would leak those of the pods that it ended.
	PodLeases = Run + "/ipam"
)

// AsidePrefix begins the name of a directory, in Lib or beside etcd's data, that holds what a recovery has replaced.
const AsidePrefix = "before-recovery-"

// PackageMarker is the file with which the kubelet's package owns its empty directories.
const PackageMarker = ".kubelet-keep"

// Ports. All but the first seven are bound to loopback.
const (
	APIPort               = 6443
	EtcdClientPort        = 2379
	EtcdPeerPort          = 2380
	EventsClientPort      = 2382
	EventsPeerPort        = 2383
	KubeletPort           = 10250
	ControllerPort        = 6447
	EtcdMetricsPort       = 2381
	EventsMetricsPort     = 2384
	ProxyEtcdPort         = 2378
	ProxyEventsPort       = 2385
	ProxyAPIPort          = 6444
	ProxyHealthPort       = 6445
	CheckpointerPort      = 6446
	ControllerManagerPort = 10257
	SchedulerPort         = 10259
)

// Etcd says where a member of one etcd cluster keeps its data, and where it listens.
type Etcd struct {
	Data                              string
	ClientPort, PeerPort, MetricsPort uint16
}

// The two etcd clusters that Keelson can run.
var (
	MainEtcd   = Etcd{EtcdData, EtcdClientPort, EtcdPeerPort, EtcdMetricsPort}
	EventsEtcd = Etcd{EventsData, EventsClientPort, EventsPeerPort, EventsMetricsPort}
)

// EventsOverride is the value of --etcd-servers-overrides that sends Events through the proxy's port for them.
const EventsOverride = "/events#https://127.0.0.1:2385"

// APIReady is the path that says whether an API server is ready for all but Events, which never count against it.
const APIReady = "/readyz" + withoutEvents + "&exclude=etcd-override-readiness-0"

// APILive is the same for its liveness.
const APILive = "/livez" + withoutEvents

const withoutEvents = "?exclude=etcd-override-0"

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
