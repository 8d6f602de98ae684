package reset

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/internal/host"
)

// calicoFiles are what Calico and canal put on a machine, apart from their programs. The kubeconfig holds a token.
var calicoFiles = []string{
	"/etc/cni/net.d/10-calico.conflist", "/etc/cni/net.d/10-canal.conflist", "/etc/cni/net.d/calico-kubeconfig",
	"/var/lib/calico", "/var/log/calico", "/var/lib/cni/results/k8s-pod-network-*",
}

// calicoCgroups is where Calico mounts the cgroup hierarchy for its eBPF data plane, whether or not it uses that.
const calicoCgroups = "/run/calico/cgroup"

// calicoProtocol marks the routes that Calico makes.
const calicoProtocol = 80

// clearCalico does nothing on a machine where Calico has not run since it booted.
func (r *run) clearCalico(network host.Network) error {
	if _, err := os.Stat("/run/calico"); err != nil {
		return nil //nolint:nilerr // it is not there
	}
	var errs []error
	for _, name := range []string{"vxlan.calico", "vxlan-v6.calico"} {
		if slices.Contains(network.Interfaces, name) {
			errs = append(errs, r.deleteInterface(name))
		}
	}
	r.leave("any iptables rules and IP sets of Calico's, which go at the next boot, and its programs in /opt/cni/bin")
	return errors.Join(append(errs,
		r.do("delete Calico's routes", func() error { return host.DeleteRoutes(calicoProtocol) }),
		r.do("delete any nftables table calico", func() error { return host.DeleteNFTable("calico") }),
		r.do("unmount "+calicoCgroups, func() error {
			_ = unix.Unmount(calicoCgroups, unix.UMOUNT_NOFOLLOW|unix.MNT_DETACH) // what stays mounted is reported next
			return nil
		}),
		r.removeTree("/run/calico", nil),
	)...)
}
