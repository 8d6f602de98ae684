package reset

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/internal/convert"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/kubeadm"
	"keelson.dev/keelson/internal/kubelet"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/outboundnode"
	"keelson.dev/keelson/internal/preflight"
)

// targets lists what a cluster puts on a machine, in the order of removal. Manifests go first, so that a reboot
// in the middle starts nothing, and then the node's identity, so that start takes what remains for leftovers.
// /etc/kubernetes is not removed whole, because people keep their own files there, asset directories among them.
var targets = []string{
	layout.Manifests, convert.UnitLink, convert.UnitPath,
	layout.State,
	layout.InactiveManifests, layout.CheckpointSecrets, layout.CheckpointConfigMaps,
	layout.Kubernetes + "/bootstrap-secrets",
	layout.Lib, layout.Run,
	outboundnode.DropInPath, outboundnode.Dir,
	kubelet.DropInPath, preflight.ModulesFile, preflight.SysctlFile,
	layout.CNIConfig, "/var/lib/cni/networks/keelson", "/var/lib/cni/results/keelson-*", "/run/flannel",
	"/var/log/pods", "/var/log/containers", path.Dir(layout.AuditLog),
	layout.KubeletDir, layout.EtcdData,
	layout.AdminKubeconfig, layout.KubeletKubeconfig,
	// kubeadm's, so that reset also clears what check calls another cluster's leftovers.
	layout.Kubernetes + "/bootstrap-kubelet.conf", kubeadm.SuperAdminKubeconfig, kubeadm.ControllerManagerKubeconfig, kubeadm.SchedulerKubeconfig,
	// What bootstrap eject leaves.
	kubeadm.DropInPath, kubeadm.ModulesFile, kubeadm.SysctlFile, kubeadm.CNIConfig, kubeadm.CNILeases, kubeadm.PodFiles,
	layout.PKI,
}

func (r *run) removeFiles(root layout.Root) error {
	errs := []error{r.removeLinkedManifests(root)}
	for _, target := range slices.Concat(targets, calicoFiles) {
		// An interrupted write leaves a file with a dot before the name, and it may hold a key.
		found, _ := filepath.Glob(root.Path(target))
		temporary, _ := filepath.Glob(root.Path(path.Dir(target), "."+path.Base(target)+".[0-9]*"))
		for _, file := range slices.Concat(found, temporary) {
			var keep []string
			if file == root.Path(layout.Manifests) || file == root.Path(layout.KubeletDir) {
				keep = []string{layout.PackageMarker}
			}
			errs = append(errs, r.removeTree(file, keep))
		}
	}
	if !r.DryRun {
		_ = os.Remove(root.Path(path.Dir(kubelet.DropInPath))) // only if it is empty
	}
	return errors.Join(errs...)
}

func (r *run) removeTree(file string, keep []string) error {
	if destination, err := os.Readlink(file); err == nil {
		r.leave(fmt.Sprintf("%s is only where the link %s led", destination, file))
	} else if entries, err := os.ReadDir(file); err == nil && len(keep) > 0 &&
		!slices.ContainsFunc(entries, func(e os.DirEntry) bool { return !slices.Contains(keep, e.Name()) }) {
		return nil
	}
	return r.do("remove "+file, func() error {
		// Each may be on a disk of its own, and a power cut must not bring half a cluster back.
		return errors.Join(remover{leave: r.leave}.remove(file, keep...), host.SyncFilesystem(file))
	})
}

// removeLinkedManifests undoes --pod-manifest-path. That directory is the user's, so only pods go from it.
func (r *run) removeLinkedManifests(root layout.Root) error {
	link := root.Path(layout.Manifests)
	if _, err := os.Readlink(link); err != nil {
		return nil //nolint:nilerr // it is no link
	}
	if dir, err := filepath.EvalSymlinks(link); err == nil {
		pods, err := readManifests(dir)
		if err != nil {
			return err
		}
		for _, pod := range pods {
			if err := r.removeTree(pod.file, nil); err != nil {
				return err
			}
		}
	}
	if r.DryRun {
		return nil
	}
	return errors.Join(os.Remove(link), durable.MkdirAll(link, 0o755))
}

// unmountVolumes detaches the pods' volumes, and leaves their content alone.
func (r *run) unmountVolumes(root layout.Root) error {
	dir, err := filepath.EvalSymlinks(root.Path(layout.KubeletDir))
	if err != nil {
		return nil //nolint:nilerr // nothing is mounted under what does not exist
	}
	points, err := host.MountsBelow(dir)
	if err != nil || len(points) == 0 {
		return err
	}
	return r.do(fmt.Sprintf("unmount %s under %s", count(len(points), "volume"), dir), func() error {
		// A volume may be a recursive bind of a host directory, whose own mounts must not go with their copies.
		for _, point := range points {
			_ = unix.Mount("", point, "", unix.MS_SLAVE|unix.MS_REC, "")
		}
		// What stays mounted is reported when the directory is removed.
		for _, point := range points {
			if unix.Unmount(point, unix.UMOUNT_NOFOLLOW) != nil {
				_ = unix.Unmount(point, unix.UMOUNT_NOFOLLOW|unix.MNT_DETACH)
			}
		}
		return nil
	})
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
