package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/dnsrecords"
	"keelson.dev/keelson/internal/dnssettings"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/shell"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/pkg/config"
)

// front is the part of a plan that concerns the API's names and the workers' way to it.
//
// Nodes follow what the controller publishes of the stored configuration, and beside it the held names. So new names
// are held until they are served and stored, and old ones until the workers have moved.
type front struct {
	// wanted is what the controller will publish.
	wanted admission.Info
	// held are the names to hold during the change, and kept those to hold afterwards.
	held, kept []string
	// fresh are the names that no certificate may have had yet.
	fresh []string
	// recorded is the endpoint's name, if the controller makes its DNS records.
	recorded string
	// adds, moves and settles count the work of the three steps.
	adds, moves, settles int
}

// nameInUse returns the name that a kubeconfig needs in the API server's certificate.
func nameInUse(credentials *rest.Config) string {
	server, err := url.Parse(credentials.Host)
	if err != nil || credentials.Insecure {
		return ""
	}
	return cmp.Or(credentials.ServerName, server.Hostname())
}

func frontOf(cfg *config.Cluster) admission.Info {
	info := admission.Info{Endpoint: cfg.API.Endpoint, ViaEndpoint: !cfg.API.LocalProxy, SharedNames: admission.NameSet(cfg.SharedNames())}
	for _, node := range cfg.Nodes {
		info.Nodes = append(info.Nodes, admission.Declared{Name: node.Name, AltNames: node.AltNames})
	}
	return info
}

// planFront changes nothing. It goes by what nodes are told and what they say, so it also finds what an earlier apply left undone.
func (c *Client) planFront(ctx context.Context, p *Plan, running Running, cluster status.Cluster) error {
	configMap, err := c.configMap(ctx, admission.InfoName)
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	var told admission.Info
	if err == nil {
		told, err = admission.DecodeInfo(configMap)
	}
	if err != nil {
		// This very apply may be what brings the controller back.
		if running.Lost == nil && !sameFront(frontOf(running.Cluster), frontOf(p.config)) {
			p.refuse("the API's names and endpoint cannot change until keelson-controller has published ConfigMap %s: %v", admission.InfoName, err)
		}
		return nil
	}
	held, damage := admission.HeldNames(configMap)
	if p.decideFront(told, held, c.nameInUse, cluster); damage != nil {
		p.front.settles++
		p.Changes = append(p.Changes, Change{Action: "replace", Object: "the annotation " + admission.HeldAnnotation})
	}
	if len(p.Refusals) > 0 || len(p.front.fresh) == 0 {
		return nil
	}
	refusal, err := c.tryNames(ctx, cluster, p.front.fresh)
	if refusal != "" {
		p.refuse("the API servers cannot have the new names: %s", refusal)
	}
	return err
}

// tryNames asks a server, since only those have the whole chain of authorities, each of which may have constraints.
func (c *Client) tryNames(ctx context.Context, cluster status.Cluster, names []string) (refusal string, err error) {
	err = errors.New("no server answers")
	for _, server := range cluster.Servers {
		if answer, asked := cluster.Answers[server.Name]; asked && answer.Err == nil && answer.Report.Front != nil {
			var output []byte
			if output, err = c.ask(ctx, server.Name, append([]string{"try-names"}, names...)...); err == nil {
				return strings.TrimSpace(string(output)), nil
			}
		}
	}
	return "", fmt.Errorf("cannot learn whether the CA permits %s, and nothing was changed: %w\n  run: bootstrap status", strings.Join(names, ", "), err)
}

func sameFront(a, b admission.Info) bool {
	return slices.Equal(admission.NameSet(a.SharedNames), admission.NameSet(b.SharedNames)) && a.Endpoint == b.Endpoint && a.ViaEndpoint == b.ViaEndpoint &&
		!slices.ContainsFunc(slices.Concat(a.Nodes, b.Nodes), func(node admission.Declared) bool {
			return !slices.Equal(a.DeclaredNames(node.Name), b.DeclaredNames(node.Name))
		})
}

func except(names []string, others ...[]string) []string {
	all := slices.Concat(others...)
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(all, name) })
}

// decideFront takes what nodes are told now, the names that are held, and the name by which this apply reaches the API.
func (p *Plan) decideFront(told admission.Info, held []string, inUse string, cluster status.Cluster) {
	f := &p.front
	f.wanted = frontOf(p.config)
	if p.meetsEarlierBuild(told, cluster) {
		return
	}
	if dns, set := dnssettings.Of(p.config); set && dns.Provider != dnsrecords.Manual {
		f.recorded = dns.Name
	}
	added := except(f.wanted.SharedNames, told.SharedNames)
	leaving := except(admission.NameSet(told.SharedNames, held), f.wanted.SharedNames)
	lasting := slices.Clone(f.wanted.SharedNames)
	var ownLeaving, ownAdded []string
	for _, server := range cluster.Servers {
		was, will := told.DeclaredNames(server.Name), f.wanted.DeclaredNames(server.Name)
		ownLeaving, ownAdded = append(ownLeaving, except(was, will)...), append(ownAdded, except(will, was)...)
		lasting = append(lasting, server.Name, server.Address.String())
	}
	if !admission.Certifies(lasting, inUse) {
		f.kept = slices.DeleteFunc(admission.NameSet(leaving, ownLeaving), func(name string) bool { return !admission.Certifies([]string{name}, inUse) })
	}
	f.held, f.fresh = admission.NameSet(added, leaving, f.kept), added
	// A worker's count too, or it could never be promoted.
	for _, node := range f.wanted.Nodes {
		f.fresh = admission.NameSet(f.fresh, except(node.AltNames, told.DeclaredNames(node.Name)))
	}
	f.adds = len(added) + len(except(f.held, held))
	if !slices.Equal(admission.NameSet(held), f.kept) || f.adds+len(except(leaving, f.kept))+len(ownAdded)+len(ownLeaving) > 0 {
		f.settles++
	}
	rerouted := told.WorkersEndpoint() != f.wanted.WorkersEndpoint()
	if rerouted {
		f.moves++
	}
	p.planFrontNodes(cluster, rerouted)

	gone := except(admission.NameSet(leaving, ownLeaving), f.kept, lasting, ownAdded)
	if f.settles > 0 {
		var diff strings.Builder
		for _, name := range gone {
			diff.WriteString("-" + name + "\n")
		}
		for _, name := range admission.NameSet(added, ownAdded) {
			diff.WriteString("+" + name + "\n")
		}
		p.Changes = append(p.Changes, Change{Action: "reissue", Object: "the API servers' certificates", Diff: diff.String()})
	}
	if told.Endpoint != f.wanted.Endpoint {
		f.settles++ // the next join command must have it, even if only the port is new
	}
	if f.moves > 0 {
		p.Changes = append(p.Changes, Change{Action: "send", Object: "the workers to " + wayOf(f.wanted)})
	}
	p.noteKubeconfigs(told.Endpoint, slices.DeleteFunc(gone, func(name string) bool { return admission.Certifies(lasting, name) }), inUse)
}

