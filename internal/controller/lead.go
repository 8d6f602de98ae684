package controller

import (
	"context"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/podwatch"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/turn"
	"keelson.dev/keelson/internal/wake"
	"keelson.dev/keelson/pkg/render"
)

// term is one spell as the leader. Only the leader watches, so the other copies cost the API next to nothing.
type term struct {
	sync.WaitGroup
	// synced holds a check for each watch.
	synced []func() bool
}

// lead does the leader's work until ctx ends.
func (p *process) lead(ctx context.Context, client kubernetes.Interface) {
	var t term
	defer t.Wait()
	t.Go(func() { p.keepSnapshots(ctx, client, true) })
	toPublish, toAdmit, toMembers, toAnnotate := wake.New(), wake.New(), wake.New(), wake.New()
	core, all := client.CoreV1().RESTClient(), fields.Everything()
	configMap := func(name string, changed ...wake.Signal) cache.Indexer {
		return follow(ctx, &t, core, &corev1.ConfigMap{}, "configmaps", component.Namespace, fields.OneTermEqualSelector("metadata.name", name), changed...)
	}
	publisher := &publisher{
		configMaps: client.CoreV1().ConfigMaps(component.Namespace), programs: p.programs,
		stored: configMap(render.ConfigMapName, toPublish), published: configMap(admission.InfoName, toPublish), turns: configMap(turn.ConfigMapName, toPublish),
		daemonSets: follow(ctx, &t, client.AppsV1().RESTClient(), &appsv1.DaemonSet{}, "daemonsets", component.Namespace, all, toPublish),
		changed:    func() { toAdmit.Set(); toMembers.Set(); toAnnotate.Set() },
	}
	// This goes on when the records' namespace, and the right to watch it, has been deleted.
	if !t.awaitWatches(ctx) {
		return
	}
	t.Go(func() { repeat(ctx, "cannot publish", toPublish, publisher.pass) })
	admitter := &admitter{
		root: p.root, client: client, info: publisher.current,
		requests: follow(ctx, &t, client.CertificatesV1().RESTClient(), &certificatesv1.CertificateSigningRequest{}, "certificatesigningrequests", "",
			fields.OneTermEqualSelector("spec.signerName", admission.Signer), toAdmit),
	}
	annotator := &annotator{
		client: client, info: publisher.current, rosters: configMap(roster.ConfigMapName, toMembers, toAnnotate),
		nodes:   follow(ctx, &t, core, &corev1.Node{}, "nodes", "", all, toMembers, toAnnotate),
		records: follow(ctx, &t, core, &corev1.ConfigMap{}, "configmaps", admission.RecordNamespace, all, toMembers, toAnnotate),
	}
	members := Members{
		Root: p.root, Client: client, Info: publisher.current, Changed: toMembers,
		Nodes:   corev1listers.NewNodeLister(annotator.nodes),
		Records: corev1listers.NewConfigMapLister(annotator.records).ConfigMaps(admission.RecordNamespace),
	}
	// An empty cache would pass for a cluster with no nodes.
	if !t.awaitWatches(ctx) {
		return
	}
	t.Go(func() { repeat(ctx, "cannot answer a node", toAdmit, admitter.pass) })
	t.Go(func() { (&spreader{pods: client.CoreV1().Pods(component.Namespace), nodes: annotator.nodes}).run(ctx) })
	t.Go(func() {
		repeat(ctx, "cannot annotate a node", toAnnotate, func(ctx context.Context) error {
			defer wake.Pause(ctx, restAfter(len(annotator.nodes.ListKeys())))
			return annotator.pass(ctx)
		})
	})
	t.Go(func() { p.keepDNS(ctx, members, annotator.rosters, publisher.published) })
	members.Run(ctx)
}

// follow keeps a copy of some objects. A shared informer would back off for up to a minute after a hand-over.
func follow[T runtime.Object](ctx context.Context, t *term, client cache.Getter, example T, resource, namespace string, selector fields.Selector, changed ...wake.Signal) cache.Indexer {
	objects := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	mirror := podwatch.NewMirror[T](func() {
		for _, signal := range changed {
			signal.Set()
		}
	})
	mirror.Store = objects
	if nodes, isNodes := any(mirror).(*podwatch.Mirror[*corev1.Node]); isNodes {
		nodes.Reduce = reduceNode
	}
	t.Go(func() { mirror.Run(ctx, client, example, resource, namespace, selector) })
	trouble := complaint{what: "cannot list " + resource}
	t.synced = append(t.synced, func() bool {
		_, synced, err := mirror.Items()
		trouble.about(ctx, err)
		return synced
	})
	return objects
}

// reduceNode leaves out the bulk of a Node, and all that a heartbeat changes. Whoever updates a Node reads it afresh.
func reduceNode(node *corev1.Node) {
	node.ResourceVersion, node.ManagedFields = "", nil
	node.Status = corev1.NodeStatus{Addresses: node.Status.Addresses, Conditions: node.Status.Conditions}
	for i := range node.Status.Conditions {
		node.Status.Conditions[i].LastHeartbeatTime = metav1.Time{}
	}
}

// restAfter follows a pass over all nodes, so that many changes share the next one and its cost stays in proportion.
func restAfter(nodes int) time.Duration { return time.Duration(nodes) * 400 * time.Microsecond }

func (t *term) awaitWatches(ctx context.Context) bool {
	for _, synced := range t.synced {
		for !synced() {
			if !wake.Pause(ctx, 50*time.Millisecond) {
				return false
			}
		}
	}
	return true
}

// repeat makes a pass whenever something has changed, and soon again after one that failed.
func repeat(ctx context.Context, what string, changed wake.Signal, pass func(context.Context) error) {
	trouble := complaint{what: what}
	for {
		pause, err := time.Minute, pass(ctx)
		if trouble.about(ctx, err); err != nil {
			pause = time.Second
		}
		if !changed.Wait(ctx, pause) {
			return
		}
	}
}

// cached returns the objects in a store. They are shared, and must not be changed.
func cached[T runtime.Object](store cache.Store) []T {
	var objects []T
	for _, item := range store.List() {
		if object, ok := item.(T); ok {
			objects = append(objects, object)
		}
	}
	return objects
}
