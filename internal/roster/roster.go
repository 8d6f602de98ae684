// Package roster is the cluster's record of its servers. Unlike a Node or a label, no slip of kubectl drops a machine from it.
package roster

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/component"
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

// RolesOf reads a Node's labels. The old master label counts as control-plane.
func RolesOf(node *corev1.Node) []Role {
	roles := []Role{}
	_, isMaster := node.Labels[labelPrefix+"master"]
	for _, role := range []Role{ControlPlane, APIServer, Etcd} {
		if _, labelled := node.Labels[role.Label()]; labelled || role == ControlPlane && isMaster {
			roles = append(roles, role)
		}
	}
	return roles
}

// Runs reports whether a node with these roles runs the component.
func Runs(roles []Role, name component.Name) bool {
	return name == component.Checkpointer || name == component.Proxy || slices.Contains(roles, ControlPlane) ||
		name == component.APIServer && slices.Contains(roles, APIServer) || name == component.Etcd && slices.Contains(roles, Etcd)
}

// Server is a machine that has been given a role.
type Server struct {
	Name    string     `json:"name"`
	Address netip.Addr `json:"address"`
	Roles   []Role     `json:"roles"`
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

// Decode reads the ConfigMap. It ignores fields that a later build has added.
func Decode(configMap *corev1.ConfigMap) ([]Server, error) {
	var stored document
	if err := json.Unmarshal([]byte(configMap.Data[key]), &stored); err != nil {
		return nil, fmt.Errorf("ConfigMap %s is damaged: %w", ConfigMapName, err)
	}
	if stored.Version != formatVersion {
		return nil, fmt.Errorf("ConfigMap %s has format version %d, and this build reads version %d", ConfigMapName, stored.Version, formatVersion)
	}
	return stored.Servers, nil
}
