// Package podwatch follows one node's pods, and the Secrets and ConfigMaps that their checkpoints need.
// It asks for no more than the node's kubelet may see.
package podwatch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/wake"
)

// ErrUnknown means that the API has yet to say what an object holds.
var ErrUnknown = errors.New("not yet read from the API")

// Watcher holds what the API last said. It keeps that while the API is away.
type Watcher struct {
	client  cache.Getter
	node    string
	wanted  func(*corev1.Pod) bool
	changed func()
	pods    *Mirror[*corev1.Pod]
	relist  wake.Signal

	mutex   sync.Mutex
	sources map[source]followed
}

type source struct {
	namespace string
	checkpoint.Reference
}

type followed struct {
	mirror *Mirror[runtime.Object]
	stop   context.CancelFunc
}

// New returns a watcher over the core API group's client. It follows the sources of the pods that
// wanted picks, and calls changed after each change.
func New(client cache.Getter, node string, wanted func(*corev1.Pod) bool, changed func()) *Watcher {
	w := &Watcher{client: client, node: node, wanted: wanted, changed: changed, relist: wake.New(), sources: map[source]followed{}}
	w.pods = NewMirror[*corev1.Pod](func() { w.relist.Set(); changed() })
	return w
}

// Run watches until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	var watches sync.WaitGroup
	defer watches.Wait()
	watches.Go(func() {
		w.pods.Run(ctx, w.client, &corev1.Pod{}, "pods", "", fields.OneTermEqualSelector("spec.nodeName", w.node))
	})
	for w.relist.Wait(ctx, time.Hour) {
		w.followSources(ctx, &watches)
	}
}

func (w *Watcher) followSources(ctx context.Context, watches *sync.WaitGroup) {
	needed := map[source]bool{}
	pods, _ := w.Pods()
	for _, pod := range pods {
		if w.wanted(pod) {
			for _, reference := range checkpoint.References(pod) {
				needed[source{pod.Namespace, reference}] = true
			}
		}
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for key, watch := range w.sources {
		if !needed[key] {
			watch.stop()
			delete(w.sources, key)
		}
		delete(needed, key)
	}
	for key := range needed {
		var example runtime.Object = &corev1.Secret{}
		resource := "secrets"
		if key.Kind == checkpoint.ConfigMap {
			example, resource = &corev1.ConfigMap{}, "configmaps"
		}
		ctx, stop := context.WithCancel(ctx)
		mirror := NewMirror[runtime.Object](w.changed)
		w.sources[key] = followed{mirror, stop}
		watches.Go(func() {
			mirror.Run(ctx, w.client, example, resource, key.namespace, fields.OneTermEqualSelector("metadata.name", key.Name))
		})
	}
}

// Pods returns the node's pods, without the mirrors of static pods. The caller must not change them.
// known is false until the API has answered once.
func (w *Watcher) Pods() (pods []*corev1.Pod, known bool) {
	all, known, _ := w.pods.Items()
	for _, pod := range all {
		if _, isMirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; !isMirror {
			pods = append(pods, pod)
		}
	}
	return pods, known
}

// Silence returns how long the API has been away, and zero while changes to the pods arrive as they happen.
func (w *Watcher) Silence() time.Duration { return w.pods.Silence() }

// Sources returns those of a pod's Secrets and ConfigMaps that exist. The error wraps ErrUnknown
// if that cannot be told yet.
func (w *Watcher) Sources(pod *corev1.Pod) (checkpoint.Sources, error) {
	sources := checkpoint.Sources{Secrets: map[string]*corev1.Secret{}, ConfigMaps: map[string]*corev1.ConfigMap{}}
	for _, reference := range checkpoint.References(pod) {
		w.mutex.Lock()
		watch, isFollowed := w.sources[source{pod.Namespace, reference}]
		w.mutex.Unlock()
		unknown := fmt.Errorf("%s %s is %w", reference.Kind, reference.Name, ErrUnknown)
		if !isFollowed {
			return sources, unknown
		}
		objects, synced, err := watch.mirror.Items()
		if !synced {
			return sources, errors.Join(unknown, err)
		}
		for _, object := range objects {
			switch typed := object.(type) {
			case *corev1.Secret:
				sources.Secrets[typed.Name] = typed
			case *corev1.ConfigMap:
				sources.ConfigMaps[typed.Name] = typed
			}
		}
	}
	return sources, nil
}
