package controller

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

// contender is one node's election, whose way to the API can be cut.
type contender struct {
	cut, leads atomic.Bool
	stop       func()
}

func contenders(t *testing.T) func(name string) *contender {
	api := fake.NewSimpleClientset().Tracker()
	var leaders atomic.Int32
	return func(name string) *contender {
		c, client := &contender{}, &fake.Clientset{}
		client.AddReactor("*", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
			return c.cut.Load(), nil, errors.New("no route to host")
		})
		client.AddReactor("*", "*", clienttesting.ObjectReaction(api))
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() {
			e := election{leases: client.CoordinationV1().Leases("kube-system"), name: name, answered: func() {}}
			e.run(ctx, func(ctx context.Context) {
				if leaders.Add(1) > 1 {
					t.Errorf("%s leads beside another", name)
				}
				c.leads.Store(true)
				<-ctx.Done()
				time.Sleep(time.Second) // a step that is under way
				c.leads.Store(false)
				leaders.Add(-1)
			})
		})
		c.stop = func() { cancel(); running.Wait() }
		t.Cleanup(c.stop)
		synctest.Wait()
		return c
	}
}

func TestTheLeadPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := contenders(t)
		leadsAfter := func(c *contender, wait time.Duration, event string) {
			t.Helper()
			time.Sleep(wait)
			if synctest.Wait(); !c.leads.Load() {
				t.Fatalf("the wrong node leads, or none, %s after %s", wait, event)
			}
		}
		n1, n2 := start("n1"), start("n2")
		leadsAfter(n1, time.Minute, "the start")

		n1.cut.Store(true)
		leadsAfter(n1, leadFor-renewEvery-askEvery, "the API began a hand-over")
		n1.cut.Store(false)
		leadsAfter(n1, time.Minute, "the API came back")

		n1.cut.Store(true)
		leadsAfter(n2, leaseFor+2*askEvery, "the leader was cut off")
		n1.cut.Store(false)
		leadsAfter(n2, time.Minute, "the old leader came back")

		n2.stop()
		leadsAfter(n1, askEvery, "the leader stopped")

		n1.cut.Store(true)
		n1.stop()
		leadsAfter(start("n1"), 0, "the leader's host booted")
	})
}
