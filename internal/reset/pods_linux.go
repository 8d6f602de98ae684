package reset

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/wake"
)

// podRuntime is the part of cri.Client that ends pods.
type podRuntime interface {
	Pods(ctx context.Context) ([]cri.Pod, error)
	RemovePod(ctx context.Context, id string) error
}

// killPods removes every sandbox, and returns those that remain. It fails only if a container may still run.
func killPods(ctx context.Context, runtime podRuntime) ([]cri.Pod, error) {
	var errs []error
	// A kubelet that has just stopped may have left a request under way, so a second round can find more.
	for round := 0; ; round++ {
		pods, err := runtime.Pods(ctx)
		if err != nil || len(pods) == 0 {
			return nil, err
		}
		if round == 2 {
			if i := slices.IndexFunc(pods, hasRunningContainer); i >= 0 {
				return pods, errors.Join(fmt.Errorf("cannot stop the pod %s/%s", pods[i].Namespace, pods[i].Name), errors.Join(errs...))
			}
			return pods, nil
		}
		errs = make([]error, len(pods))
		var group errgroup.Group
		group.SetLimit(16)
		for i, pod := range pods {
			group.Go(func() error {
				errs[i] = runtime.RemovePod(ctx, pod.ID)
				return nil
			})
		}
		_ = group.Wait()
	}
}

func hasRunningContainer(pod cri.Pod) bool {
	return slices.ContainsFunc(pod.Containers, func(c cri.Container) bool { return c.Running })
}

// teardownConfig sorts before any real network's file.
var teardownConfig = path.Join(path.Dir(layout.CNIConfig), "00-keelson-reset.conflist")

// removePods is killPods for a machine whose pod network is about to go anyway.
//
// containerd keeps a sandbox for as long as its network cannot be torn down, which is for ever once the
// configuration is gone or the plug-in needs the API. So it is given a network whose teardown cannot fail.
func removePods(ctx context.Context, root layout.Root, runtime podRuntime) (left []cri.Pod, err error) {
	defer func() { err = errors.Join(err, durable.Remove(root.Path(teardownConfig))) }()
	if left, err = killPods(ctx, runtime); len(left) == 0 {
		return nil, err
	}
	config := `{"cniVersion": "0.3.1", "name": "keelson-reset", "plugins": [{"type": "loopback"}]}`
	if err := durable.WriteFile(root.Path(teardownConfig), []byte(config), 0o644); err != nil {
		return left, err
	}
	for range 5 { // containerd takes a moment to notice the file
		if left, err = killPods(ctx, runtime); len(left) == 0 || !wake.Pause(ctx, 300*time.Millisecond) {
			break
		}
	}
	return left, err
}

func (r *run) leavePods(pods []cri.Pod) {
	for _, pod := range pods {
		r.leave(fmt.Sprintf("the sandbox of %s/%s has stopped, but containerd will not remove it; see why: crictl rmp %.12s", pod.Namespace, pod.Name, pod.ID))
	}
}
