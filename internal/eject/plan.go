package eject

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/convert"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/kubeadm"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/survey"
	"keelson.dev/keelson/internal/upgrade"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/render"
)

// checkLimit is how long a node gets to pass its check.
const checkLimit = 20 * time.Second

// Plan is what a run would do.
type Plan struct {
	// Done means that the cluster has been ejected, and Resumed that an earlier run has begun.
	Done    bool `json:"done"`
	Resumed bool `json:"resumed"`
	// Server is the host:port at which kube-proxy, the pod network and nodes with no API server will reach the API.
	Server string `json:"server,omitempty"`
	// Nodes has the servers first, in the order of their conversion.
	Nodes []Node `json:"nodes"`
	// Repointed are the workloads that use the proxy, and Deleted the objects that go.
	Repointed []string `json:"repointed"`
	Deleted   []string `json:"deleted"`
	Warnings  []string `json:"warnings"`
}

// Node is one machine's part in a Plan.
type Node struct {
	Name       string           `json:"name"`
	StaticPods []component.Name `json:"staticPods"`
	// Server is where its kubelet will reach the API.
	Server    string `json:"server"`
	Converted bool   `json:"converted"`
}

// Plan looks at the cluster and has every node check itself. It changes nothing.
func (e *Ejector) Plan(ctx context.Context) (Plan, error) {
	p := Plan{Nodes: []Node{}, Repointed: []string{}, Deleted: []string{}, Warnings: []string{}}
	var err error
	if p.Resumed, err = e.readRecord(ctx); err != nil {
		return p, err
	}
	var stale bool
	if p.Resumed && !e.record.Removing {
		e.api.Learn(e.record.APIServers)
		if stale, err = e.untouched(ctx); err != nil {
			return p, err
		}
		p.Resumed = !stale
	}
	if !p.Resumed {
		if p.Done, err = e.prepare(ctx); err != nil && stale {
			return p, fmt.Errorf("%w\nan earlier run has converted no node; to give it up: kubectl -n %s delete configmap %s", err, component.Namespace, status.EjectConfigMap)
		} else if p.Done || err != nil {
			return p, err
		}
	}
	// The kubeconfig may lead through the proxy, which is about to go.
	e.api.Learn(e.record.APIServers)
	c, err := e.objects(ctx)
	if err != nil {
		return p, err
	}
	if p.Resumed {
		e.record.followMasters(c)
		if err := e.refreshObjects(ctx, c); err != nil {
			return p, err
		}
	}
	p.Server, p.Nodes, p.Warnings = e.record.Server, nodesOf(c, e.record), e.record.Warnings
	return p, e.api.Do(ctx, func(ctx context.Context, s kube.Server) error {
		users, err := proxyUsers(ctx, s)
		if err != nil {
			return err
		}
		own, err := ownObjects(ctx, s)
		p.Repointed, p.Deleted = names(users), names(slices.Concat(ownDaemonSets(c), own))
		return err
	})
}

func isConverted(node *corev1.Node) bool {
	return node != nil && node.Annotations[convert.Annotation] != ""
}

func anyConverted(c status.Cluster) bool {
	return slices.ContainsFunc(c.Nodes, func(n corev1.Node) bool { return isConverted(&n) })
}

func nodesOf(c status.Cluster, r record) []Node {
	var servers, workers []Node
	for _, name := range c.Names() {
		node := Node{Name: name, Server: r.Server, StaticPods: []component.Name{}, Converted: r.Removing || isConverted(c.Node(name))}
		server := roster.Find(c.Servers, name)
		if server == nil {
			workers = append(workers, node)
			continue
		}
		for _, listed := range component.ControlPlane() {
			if listed == component.Etcd && server.Member != nil || listed != component.Etcd && roster.Runs(server.Roles, listed) {
				node.StaticPods = append(node.StaticPods, listed)
			}
		}
		if slices.Contains(node.StaticPods, component.APIServer) {
			node.Server = apiOf(*server)
		}
		servers = append(servers, node)
	}
	return slices.Concat([]Node{}, servers, workers)
}

func apiOf(s roster.Server) string { return netip.AddrPortFrom(s.Address, layout.APIPort).String() }

// prepare makes the record of a first run, or finds that there is nothing to do.
func (e *Ejector) prepare(ctx context.Context) (done bool, _ error) {
	cfg, err := e.storedConfig(ctx)
	if err != nil {
		return false, err
	}
	if cfg == nil {
		c, err := e.objects(ctx)
		if err == nil && c.IsKubeadms() {
			return true, nil
		}
		return false, cmp.Or(err, errors.New("the cluster has no stored configuration\n  if it is Keelson's, give it one: bootstrap apply --config FILE"))
	}
	var c status.Cluster
	if err := e.api.Do(ctx, func(ctx context.Context, s kube.Server) (err error) {
		c, err = survey.Through(s).Gather(ctx)
		return err
	}); err != nil {
		return false, err
	}
	// The record of a run that has changed nothing would hide every other problem.
	c.Ejecting = false
	if err := refuse(c); err != nil {
		return false, err
	}
	e.record = record{Version: recordVersion, Cluster: cfg.Name, Server: cfg.API.Endpoint, Endpoint: cfg.API.Endpoint != ""}
	e.record.APIServers, _ = roster.Endpoints(c.Servers)
	master := c.Servers[slices.IndexFunc(c.Servers, isMaster)]
	e.record.Server = cmp.Or(e.record.Server, apiOf(master))
	previews, err := e.checkNodes(ctx, c)
	if err != nil {
		return false, err
	}
	own := previews[master.Name]
	objects, err := kubeadm.Objects(clusterOf(cfg, c, e.record, own), own.Kubelet, own.CA)
	if err != nil {
		return false, err
	}
	e.record.Objects, e.record.Warnings = string(objects), warnings(cfg, c, e.record, previews)
	mentions, err := e.mentions(ctx)
	e.record.Warnings = append(e.record.Warnings, mentions...)
	return false, err
}

