//go:build linux

package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

const (
	callInterval = 200 * time.Millisecond
	// No two open calls share an object. After a pause they would all conflict in etcd, and starve each other.
	callObjects = int(2*lookTimeout/callInterval) + 1
)

// Caller begins a write and then a read five times a second, and sends a request again once if its connection broke.
//
// Unlike a Writer it does not wait for earlier calls. So its pause is the time in which no write went through,
// and not the time for which one unlucky request was kept waiting.
type Caller struct {
	c    *Cluster
	name string
	stop func()

	mutex   sync.Mutex
	calls   Calls
	lastAck time.Time
}

// Calls is what a Caller has seen.
type Calls struct {
	Writes, Retried int
	Failures        []string
	LongestPause    time.Duration
}

// Disturbed reports whether any request failed or had to be sent again.
func (calls Calls) Disturbed() bool { return len(calls.Failures)+calls.Retried > 0 }

func (calls Calls) String() string {
	return fmt.Sprintf("%d writes acknowledged, %d requests sent twice, %d failed; longest time with no write: %s",
		calls.Writes, calls.Retried, len(calls.Failures), rounded(calls.LongestPause))
}

// StartCaller returns a Caller once its first write is acknowledged.
func (c *Cluster) StartCaller() *Caller {
	c.t.Helper()
	ctx, cancel := context.WithCancel(c.t.Context())
	var running sync.WaitGroup
	k := &Caller{c: c, name: unique("caller"), stop: func() { cancel(); running.Wait() }}
	c.Eventually("the API takes a write", c.Writes)
	k.lastAck = time.Now()
	running.Go(func() {
		for n, ticks := 0, time.Tick(callInterval); ; n++ {
			select {
			case <-ticks:
				running.Go(func() { k.call(c.t.Context(), n) })
			case <-ctx.Done():
				return
			}
		}
	})
	c.t.Cleanup(k.stop)
	k.WaitForWrites(1)
	return k
}

func (k *Caller) call(ctx context.Context, n int) {
	client, name := k.c.Core.RESTClient(), fmt.Sprintf("%s-%d", k.name, n%callObjects)
	object := fmt.Appendf(nil, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q},"data":{"call":"%d"}}`, name, n)
	if !k.send(ctx, "write", client.Patch(types.ApplyPatchType).Name(name).Param("fieldManager", k.name).Body(object)) {
		return
	}
	k.mutex.Lock()
	k.calls.Writes++
	k.calls.LongestPause, k.lastAck = max(k.calls.LongestPause, time.Since(k.lastAck)), time.Now()
	k.mutex.Unlock()
	k.send(ctx, "read", client.Get().Name(name))
}

// send takes any answer of a server for final, and so too a time-out.
func (k *Caller) send(ctx context.Context, kind string, request *rest.Request) (succeeded bool) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, 2*lookTimeout)
	defer cancel()
	request = request.Namespace(metav1.NamespaceDefault).Resource("configmaps").MaxRetries(0)
	err := request.Do(ctx).Error()
	_, answered := errors.AsType[*apierrors.StatusError](err)
	broken := err != nil && !answered && ctx.Err() == nil
	if broken {
		err = request.Do(ctx).Error()
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	if broken {
		k.calls.Retried++
	}
	if err != nil {
		k.calls.Failures = append(k.calls.Failures, fmt.Sprintf("%s at %s, after %s, retried %t: %v", kind, began.UTC().Format(time.StampMilli), Since(began), broken, err))
	}
	return err == nil
}

func (k *Caller) seen() Calls {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	calls := k.calls
	calls.Failures = slices.Clone(calls.Failures)
	return calls
}

// WaitForWrites returns when so many more writes have been acknowledged.
func (k *Caller) WaitForWrites(n int) {
	k.c.t.Helper()
	before := k.seen().Writes
	k.c.Within(time.Minute, fmt.Sprintf("the API acknowledges %d more writes", n), func(context.Context) error {
		if calls := k.seen(); calls.Writes < before+n {
			return fmt.Errorf("%v\n%v", calls, calls.Failures[max(0, len(calls.Failures)-3):])
		}
		return nil
	})
}

// Finish stops the caller after one more write, waits for its open calls, and logs the figures.
func (k *Caller) Finish() Calls {
	k.c.t.Helper()
	k.WaitForWrites(1)
	k.stop()
	calls := k.seen()
	k.c.t.Logf("through the proxy of %s: %v", k.c.Host.Name(), calls)
	if len(calls.Failures) > 0 {
		k.c.t.Logf("the first failure: %s", calls.Failures[0])
	}
	return calls
}
