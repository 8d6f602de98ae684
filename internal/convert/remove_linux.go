package convert

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/collect"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/kubeadm"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/preflight"
	"keelson.dev/keelson/internal/version"
)

// own lists what goes from Keelson's directory. Anything else there, such as a snapshot or data that was moved aside, is the operator's.
var own = []string{
	layout.State, layout.Records, layout.BatonDir(""), collect.Dir,
	layout.Lib + "/trial-images", layout.Unsynced, layout.Lib + "/delivery", layout.Downloads,
	layout.SandboxImage, layout.SandboxImage + ".spare",
}

// strangers returns what stays in Keelson's directory.
func strangers(root layout.Root) (kept []string) {
	entries, _ := os.ReadDir(root.Path(layout.Lib))
	for _, entry := range entries {
		name := path.Join(layout.Lib, entry.Name())
		if inside, err := os.ReadDir(root.Path(name)); name != dir && !slices.Contains(own, name) && (err != nil || len(inside) > 0) {
			kept = append(kept, name)
		}
	}
	return kept
}

// remove deletes what is left of Keelson: first the manifests, and only when their pods have gone the files that those mount.
func (w *worker) remove(ctx context.Context) error {
	if err := w.leaveProxy(ctx); err != nil {
		return err
	}
	// bootstrap must know that the order has arrived before the pod through which it is given goes.
	if err := w.report(ctx, string(Removing)); err != nil {
		return err
	}
	keys, err := shelf.List()
	for _, key := range keys {
		err = errors.Join(err, shelf.Remove(key))
	}
	if err != nil {
		return err
	}
	if err := w.await(ctx, "the kubelet to stop Keelson's pods", stopLimit, func() error { return w.removePods(ctx) }); err != nil {
		return err
	}
	if err := w.removeImages(ctx); err != nil {
		return err
	}
	if err := removeFiles(root); err != nil {
		return err
	}
	return w.report(ctx, "")
}

// leaveProxy repeats the kubelet's conversion if something, such as bootstrap start, has since sent the node back to the proxy.
func (w *worker) leaveProxy(ctx context.Context) error {
	node, err := nodestate.NodeFile(root).Read()
	// With no such file, an earlier attempt has come past this.
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if !namesProxy(root, layout.KubeletKubeconfig) && !(node.IsServer() && namesProxy(root, layout.AdminKubeconfig)) {
		return nil
	}
	if err := writeKubeconfigs(root, node, w.Order, time.Now()); err != nil {
		return err
	}
	return w.moveKubelet(ctx, node)
}

func namesProxy(root layout.Root, kubeconfig string) bool {
	text, _ := os.ReadFile(root.Path(kubeconfig)) // one that cannot be read sends nobody there
	return slices.Contains(strings.Fields(string(text)), layout.LocalAPI)
}

func (w *worker) removePods(ctx context.Context) error {
	pods, err := w.runtime.Pods(ctx)
	for _, pod := range pods {
		name := component.Name(pod.Labels[component.Label])
		switch {
		case pod.Namespace != component.Namespace || pod.Labels[checkpoint.ComponentLabel] == "" && !name.OnBootPath() && name != component.Controller:
		case pod.Ready:
			err = errors.Join(err, fmt.Errorf("%s still runs", pod.Name))
		default:
			// The kubelet would keep the sandbox, and the sandbox its image, until its next sweep.
			_ = w.runtime.RemovePod(ctx, pod.ID)
		}
	}
	return err
}

func (w *worker) removeImages(ctx context.Context) error {
	images, err := w.runtime.Images(ctx)
	for _, image := range images {
		if slices.ContainsFunc(image.Tags, version.IsImage) {
			err = errors.Join(err, w.runtime.RemoveImage(ctx, image.ID))
		}
	}
	return err
}

func removeFiles(root layout.Root) error {
	// flannel's earlier pod has written its file again if the node booted in between.
	errs := []error{moveBridge(root), rename(root, preflight.ModulesFile, kubeadm.ModulesFile), rename(root, preflight.SysctlFile, kubeadm.SysctlFile)}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for _, name := range slices.Concat(own, []string{
		layout.InactiveManifests, layout.CheckpointSecrets, layout.CheckpointConfigMaps, layout.Credentials(""), layout.Run,
		layout.NodeKey, credentials.EncryptionSpare,
	}) {
		errs = append(errs, removeTree(root.Path(name)))
	}
	// Only what is empty goes.
	entries, _ := filepath.Glob(root.Path(layout.Lib, "*"))
	for _, name := range append(entries, root.Path(layout.PKI, "etcd")) {
		if info, err := os.Lstat(name); err == nil && info.IsDir() {
			_ = os.Remove(name)
		}
	}
	return errors.Join(errs...)
}

// removeTree never deletes through a mount.
func removeTree(name string) error {
	mounts, err := host.MountsBelow(name)
	if err == nil && len(mounts) > 0 {
		return fmt.Errorf("%s is a mount point; unmount it, and this goes on", mounts[0])
	} else if err != nil {
		return err
	}
	return durable.Remove(name)
}

// rename keeps a file of kernel settings under another name, and without its comments.
func rename(root layout.Root, from, to string) error {
	text, err := os.ReadFile(root.Path(from))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	kept := "# What a Kubernetes node needs of the kernel.\n"
	for line := range strings.Lines(string(text)) {
		if !strings.HasPrefix(line, "#") {
			kept += line
		}
	}
	if err := durable.WriteFile(root.Path(to), []byte(kept), 0o644); err != nil {
		return err
	}
	return durable.Remove(root.Path(from))
}

// report sets the Node's annotation, or with no text removes it.
func (w *worker) report(ctx context.Context, text string) error {
	config, err := kube.Config(layout.KubeletKubeconfig)
	if err != nil {
		return err
	}
	client, err := corev1client.NewForConfig(config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if err = Saying(text).Apply(ctx, client.Nodes(), w.Node); apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
