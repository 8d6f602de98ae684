package reset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/internal/convert"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/kubelet"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodeimage"
	"keelson.dev/keelson/internal/outboundnode"
	"keelson.dev/keelson/internal/version"
	"keelson.dev/keelson/internal/wake"
)

// nfTables are those of kube-proxy and flannel.
var nfTables = []string{"kube-proxy", "flannel-ipv4", "flannel-ipv6"}

// Run returns this machine to the state in which the packages left it. It is safe to repeat.
func Run(ctx context.Context, options Options) (Report, error) {
	r := newRun(options)
	err := r.reset(ctx)
	return r.Report, err
}

func (r *run) reset(ctx context.Context) error {
	systemd, err := host.ConnectSystemd(ctx)
	if err != nil {
		return err
	}
	defer systemd.Close()
	if ejecting, err := systemd.Unit(ctx, convert.Unit); err == nil && ejecting.Installed() {
		// It would start the kubelet again.
		if err := r.do("stop "+convert.Unit, func() error { return systemd.Stop(ctx, convert.Unit) }); err != nil {
			return err
		}
	}
	unit, err := systemd.Unit(ctx, host.KubeletUnit)
	if err != nil {
		return err
	}
	if unit.Installed() {
		if err := r.do("stop the kubelet", func() error { return systemd.Stop(ctx, host.KubeletUnit) }); err != nil {
			return err
		}
	}
	// No file goes while a container could still be using it.
	if err := r.clearRuntime(ctx, systemd); err != nil {
		return fmt.Errorf("%w\n  no file has been removed; see journalctl -u containerd -n 30, then run bootstrap reset again", err)
	}
	if err := r.unmountVolumes(""); err != nil {
		return err
	}
	runtime, _ := systemd.Unit(ctx, host.ContainerdUnit) // clearRuntime has asked with success
	err = errors.Join(r.clearNetwork(), r.removeFiles(""), r.do("reload systemd", func() error { return systemd.Reload(ctx) }))
	if slices.Contains(runtime.DropIns, outboundnode.DropInPath) {
		err = errors.Join(err, r.do("restart containerd without the cluster's proxy and CA", func() error { return systemd.Restart(ctx, host.ContainerdUnit) }))
	}
	return err
}

func dialRuntime() (*cri.Client, error) {
	settings, _ := kubelet.SettingsFile("").Read()
	return cri.Dial(cmp.Or(settings.Host.RuntimeEndpoint, layout.RuntimeEndpoint))
}

func (r *run) clearRuntime(ctx context.Context, systemd *host.Systemd) error {
	unit, err := systemd.Unit(ctx, host.ContainerdUnit)
	if err != nil {
		return err
	}
	if unit.Installed() && !unit.Running() {
		// Containers outlive containerd, and only it can end them.
		err := r.do("start containerd, to end its containers", func() error { return systemd.Start(ctx, host.ContainerdUnit) })
		if err != nil || r.DryRun {
			return err
		}
	}
	client, err := dialRuntime()
	if err != nil {
		return err
	}
	defer client.Close()
	pods, err := client.Pods(ctx)
	for tries := 0; err != nil && !errors.Is(err, cri.ErrNoCRI) && unit.Installed() && tries < 50 && wake.Pause(ctx, 200*time.Millisecond); tries++ {
		pods, err = client.Pods(ctx)
	}
	if errors.Is(err, cri.ErrNoCRI) || errors.Is(err, cri.ErrDown) && !unit.Installed() {
		return nil // such a machine has no pods
	} else if err != nil {
		return err
	}
	err = r.do("remove "+count(len(pods), "pod"), func() error {
		left, err := removePods(ctx, "", client)
		if err == nil {
			r.leavePods(left)
		}
		return err
	})
	if err != nil {
		return err
	}
	return r.removeImages(ctx, client)
}

// removeImages removes the node image of every build. Upstream's images stay, since they may have been loaded by hand.
func (r *run) removeImages(ctx context.Context, client *cri.Client) error {
	if !r.DryRun {
		if err := nodeimage.DiscardUnsynced(ctx, client); err != nil {
			r.leave(fmt.Sprintf("images whose download was interrupted may be damaged: %v", err))
		}
	}
	images, err := client.Images(ctx)
	if err != nil {
		return err
	}
	for _, image := range images {
		if i := slices.IndexFunc(image.Tags, version.IsImage); i >= 0 {
			if err := r.do("remove the image "+image.Tags[i], func() error { return client.RemoveImage(ctx, image.ID) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) clearNetwork() error {
	network, err := host.ReadNetwork()
	errs := []error{err, r.clearCalico(network)}
	for _, name := range network.Interfaces {
		if name == "cni0" || strings.HasPrefix(name, "flannel") {
			errs = append(errs, r.deleteInterface(name))
		}
	}
	for _, name := range nfTables {
		errs = append(errs, r.do("delete any nftables table "+name, func() error { return host.DeleteNFTable(name) }))
	}
	return errors.Join(errs...)
}

func (r *run) deleteInterface(name string) error {
	return r.do("delete the interface "+name, func() error { return host.DeleteInterface(name) })
}
