// Package turn holds the rules by which masters change hands one at a time, and the cluster's record of that.
package turn

import (
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/roster"
)

// ConfigMapName is the record's ConfigMap in kube-system. The controller creates it, and servers' checkpointers update it.
const ConfigMapName = "keelson-turn"

const (
	key           = "turn.json"
	formatVersion = 1
)

// Turn is one master's hand-over of one component.
type Turn struct {
	Node      string         `json:"node"`
	Component component.Name `json:"component"`
	Revision  string         `json:"revision"`
}

// Record says whose turn it is. Only the node that an entry names changes that entry, while it is a server.
type Record struct {
	// Holder is nil between turns.
	Holder *Turn `json:"holder,omitempty"`
	// Failed holds the revisions that have stood down, and where.
	Failed []Turn `json:"failed,omitempty"`
}

// Take returns the record in which it is wanted's turn, or else what has to be waited for.
// A revision that is proven here is never barred.
func (r Record) Take(wanted Turn, proven bool, servers []roster.Server) (_ Record, waitingFor string) {
	r = r.Among(servers)
	switch barred := r.Bars(wanted, servers); {
	case barred != "" && !proven:
		return r, barred
	case r.Holder != nil && !r.Holder.isOf(wanted.Node, wanted.Component):
		return r, fmt.Sprintf("its turn, after %s on %s", r.Holder.Component, r.Holder.Node)
	}
	r.Holder = &wanted
	return r, ""
}

// Bars returns what has to be waited for if the revision has failed elsewhere, and not here too.
func (r Record) Bars(wanted Turn, servers []roster.Server) (waitingFor string) {
	failed := r.Among(servers).Failed
	i := slices.IndexFunc(failed, func(t Turn) bool { return t.Component == wanted.Component && t.Revision == wanted.Revision })
	if i < 0 || slices.Contains(failed, wanted) {
		return ""
	}
	return "another revision, since this one stood down on " + failed[i].Node
}

// Finish returns the record in which a node's component has no turn, and has the revision failed on record, if any.
func (r Record) Finish(node string, name component.Name, failed string) Record {
	if r.Holder != nil && r.Holder.isOf(node, name) {
		r.Holder = nil
	}
	if entry := (Turn{node, name, failed}); !slices.Contains(r.Failed, entry) {
		r.Failed = slices.DeleteFunc(slices.Clone(r.Failed), func(t Turn) bool { return t.isOf(node, name) })
		if failed != "" {
			r.Failed = append(r.Failed, entry)
		}
	}
	return r
}

func (t Turn) isOf(node string, name component.Name) bool {
	return t.Node == node && t.Component == name
}

// Among drops the entries of nodes that no longer run the component, and so cannot do that themselves.
func (r Record) Among(servers []roster.Server) Record {
	void := func(t Turn) bool {
		server := roster.Find(servers, t.Node)
		shed := server != nil && t.Component == component.Etcd && server.Member == nil
		return server == nil || shed || !roster.Runs(server.Roles, t.Component)
	}
	if r.Holder != nil && void(*r.Holder) {
		r.Holder = nil
	}
	r.Failed = slices.DeleteFunc(slices.Clone(r.Failed), void)
	return r
}

type document struct {
	Version int `json:"version"`
	Record
}

// Decode reads the ConfigMap. An empty one holds no turn.
func Decode(configMap *corev1.ConfigMap) (Record, error) {
	stored := document{Version: formatVersion}
	if data := configMap.Data[key]; data != "" {
		if err := json.Unmarshal([]byte(data), &stored); err != nil {
			return Record{}, fmt.Errorf("ConfigMap %s is damaged; delete it, and the controller makes another: %w", ConfigMapName, err)
		}
	}
	if stored.Version != formatVersion {
		return Record{}, fmt.Errorf("ConfigMap %s has format version %d, and this build reads version %d", ConfigMapName, stored.Version, formatVersion)
	}
	return stored.Record, nil
}

// EncodeInto puts the record in its ConfigMap, and reports whether that has changed it.
func (r Record) EncodeInto(configMap *corev1.ConfigMap) (changed bool, err error) {
	data, err := json.Marshal(document{Version: formatVersion, Record: r})
	if err != nil || configMap.Data[key] == string(data) {
		return false, err
	}
	configMap.Data = map[string]string{key: string(data)}
	return true, nil
}
