package eject

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/convert"
	"keelson.dev/keelson/internal/kubeadm"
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

// untouched reports whether every node is still Keelson's, so that the plan can be made anew. The workers begin only after the servers.
func (e *Ejector) untouched(ctx context.Context) (bool, error) {
	c, err := e.objects(ctx)
	if err != nil || anyConverted(c) {
		return false, err
	}
	return len(c.Servers) > 0 && !slices.ContainsFunc(c.Servers, func(s roster.Server) bool { return e.mayHaveBegun(ctx, s.Name) }), nil
}

// mayHaveBegun is also true of a node that does not answer, as while its kubelet restarts.
func (e *Ejector) mayHaveBegun(ctx context.Context, node string) bool {
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	answer, err := e.ask(ctx, node, convert.Look, convert.Order{})
	return err != nil || answer.Phase != "" && answer.Phase != convert.Failed
}

// refreshObjects takes kubeadm's configuration from the first master again while no master has begun,
// since the operator may have mended the flag on which its conversion failed.
func (e *Ejector) refreshObjects(ctx context.Context, c status.Cluster) error {
	first := slices.IndexFunc(c.Servers, isMaster)
	if e.record.Removing || first < 0 ||
		slices.ContainsFunc(c.Servers, func(s roster.Server) bool { return isMaster(s) && isConverted(c.Node(s.Name)) }) ||
		slices.ContainsFunc(c.Servers, func(s roster.Server) bool { return isMaster(s) && e.mayHaveBegun(ctx, s.Name) }) {
		return nil
	}
	cfg, err := e.storedConfig(ctx)
	if cfg == nil || err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	answer, err := e.ask(ctx, c.Servers[first].Name, convert.Check, e.order(c, true))
	if err != nil {
		return fmt.Errorf("cannot eject: %w", err)
	}
	objects, err := kubeadm.Objects(clusterOf(cfg, c, e.record, answer.Preview), answer.Preview.Kubelet, answer.Preview.CA)
	if err == nil {
		e.record.Objects = string(objects)
	}
	return err
}
