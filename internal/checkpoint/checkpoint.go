// Package checkpoint turns a pod into a static pod that needs no API, and decides what to do with one.
// It does no I/O.
package checkpoint

import (
	"io/fs"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/component"
)

// Annotations.
const (
	// Request and LegacyRequest, set to "true" on a pod, ask for a checkpoint.
	Request       = "keelson.dev/checkpoint"
	LegacyRequest = "checkpointer.alpha.coreos.com/checkpoint"
	// ParentAnnotation on a checkpoint names its parent.
	ParentAnnotation = "checkpointer.alpha.coreos.com/checkpoint-of"
)

// Labels of a boot-path checkpoint. No DaemonSet or Service selects on them.
const (
	ComponentLabel = "keelson.dev/checkpoint-of"
	RevisionLabel  = "keelson.dev/revision"
)

// Checkpoint is a static pod together with every file that it needs. It is stored as JSON.
type Checkpoint struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Component and Revision are empty unless the pod is on the boot path.
	Component component.Name `json:"component,omitempty"`
	Revision  string         `json:"revision,omitempty"`
	// Template is the hash by which the DaemonSet's history knows the parent's template.
	Template string `json:"template,omitempty"`
	// Manifest is the static pod as YAML. It may hold values from Secrets.
	Manifest []byte   `json:"manifest"`
	Volumes  []Volume `json:"volumes,omitempty"`
	// Inputs is what the parent's main container must see to be running this revision.
	Inputs []baton.Input `json:"inputs,omitempty"`
}

// Volume is a Secret, ConfigMap or projected volume as a directory on the host.
type Volume struct {
	Dir   string `json:"dir"`
	Files []File `json:"files"`
}

// File is one file of a Volume.
type File struct {
	// Path is relative to the volume, and never leaves it.
	Path string      `json:"path"`
	Data []byte      `json:"data"`
	Mode fs.FileMode `json:"mode"`
	UID  int         `json:"uid"`
	GID  int         `json:"gid"`
}

// Sources holds, by name, the Secrets and ConfigMaps of a pod's namespace. One that is left out does not exist.
type Sources struct {
	Secrets    map[string]*corev1.Secret
	ConfigMaps map[string]*corev1.ConfigMap
}

// Kind is the kind of object that a Reference names.
type Kind string

// The kinds that a checkpoint copies.
const (
	Secret    Kind = "Secret"
	ConfigMap Kind = "ConfigMap"
)

// Reference names a Secret or a ConfigMap in a pod's namespace.
type Reference struct {
	Kind Kind
	Name string
}

// MissingError says that a pod needs an object, or a key of one, that does not exist.
type MissingError struct {
	Reference
	Key string
}

func (e *MissingError) Error() string {
	if e.Key != "" {
		return string(e.Kind) + " " + e.Name + " has no key " + e.Key
	}
	return string(e.Kind) + " " + e.Name + " does not exist"
}
