package eject

import (
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
)

// followMasters chooses another master if the one at which nodes were to reach the API has been removed.
func (r *record) followMasters(c status.Cluster) {
	first := slices.IndexFunc(c.Servers, isMaster)
	if r.Endpoint || r.Removing || first < 0 || slices.ContainsFunc(c.Servers, func(s roster.Server) bool { return apiOf(s) == r.Server }) {
		return
	}
	gone := r.Server
	r.Server = apiOf(c.Servers[first])
	r.APIServers, _ = roster.Endpoints(c.Servers)
	r.Objects = strings.ReplaceAll(r.Objects, gone, r.Server)
	for i, warning := range r.Warnings {
		r.Warnings[i] = strings.ReplaceAll(warning, "only at "+gone, "only at "+r.Server)
	}
	var stranded []string
	for _, node := range nodesOf(c, *r) {
		if node.Converted && !slices.Contains(node.StaticPods, component.APIServer) {
			stranded = append(stranded, node.Name)
		}
	}
	warning := fmt.Sprintf("the master at %s is gone, and %s takes its place; change that in any add-on that was already sent there", gone, r.Server)
	if len(stranded) > 0 {
		warning += fmt.Sprintf(", and in /etc/kubernetes/*.conf on %s, and restart the kubelet there", strings.Join(stranded, ", "))
	}
	r.Warnings = append(r.Warnings, warning)
}
