package podwatch

import (
	"context"
	"reflect"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Mirror is a local copy of the objects that a field selector picks.
type Mirror[T runtime.Object] struct {
	cache.Store
	// Reduce, if set, clears what nobody will read. An update that leaves the rest as it was is then no change.
	Reduce  func(T)
	changed func()

	mutex  sync.Mutex
	synced bool
	err    error
	// lost is when the last watch ended, and zero while one is open.
	lost time.Time
}

// NewMirror returns an empty mirror, which calls changed after each change.
func NewMirror[T runtime.Object](changed func()) *Mirror[T] {
	return &Mirror[T]{Store: cache.NewStore(cache.MetaNamespaceKeyFunc), changed: changed, lost: time.Now()}
}

// Run follows the API until ctx ends. example is an empty object of the resource's type.
func (m *Mirror[T]) Run(ctx context.Context, client cache.Getter, example T, resource, namespace string, selector fields.Selector) {
	source := cache.NewListWatchFromClient(client, resource, namespace, selector)
	list := source.ListWithContextFunc
	source.ListWithContextFunc = func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		// An API server's cache may be behind, and "this pod is gone" must never come from the past.
		options.ResourceVersion, options.ResourceVersionMatch = "", ""
		objects, err := list(ctx, options)
		m.mutex.Lock()
		m.err = err
		m.mutex.Unlock()
		return objects, err
	}
	open := source.WatchFuncWithContext
	source.WatchFuncWithContext = func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		events, err := open(ctx, options)
		// client-go answers a broken connection with an empty watch and no error.
		if err != nil || reflect.TypeOf(events) == reflect.TypeOf(watch.NewEmptyWatch()) {
			return events, err
		}
		m.setLost(time.Time{})
		return stopHook{events, sync.OnceFunc(func() { m.setLost(time.Now()) })}, nil
	}
	// The default back-off grows to a minute, and every hand-over breaks these watches.
	backoff := &wait.Backoff{Duration: 200 * time.Millisecond, Factor: 1.5, Jitter: 0.5, Steps: 10, Cap: 2 * time.Second}
	cache.NewReflectorWithOptions(source, example, m, cache.ReflectorOptions{Name: resource, Backoff: backoff}).RunWithContext(ctx)
}

// stopHook tells when a watch has ended, since the reflector stops each one that it has done with.
type stopHook struct {
	watch.Interface
	stopped func()
}

func (h stopHook) Stop() { h.stopped(); h.Interface.Stop() }

func (m *Mirror[T]) setLost(at time.Time) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.lost = at
}

// Silence returns how long no watch has been open, and zero while one is.
func (m *Mirror[T]) Silence() time.Duration {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.lost.IsZero() {
		return 0
	}
	return max(time.Since(m.lost), time.Nanosecond)
}

// Items returns the objects as last seen. Until the API has answered once, synced is false and err may say why.
func (m *Mirror[T]) Items() (items []T, synced bool, err error) {
	m.mutex.Lock()
	synced, err = m.synced, m.err
	m.mutex.Unlock()
	for _, item := range m.List() {
		if typed, ok := item.(T); ok {
			items = append(items, typed)
		}
	}
	return items, synced, err
}

// Add is for the reflector.
func (m *Mirror[T]) Add(object any) error { return m.Update(object) }

// Update is for the reflector.
func (m *Mirror[T]) Update(object any) error {
	if m.reduce(object) {
		if known, _, _ := m.Get(object); reflect.DeepEqual(known, object) {
			return nil
		}
	}
	defer m.changed()
	return m.Store.Update(object)
}

func (m *Mirror[T]) reduce(object any) bool {
	typed, ok := object.(T)
	if ok = ok && m.Reduce != nil; ok {
		m.Reduce(typed)
	}
	return ok
}

// Delete is for the reflector.
func (m *Mirror[T]) Delete(object any) error { defer m.changed(); return m.Store.Delete(object) }

// Replace is for the reflector.
func (m *Mirror[T]) Replace(objects []any, resourceVersion string) error {
	defer m.changed()
	for _, object := range objects {
		m.reduce(object)
	}
	err := m.Store.Replace(objects, resourceVersion)
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.synced, m.err = err == nil, err
	return err
}