// meetsEarlierBuild reports whether some node would not follow, and says what becomes of the change then.
func (p *Plan) meetsEarlierBuild(told admission.Info, cluster status.Cluster) bool {
	for _, name := range cluster.Names() {
		if answer, asked := cluster.Answers[name]; !asked || answer.Err != nil || answer.Report.Front != nil {
			continue
		}
		why, apartFromNodes := "node "+name+" runs a Keelson from before they could change", p.front.wanted
		if apartFromNodes.Nodes = told.Nodes; !sameFront(told, apartFromNodes) {
			p.refuse("api.endpoint, api.altNames and api.localProxy must stay as they are: %s", why)
		} else if !sameFront(told, p.front.wanted) {
			p.note("the nodes' altNames are only stored, for machines that join: %s", why)
		}
		return true
	}
	return false
}

func wayOf(info admission.Info) string {
	return cmp.Or(info.WorkersEndpoint(), "the servers' own addresses")
}

func (p *Plan) planFrontNodes(cluster status.Cluster, rerouted bool) {
	f := &p.front
	for _, name := range cluster.Names() {
		switch answer := cluster.Answers[name]; {
		case cluster.IsOff(name) && rerouted && roster.Find(cluster.Servers, name) == nil:
			p.note("node %s is down, and follows when it is back; if its earlier way to the API is gone by then, run on it: %s",
				name, shell.Quote("bootstrap", "join", cmp.Or(f.wanted.WorkersEndpoint(), "ADDRESS-OF-A-MASTER")))
		case answer.Err == nil && answer.Report.Front != nil:
			if f.awaitsMove(answer.Report) != "" {
				f.moves++
			}
			// A server that is slow to answer is no reason to think that there is work.
			if !f.hasNames(answer.Report) || answer.Report.Front.Stale != "" {
				f.settles++
			}
		}
	}
}

func (p *Plan) noteKubeconfigs(endpoint string, gone []string, inUse string) {
	if len(gone) > 0 {
		p.note("kubeconfigs that reach the API as %s will stop working; a name in api.altNames stays good", strings.Join(gone, " or "))
	}
	if len(p.front.kept) > 0 {
		p.note("%s stays in the certificates, since this kubeconfig reaches the API as %s; it goes with the first apply that comes another way",
			strings.Join(p.front.kept, ", "), inUse)
	}
	if endpoint == p.front.wanted.Endpoint && len(gone)+len(p.front.kept) == 0 {
		return
	}
	advice := "kubeconfigs that people hold do not change by themselves; afterwards, get a new one with: bootstrap kubeconfig"
	if server := p.config.Server(); server != "" {
		advice += "\n  or edit one: " + shell.Quote("kubectl", "config", "set-cluster", p.config.Name, "--server="+server) +
			"\n  for the asset directory's: bootstrap render --config FILE --asset-dir DIR"
	}
	p.Notes = append(p.Notes, advice)
}

// The conditions take a report that has a Front, and return what is still to come on that node.

func (f *front) awaitsAdding(report inspect.Report) string {
	if lacking := except(admission.NameSet(f.wanted.SharedNames, f.held), report.Front.Shared); len(lacking) > 0 && !report.Worker {
		return "its checkpointer to take the names " + strings.Join(lacking, ", ")
	}
	return awaitsServing(report)
}

func (f *front) awaitsSettling(report inspect.Report) string {
	if !f.hasNames(report) {
		return "its checkpointer to take the new list of names"
	}
	return awaitsServing(report)
}

func (f *front) hasNames(report inspect.Report) bool {
	return report.Worker || slices.Equal(report.Front.Shared, admission.NameSet(f.wanted.SharedNames, f.kept)) &&
		slices.Equal(report.Front.Declared, f.wanted.DeclaredNames(report.Node))
}

func awaitsServing(report inspect.Report) string {
	switch {
	case report.Front.Unknown != "":
		return "its API server to show its certificate: " + report.Front.Unknown
	case report.Front.Stale != "":
		return "its API server, whose certificate " + report.Front.Stale
	}
	return ""
}

func (f *front) awaitsMove(report inspect.Report) string {
	switch {
	case !report.Worker || report.Front.Endpoint == f.wanted.WorkersEndpoint():
		return ""
	case report.Front.Refused != "":
		return "it to move, but " + report.Front.Refused
	}
	return "it to move to " + wayOf(f.wanted)
}
