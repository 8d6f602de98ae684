package reset

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/wake"
)

type services interface {
	Stop(ctx context.Context, name string) error
	Start(ctx context.Context, name string) error
}

// Restart kills every container on this node, and waits until the static pods run again or ctx ends.
func Restart(ctx context.Context, options Options) (Report, error) {
	r := newRun(options)
	node, err := nodestate.NodeFile("").Read()
	if errors.Is(err, fs.ErrNotExist) {
		return r.Report, errors.New("this machine is not a Keelson node\n  run this command on the node whose containers are to restart")
	} else if err != nil {
		return r.Report, err
	}
	systemd, err := host.ConnectSystemd(ctx)
	if err != nil {
		return r.Report, err
	}
	defer systemd.Close()
	client, err := dialRuntime()
	if err != nil {
		return r.Report, err
	}
	defer client.Close()
	if err = r.restart(ctx, systemd, client); err == nil {
		err = r.do("wait for the static pods", func() error { return awaitStaticPods(ctx, "", client, node.Name) })
	}
	return r.Report, err
}

// WhileStopped kills some pods, and makes a change before the kubelet can start them again.
func WhileStopped(ctx context.Context, runtime *cri.Client, chosen func(cri.Pod) bool, change func() error) error {
	systemd, err := host.ConnectSystemd(ctx)
	if err != nil {
		return err
	}
	defer systemd.Close()
	return newRun(Options{}).restartAround(ctx, systemd, somePods{runtime, chosen}, change)
}

// somePods is a runtime that shows only the chosen pods.
type somePods struct {
	podRuntime
	chosen func(cri.Pod) bool
}

func (s somePods) Pods(ctx context.Context) ([]cri.Pod, error) {
	pods, err := s.podRuntime.Pods(ctx)
	return slices.DeleteFunc(pods, func(pod cri.Pod) bool { return !s.chosen(pod) }), err
}

func (r *run) restart(ctx context.Context, systemd services, runtime podRuntime) error {
	return r.restartAround(ctx, systemd, runtime, func() error { return nil })
}

func (r *run) restartAround(ctx context.Context, systemd services, runtime podRuntime, change func() error) (err error) {
	pods, err := runtime.Pods(ctx)
	if err != nil {
		return fmt.Errorf("%w\n  nothing was changed; first: systemctl restart containerd", err)
	}
	// Whatever happens from here on, the node must not be left without its kubelet.
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
		defer cancel()
		err = errors.Join(err, r.do("start the kubelet", func() error { return systemd.Start(ctx, host.KubeletUnit) }))
	}()
	if err := r.do("stop the kubelet", func() error { return systemd.Stop(ctx, host.KubeletUnit) }); err != nil {
		return err
	}
	return r.do("kill "+count(len(pods), "pod"), func() error {
		left, err := killPods(ctx, runtime)
		if err != nil {
			return err
		}
		r.leavePods(left)
		return change()
	})
}

func awaitStaticPods(ctx context.Context, root layout.Root, runtime podRuntime, node string) error {
	waiting := "the container runtime"
	for {
		// The checkpointer may change the directory meanwhile.
		wanted, err := readManifests(root.Path(layout.Manifests))
		if err != nil {
			return err
		}
		if pods, err := runtime.Pods(ctx); err == nil {
			if waiting = strings.Join(notRunning(wanted, pods, node), ", "); waiting == "" {
				return nil
			}
		}
		if !wake.Pause(ctx, 200*time.Millisecond) {
			return fmt.Errorf("gave up waiting for %s: %w\n  the kubelet goes on trying; see why: journalctl -u kubelet -n 30", waiting, ctx.Err())
		}
	}
}