// storedConfig returns nil if the cluster has none.
func (e *Ejector) storedConfig(ctx context.Context) (*config.Cluster, error) {
	stored, err := e.configMap(ctx, render.ConfigMapName)
	if stored == nil || err != nil {
		return nil, err
	}
	cfg, err := config.Parse(render.ConfigMapName, []byte(stored.Data[render.ConfigMapKey]))
	if err != nil {
		return nil, fmt.Errorf("the stored configuration cannot be read: %s", err.Error())
	}
	return cfg, nil
}

func isMaster(s roster.Server) bool { return slices.Contains(s.Roles, roster.ControlPlane) }

// refuse returns why a cluster cannot begin.
func refuse(c status.Cluster) error {
	if c.Events {
		return errors.New("cannot eject: kubeadm has no place for the etcd for Events\n" +
			"  set etcd.events to false, which sends new Events to the main etcd, and run: bootstrap apply --config FILE")
	}
	judged := status.Of(c)
	for _, warning := range judged.Warnings {
		// Nothing could finish these afterwards.
		if warning.Remedy == "bootstrap secrets rotate-key" || slices.ContainsFunc(c.Upgrade.Unfinished(), func(u upgrade.Unfinished) bool { return u.Message == warning.Message }) {
			return fmt.Errorf("cannot eject: %s", warning)
		}
	}
	if !judged.Healthy {
		return fmt.Errorf("cannot eject a cluster that is not healthy, since every node has to take part\n  %s\n  for the rest, run: bootstrap status",
			strings.ReplaceAll(judged.Problems[0].String(), "\n", "\n  "))
	}
	for _, s := range c.Servers {
		if s.Phase != roster.Serving || s.Shedding {
			return fmt.Errorf("cannot eject while %s is changing its role\n  see when that is over: bootstrap status", s.Name)
		}
	}
	if !slices.ContainsFunc(c.Servers, isMaster) {
		return errors.New("cannot eject: the list of servers has no master\n  see what is wrong: bootstrap status")
	}
	return nil
}

func (e *Ejector) checkNodes(ctx context.Context, c status.Cluster) (map[string]convert.Preview, error) {
	previews := map[string]convert.Preview{}
	for _, node := range nodesOf(c, e.record) {
		limited, cancel := context.WithTimeout(ctx, checkLimit)
		answer, err := e.ask(limited, node.Name, convert.Check, e.order(c, len(node.StaticPods) > 0))
		if cancel(); err == nil && len(node.StaticPods) > 0 {
			err = e.checkRoom(ctx, c, node)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot eject: %w", err)
		}
		previews[node.Name] = answer.Preview
	}
	return previews, nil
}

// checkRoom is needed because the static pods run beside their idle parents for a while,
// and the kubelet would evict workloads to admit them.
func (e *Ejector) checkRoom(ctx context.Context, c status.Cluster, node Node) error {
	var specs []corev1.PodSpec
	if err := e.api.Do(ctx, func(ctx context.Context, s kube.Server) error {
		pods, err := s.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed,spec.nodeName=" + node.Name})
		for _, pod := range pods.Items {
			specs = append(specs, pod.Spec)
		}
		return err
	}); err != nil {
		return err
	}
	for _, name := range node.StaticPods {
		specs = append(specs, e.order(c, true).Templates[name].Spec)
	}
	return fits(c.Node(node.Name), specs)
}

func fits(node *corev1.Node, pods []corev1.PodSpec) error {
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		left := node.Status.Allocatable[name].DeepCopy()
		for _, pod := range pods {
			for _, container := range pod.Containers {
				left.Sub(container.Resources.Requests[name])
			}
		}
		if left.Sign() < 0 {
			left.Neg()
			return fmt.Errorf("%s lacks %s of %s for the static pods, whose requests count beside the DaemonSets' until the end\n"+
				"  lower the control plane's requests with bootstrap apply, or make room: bootstrap node drain %[1]s", node.Name, left.String(), name)
		}
	}
	return nil
}

func clusterOf(cfg *config.Cluster, c status.Cluster, r record, master convert.Preview) kubeadm.Cluster {
	join := func(ranges []netip.Prefix) string {
		texts := make([]string, len(ranges))
		for i, prefix := range ranges {
			texts[i] = prefix.String()
		}
		return strings.Join(texts, ",")
	}
	cluster := kubeadm.Cluster{
		Name: cfg.Name, KubernetesVersion: cfg.KubernetesVersion, Server: r.Server, Names: master.Names, Registry: cfg.Images.Registry,
		PodCIDRs: join(cfg.Network.PodCIDRs), ServiceCIDRs: join(cfg.Network.ServiceCIDRs), Components: master.Components, EtcdServers: c.EtcdServers,
	}
	if _, stacked := master.Components[component.Etcd]; !stacked && !c.ExternalEtcd {
		_, cluster.EtcdServers = roster.Endpoints(c.Servers)
	}
	return cluster
}
