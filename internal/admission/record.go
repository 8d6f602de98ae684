// Package admission holds what a node and the controller say to each other: a node's request for its
// certificates, the record that pins its key, and what it reads before it joins.
//
// Readers of each format ignore unknown fields, and a version changes only when an older reader would go wrong.
package admission

import (
	"encoding/json"
	"fmt"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/roster"
)

// RecordNamespace holds a ConfigMap for each admitted node, of the node's name. No node can write there.
const RecordNamespace = "keelson-nodes"

// RemoveAnnotation on a record asks the controller to take the node out of the cluster and free its name.
const RemoveAnnotation = "keelson.dev/remove"

const (
	recordKey     = "node.json"
	recordVersion = 1
)

// Record ties a node's name to its key.
type Record struct {
	Name string `json:"name"`
	// Key is the node's public key, as PKIX.
	Key      []byte     `json:"key"`
	Address  netip.Addr `json:"address"`
	Hostname string     `json:"hostname,omitempty"`
	// Pending is the role that a token gave the node, until the controller has put the label on its Node.
	Pending roster.Role `json:"pending,omitempty"`
	// Remove stands for RemoveAnnotation.
	Remove bool `json:"-"`
	// Registered stands for RegisteredAnnotation, and is only read.
	Registered bool `json:"-"`
}

type storedRecord struct {
	Version int `json:"version"`
	Record
}

// Encode returns the record's ConfigMap.
func (r Record) Encode() (*corev1.ConfigMap, error) {
	data, err := json.Marshal(storedRecord{Version: recordVersion, Record: r})
	configMap := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: RecordNamespace, Name: r.Name},
		Data:       map[string]string{recordKey: string(data)},
	}
	if r.Remove {
		metav1.SetMetaDataAnnotation(&configMap.ObjectMeta, RemoveAnnotation, "true")
	}
	return configMap, err
}

// DecodeRecord reads a record. With an error it still gives Name and Remove, so that a damaged one can be removed.
func DecodeRecord(configMap *corev1.ConfigMap) (Record, error) {
	var stored storedRecord
	err := json.Unmarshal([]byte(configMap.Data[recordKey]), &stored)
	if err != nil {
		err = fmt.Errorf("the record of node %s is damaged: %w", configMap.Name, err)
	} else if stored.Version != recordVersion {
		err = fmt.Errorf("the record of node %s has format version %d, and this build reads version %d", configMap.Name, stored.Version, recordVersion)
	}
	if err != nil {
		stored.Record = Record{}
	}
	stored.Name, stored.Remove = configMap.Name, configMap.Annotations[RemoveAnnotation] == "true"
	stored.Registered = configMap.Annotations[RegisteredAnnotation] != ""
	return stored.Record, err
}

// IsRecord tells a record from the ConfigMaps that Kubernetes puts in every namespace.
func IsRecord(configMap *corev1.ConfigMap) bool {
	_, holds := configMap.Data[recordKey]
	return holds || configMap.Annotations[RemoveAnnotation] != ""
}
