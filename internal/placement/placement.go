// Package placement finds the shape that a cluster's etcd is meant to have.
package placement

import (
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/pkg/config"
)

// Annotation is on the stored configuration's ConfigMap while an apply changes the shape, and overrides it.
// The configuration itself is stored only once it has worked, and so remains the way back.
const Annotation = "keelson.dev/etcd-shape-v1"

// Of returns the shape that a configuration asks for.
func Of(cfg *config.Cluster) roster.Shape {
	shape := roster.Shape{DedicatedEtcd: cfg.Etcd.Placement == config.Dedicated, ExternalEtcd: cfg.Etcd.Placement == config.External, Events: cfg.Etcd.Events}
	if cfg.Etcd.External != nil {
		for _, endpoint := range cfg.Etcd.External.Endpoints {
			shape.EtcdServers = append(shape.EtcdServers, strings.TrimPrefix(endpoint, "https://"))
		}
	}
	return shape
}

// Current returns the shape that an apply is moving to, or else that of the configuration which the ConfigMap holds.
func Current(stored *corev1.ConfigMap, cfg *config.Cluster) roster.Shape {
	var moving roster.Shape
	if json.Unmarshal([]byte(stored.Annotations[Annotation]), &moving) == nil {
		return moving
	}
	return Of(cfg)
}

// EtcdNodes counts the nodes that a configuration gives the etcd role.
func EtcdNodes(cfg *config.Cluster) (count int) {
	for _, node := range cfg.Nodes {
		if node.Role == config.RoleEtcd {
			count++
		}
	}
	return count
}
