package agent

import (
	"context"
	"log/slog"
	"time"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/daemon"
	"keelson.dev/keelson/internal/wake"
)

const (
	// checkpointWeight is about what a request of half a core gives. An idle checkpoint uses none of it.
	checkpointWeight = 50
	weighRetry       = 30 * time.Second
	weighTimeout     = 20 * time.Second
)

// weighCheckpoints keeps busy workloads from starving a checkpoint that serves. A pod's share of the processor follows
// its request, and a checkpoint can request almost nothing, because the kubelet adds that to its parent's.
func (a *agent) weighCheckpoints(ctx context.Context) {
	weighed := map[string]bool{}
	var trouble daemon.Trouble
	for pause := time.Hour; a.arrived.Wait(ctx, pause); {
		pause = time.Hour
		err := a.weigh(ctx, weighed)
		if err != nil {
			pause = weighRetry
		}
		if trouble.IsNew(ctx, err) {
			slog.Warn("cannot give the checkpoints a share of the processor", "error", err)
		}
		wake.Pause(ctx, time.Second)
	}
}

// weigh skips the sandboxes in weighed, and adds to it.
func (a *agent) weigh(ctx context.Context, weighed map[string]bool) error {
	ctx, cancel := context.WithTimeout(ctx, weighTimeout)
	defer cancel()
	pods, err := a.runtime.Pods(ctx)
	if err != nil {
		return err
	}
	systemd, err := a.systemd(ctx)
	if err != nil {
		return err
	}
	defer systemd.Close()
	for _, pod := range pods {
		if weighed[pod.ID] || !pod.Static() || !pod.Ready || pod.Labels[checkpoint.ComponentLabel] == "" {
			continue
		}
		// There is no such slice where the kubelet manages cgroups without systemd.
		if err := systemd.SetCPUWeight(ctx, "kubepods-burstable-pod"+pod.UID+".slice", checkpointWeight); err != nil {
			return err
		}
		weighed[pod.ID] = true
	}
	return nil
}

// noticeCheckpoints tells weighCheckpoints when the component's running checkpoints have changed.
func (k *keeper) noticeCheckpoints(view baton.View) {
	var running string
	for _, c := range view.Contenders {
		if c.Role == baton.Checkpoint && c.Alive {
			running += c.Key
		}
	}
	if running != k.running {
		k.running = running
		k.arrived.Set()
	}
}
