package controller

import (
	"context"
	"log/slog"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/wake"
)

const (
	leaseName = string(component.Controller)
	// A leader stops leadFor after it last began a renewal that worked. The others wait leaseFor after they saw it.
	leaseFor     = 9 * time.Second
	leadFor      = 7 * time.Second
	renewEvery   = 2 * time.Second
	askEvery     = 500 * time.Millisecond
	leaseTimeout = 3 * time.Second
)

// election chooses the leader by a Lease, and compares no two machines' clocks. It differs from client-go's in that
// it releases the Lease only when the work has stopped, and looks for a free one more often than it renews.
type election struct {
	leases coordinationclient.LeaseInterface
	// name is the node's, so that a copy which starts again, or boots, leads on at once.
	name string
	// answered is called whenever the API has shown the Lease.
	answered func()

	// seen is the last renewal by another node, and seenAt when it was first seen.
	seen   *metav1.MicroTime
	seenAt time.Time
}

// run calls work each time that this node leads, with a context that ends when it may not. It returns when ctx ends.
func (e *election) run(ctx context.Context, work func(context.Context)) {
	trouble := complaint{what: "cannot contend for the Lease"}
	for {
		began := time.Now()
		holds, err := e.claim(ctx)
		if trouble.about(ctx, err); holds {
			slog.Info("leading")
			e.hold(ctx, began, work)
			slog.Info("no longer leading")
		}
		if !wake.Pause(ctx, askEvery) {
			e.release(ctx)
			return
		}
	}
}

// hold renews the Lease while work runs, and returns when work has.
func (e *election) hold(ctx context.Context, since time.Time, work func(context.Context)) {
	ctx, cancel := context.WithCancel(ctx)
	var worker sync.WaitGroup
	defer worker.Wait()
	defer cancel()
	deadline := time.AfterFunc(time.Until(since.Add(leadFor)), cancel)
	defer deadline.Stop()
	worker.Go(func() { defer cancel(); work(ctx) })
	for pause := renewEvery; wake.Pause(ctx, pause); {
		began := time.Now()
		switch holds, err := e.claim(ctx); {
		case holds:
			deadline.Reset(time.Until(began.Add(leadFor)))
			pause = renewEvery
		case err == nil:
			return
		default:
			pause = askEvery
		}
	}
}

// claim takes or renews the Lease, unless another node holds it. Of two that try at once, the API lets one succeed.
func (e *election) claim(ctx context.Context) (holds bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	lease, err := e.leases.Get(ctx, leaseName, metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	if missing {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: leaseName}}
	} else if err != nil {
		return false, err
	}
	e.answered()
	holder, now := holderOf(lease), metav1.NowMicro()
	if holder != "" && holder != e.name {
		if !lease.Spec.RenewTime.Equal(e.seen) {
			e.seen, e.seenAt = lease.Spec.RenewTime, now.Time
		}
		if time.Since(e.seenAt) < leaseFor {
			return false, nil
		}
	}
	if holder != e.name {
		lease.Spec.AcquireTime = &now
	}
	lease.Spec.HolderIdentity, lease.Spec.RenewTime, lease.Spec.LeaseDurationSeconds = &e.name, &now, new(int32(leaseFor/time.Second))
	if missing {
		_, err = e.leases.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		_, err = e.leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	return err == nil, err
}

// release spares the next leader its wait. If it fails, the Lease runs out.
func (e *election) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if lease, err := e.leases.Get(ctx, leaseName, metav1.GetOptions{}); err == nil && holderOf(lease) == e.name {
		lease.Spec.HolderIdentity = nil
		_, _ = e.leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
}

func holderOf(lease *coordinationv1.Lease) string {
	if lease.Spec.HolderIdentity == nil {
		return ""
	}
	return *lease.Spec.HolderIdentity
}
