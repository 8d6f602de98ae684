// Package survey gathers from a cluster all that its status is judged by.
package survey

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/placement"
	"keelson.dev/keelson/internal/proof"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/upgrade"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/render"
)

// Surveyor asks one cluster.
type Surveyor struct {
	config *rest.Config
	client kubernetes.Interface
	// resolver is nil unless Resolving gave one.
	resolver Resolver
}

// New returns a surveyor that uses an administrator's credentials.
func New(config *rest.Config) (*Surveyor, error) {
	client, err := kubernetes.NewForConfig(config)
	return &Surveyor{config: config, client: client}, err
}

// Through returns a surveyor that uses a connection which is already made.
func Through(server kube.Server) *Surveyor {
	return &Surveyor{config: server.Config, client: server.Interface}
}

// Status looks at the cluster afresh. A cluster that cannot be asked is not healthy.
func (s *Surveyor) Status(ctx context.Context) status.Status {
	cluster, err := s.Gather(ctx)
	if err != nil {
		return status.Unreachable(err)
	}
	return status.Of(cluster)
}

// Gather reads the API's objects and every node's report.
func (s *Surveyor) Gather(ctx context.Context) (status.Cluster, error) {
	var missing []string
	var refusal *status.Problem
	var checks sync.WaitGroup
	checks.Go(func() { missing = s.missing(ctx) })
	checks.Go(func() { refusal = s.admission(ctx) })
	c, err := s.Objects(ctx)
	checks.Wait()
	if err != nil {
		return c, err
	}
	c.Missing, c.Admission, c.Answers = missing, refusal, s.Reports(ctx, c, c.Names())
	return c, nil
}

// Objects reads what the API itself holds, and asks no node.
func (s *Surveyor) Objects(ctx context.Context) (status.Cluster, error) {
	var c status.Cluster
	core, apps, all := s.client.CoreV1(), s.client.AppsV1(), metav1.ListOptions{}
	var reads errgroup.Group
	reads.Go(func() error { list, err := core.Nodes().List(ctx, all); c.Nodes = list.Items; return err })
	reads.Go(func() error {
		list, err := core.Pods(component.Namespace).List(ctx, all)
		c.Pods = list.Items
		return err
	})
	reads.Go(func() error {
		list, err := apps.DaemonSets(component.Namespace).List(ctx, all)
		c.DaemonSets = list.Items
		return err
	})
	reads.Go(func() error {
		list, err := apps.Deployments(component.Namespace).List(ctx, all)
		c.Deployments = list.Items
		return err
	})
	reads.Go(func() error {
		list, err := apps.ControllerRevisions(component.Namespace).List(ctx, all)
		c.History = list.Items
		return err
	})
	reads.Go(func() error { return s.readMembership(ctx, &c) })
	// A status can be judged without these, so their errors do not count.
	for _, read := range []func(context.Context, *status.Cluster){s.readUnfinished, s.readKubeletSettings, s.readConfiguration} {
		reads.Go(func() error { read(ctx, &c); return nil })
	}
	err := reads.Wait()
	return c, err
}

func (s *Surveyor) configMap(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	return s.client.CoreV1().ConfigMaps(component.Namespace).Get(ctx, name, metav1.GetOptions{})
}

// readUnfinished finds an upgrade or an eject that is under way.
func (s *Surveyor) readUnfinished(ctx context.Context, c *status.Cluster) {
	if stored, err := s.configMap(ctx, upgrade.ConfigMapName); err == nil {
		record, _ := upgrade.Decode(stored.Data) // upgrade and apply explain one that cannot be read
		c.Upgrade = record.State
	}
	_, err := s.configMap(ctx, status.EjectConfigMap)
	c.Ejecting = err == nil
}

func (s *Surveyor) readKubeletSettings(ctx context.Context, c *status.Cluster) {
	if settings, err := s.configMap(ctx, render.KubeletConfigMapName); err == nil {
		c.KubeletSettings = settings.Data[render.KubeletConfigMapKey]
	}
}

// readConfiguration falls back on what the controller has published, if the stored configuration is lost.
func (s *Surveyor) readConfiguration(ctx context.Context, c *status.Cluster) {
	if stored, err := s.configMap(ctx, render.ConfigMapName); err == nil {
		if cfg, err := config.Parse(render.ConfigMapName, []byte(stored.Data[render.ConfigMapKey])); err == nil {
			c.DNS = s.readDNS(ctx, cfg)
			c.Snapshots = s.readSnapshots(ctx, cfg)
			c.MastersTainted, c.Shape, c.EtcdNodes = !cfg.ControlPlane.Schedulable, placement.Current(stored, cfg), placement.EtcdNodes(cfg)
			c.ShapeKnown, c.ShapeRequested = true, stored.Annotations[placement.Annotation] != ""
			return
		}
	}
	if published, err := s.configMap(ctx, admission.InfoName); err == nil {
		info, err := admission.DecodeInfo(published)
		c.ShapeKnown = err == nil
		c.MastersTainted, c.Shape, c.EtcdNodes = info.TaintedMasters, info.Shape, info.EtcdNodes
	}
}

func (s *Surveyor) missing(ctx context.Context) []string {
	var missing []string
	var mutex sync.Mutex
	var reads sync.WaitGroup
	check := func(client rest.Interface, kind, resource, name string) {
		reads.Go(func() {
			if apierrors.IsNotFound(client.Get().Namespace(component.Namespace).Resource(resource).Name(name).Do(ctx).Error()) {
				mutex.Lock()
				defer mutex.Unlock()
				missing = append(missing, fmt.Sprintf("%s %s", kind, name))
			}
		})
	}
	for _, name := range []string{"keelson:checkpointer", "keelson:nodes"} {
		check(s.client.RbacV1().RESTClient(), "the RBAC Role", "roles", name)
		check(s.client.RbacV1().RESTClient(), "the RBAC RoleBinding", "rolebindings", name)
	}
	check(s.client.CoreV1().RESTClient(), "the Secret", "secrets", proof.SecretName)
	reads.Wait()
	slices.Sort(missing)
	return missing
}
