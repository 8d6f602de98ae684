// Package roster is the cluster's record of its servers. Unlike a Node or a label, no slip of kubectl drops a machine from it.
package roster

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
)

// ConfigMapName is the roster's ConfigMap in kube-system, which every node may read.
const ConfigMapName = "keelson-servers"

const (
	key           = "servers.json"
	formatVersion = 1
)

// Role is a job that a node has beyond running pods.
type Role string

// The roles.
const (
	ControlPlane Role = "control-plane"
	APIServer    Role = "api-server"
	Etcd         Role = "etcd"
)

const labelPrefix = "node-role.kubernetes.io/"

// Label returns the key of the label, and of the taint, that goes with the role.
func (r Role) Label() string { return labelPrefix + string(r) }

// MasterLabel is the old name of the control-plane label.
const MasterLabel = labelPrefix + "master"

// RolesOf reads a Node's labels. The old master label counts as control-plane.
func RolesOf(node *corev1.Node) []Role {
	roles := []Role{}
	_, isMaster := node.Labels[MasterLabel]
	for _, role := range Roles() {
		if _, labelled := node.Labels[role.Label()]; labelled || role == ControlPlane && isMaster {
			roles = append(roles, role)
		}
	}
	return roles
}

// Runs reports whether a node with these roles runs the component where etcd is stacked. Shape.Runs knows the other cases.
func Runs(roles []Role, name component.Name) bool {
	return name == component.Checkpointer || name == component.Proxy || name != component.Events && slices.Contains(roles, ControlPlane) ||
		name == component.APIServer && slices.Contains(roles, APIServer) || name == component.Etcd && slices.Contains(roles, Etcd)
}

// Server is a machine that has been given a role.
type Server struct {
	Name    string     `json:"name"`
	Address netip.Addr `json:"address"`
	Roles   []Role     `json:"roles"`
	// Key is the node's pinned public key, as PKIX.
	Key   []byte `json:"key,omitempty"`
	Phase Phase  `json:"phase,omitempty"`
	// Member is nil until the controller has added, or found, the node's etcd member.
	Member *Member `json:"member,omitempty"`
	// Shedding means that the member is off the proxies' lists and about to be removed, while the server's other work goes on.
	Shedding bool `json:"shedding,omitempty"`
	// Events is the node's member of the etcd for Events.
	Events *Member `json:"events,omitempty"`
	// Zone is that of its Node's label.
	Zone string `json:"zone,omitempty"`
	// Sealed holds the cluster's keys while the server is joining. Only the node can open it.
	Sealed []byte `json:"sealed,omitempty"`
	// NodeUID is the Node that last had the labels. One that registers afresh has none, which asks for nothing.
	NodeUID string `json:"nodeUID,omitempty"`
	// Slipped means that its label went missing in a way that is no request. It holds until the label is back.
	Slipped bool `json:"slipped,omitempty"`
}

// Phase is where a server is in its life.
type Phase string

// The phases.
const (
	// Serving servers have done all that their roles ask, at least once.
	Serving Phase = ""
	// Joining servers have been given the keys.
	Joining Phase = "joining"
	// Leaving servers are off the proxies' lists, and still have their etcd member.
	Leaving Phase = "leaving"
)

// Member is a server's etcd member.
type Member struct {
	ID uint64 `json:"id,string"`
	// InitialCluster is what a new member's first start needs.
	InitialCluster string `json:"initialCluster,omitempty"`
	Voter          bool   `json:"voter,omitempty"`
	// Founding is set while the member founds an etcd for Events, and tells that cluster from every earlier one.
	Founding string `json:"founding,omitempty"`
}

// Find returns the server of that name, or nil.
func Find(servers []Server, name string) *Server {
	if i := slices.IndexFunc(servers, func(s Server) bool { return s.Name == name }); i >= 0 {
		return &servers[i]
	}
	return nil
}

// Endpoints returns the API servers and the etcd voters that proxies may use, each as host:port.
func Endpoints(servers []Server) (api, etcd []string) {
	for _, s := range servers {
		if s.Phase == Leaving {
			continue
		}
		if Runs(s.Roles, component.APIServer) {
			api = append(api, netip.AddrPortFrom(s.Address, layout.APIPort).String())
		}
		if s.Member != nil && s.Member.Voter && !s.Shedding {
			etcd = append(etcd, netip.AddrPortFrom(s.Address, layout.EtcdClientPort).String())
		}
	}
	return api, etcd
}

// EventsEndpoints returns the voters of the etcd for Events that proxies may use, each as host:port.
func EventsEndpoints(servers []Server) (events []string) {
	for _, s := range servers {
		if s.Events != nil && s.Events.Voter {
			events = append(events, netip.AddrPortFrom(s.Address, layout.EventsClientPort).String())
		}
	}
	return events
}

// HaveMembers reports whether any server is listed with an etcd member.
func HaveMembers(servers []Server) bool {
	return slices.ContainsFunc(servers, func(s Server) bool { return s.Member != nil })
}

type document struct {
	Version int      `json:"version"`
	Servers []Server `json:"servers"`
}

// Encode returns the ConfigMap that lists the servers.
func Encode(servers []Server) (*corev1.ConfigMap, error) {
	data, err := json.Marshal(document{Version: formatVersion, Servers: servers})
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: component.Namespace, Name: ConfigMapName},
		Data:       map[string]string{key: string(data)},
	}, err
}

// ErrNewer tells a roster that this build must leave alone from one that is damaged.
var ErrNewer = errors.New("a later build wrote it")

// Decode reads the ConfigMap. It ignores fields that a later build has added.
func Decode(configMap *corev1.ConfigMap) ([]Server, error) {
	var stored document
	if err := json.Unmarshal([]byte(configMap.Data[key]), &stored); err != nil {
		return nil, fmt.Errorf("ConfigMap %s is damaged: %w", ConfigMapName, err)
	}
	if stored.Version > formatVersion {
		return nil, fmt.Errorf("ConfigMap %s has format version %d, and this build reads version %d: %w", ConfigMapName, stored.Version, formatVersion, ErrNewer)
	}
	if stored.Version != formatVersion {
		return nil, fmt.Errorf("ConfigMap %s has format version %d, and this build reads version %d", ConfigMapName, stored.Version, formatVersion)
	}
	return stored.Servers, nil
}
