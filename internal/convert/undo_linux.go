package convert

import (
	"context"
	"errors"
	"os"
	"time"

	"keelson.dev/keelson/internal/board"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/kubeadm"
	"keelson.dev/keelson/internal/kubelet"
	"keelson.dev/keelson/internal/nodestate"
)

// undo gives the node back to Keelson. A checkpoint may serve a boot again before its static pod goes.
func (w *worker) undo(ctx context.Context) error {
	for _, name := range component.ControlPlane() {
		b := board.Of(root, name)
		if err := b.ReturnAtBoot(); err != nil {
			return err
		}
		if err := durable.Remove(kubeadm.ManifestPath(name)); err != nil {
			return err
		}
	}
	// A kubelet that has not reached the API goes on running a pod whose manifest is gone.
	if err := w.systemd.Stop(ctx, host.KubeletUnit); err != nil {
		return err
	}
	var errs []error
	for _, name := range component.ControlPlane() {
		pods, err := w.sandboxes(ctx, name)
		for _, pod := range pods {
			err = errors.Join(err, w.runtime.RemovePod(ctx, pod.ID))
		}
		errs = append(errs, err, board.Of(root, name).Return())
	}
	if err := errors.Join(append(errs, w.restoreKubelet(ctx))...); err != nil {
		return errors.Join(err, w.systemd.Start(ctx, host.KubeletUnit))
	}
	written := []string{kubeadm.SuperAdminKubeconfig, kubeadm.ControllerManagerKubeconfig, kubeadm.SchedulerKubeconfig, kubeadm.FlagsFile, kubeadm.InstanceFile}
	if info, err := os.Stat(kubeadm.PodFiles); err == nil && info.IsDir() {
		written = append(written, kubeadm.PodFiles)
	}
	for _, file := range written {
		if err := durable.Remove(file); err != nil {
			return err
		}
	}
	return board.Of(root, component.Checkpointer).Return()
}

func (w *worker) restoreKubelet(ctx context.Context) error {
	node, nodeErr := nodestate.NodeFile(root).Read()
	settings, settingsErr := kubelet.SettingsFile(root).Read()
	if err := errors.Join(nodeErr, settingsErr); err != nil {
		return err
	}
	if _, err := credentials.Ensure(root, node, time.Now()); err != nil {
		return err
	}
	dropIn, err := kubelet.DropIn(settings)
	if err == nil {
		err = durable.WriteFile(kubelet.DropInPath, dropIn, 0o644)
	}
	if err == nil {
		err = durable.Remove(kubeadm.DropInPath)
	}
	if err == nil {
		_, err = kubelet.Install(ctx, settings)
	}
	return err
}
