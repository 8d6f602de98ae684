package calico

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/layout"
)

// bothAddresses starts flannel with the Node's address of each family, as Keelson's own DaemonSet for it does.
const bothAddresses = `for address in ${NODE_ADDRESSES%,*} ${NODE_ADDRESSES#*,}; do
  case $address in *:*) v6=$address;; *) v4=$address;; esac
done
exec "$0" ${v4:+--iface=$v4} ${v6:+--public-ipv6=$v6} "$@"
`

// fitCanal gives pods addresses from their Node's ranges, which flannel routes between the addresses that the Nodes show.
func (p *parts) fitCanal(c Cluster) error {
	err := p.editIPAM(func(ipam map[string]any) error {
		if ipam["type"] != "host-local" {
			return fmt.Errorf("takes pods' addresses from %v, and flannel routes only those from host-local", ipam["type"])
		}
		var ranges [][]map[string]string
		for _, pods := range c.PodCIDRs {
			subnet := "usePodCidr"
			if pods.Addr().Is6() {
				subnet = "usePodCidrIPv6"
			}
			ranges = append(ranges, []map[string]string{{"subnet": subnet}})
		}
		delete(ipam, "subnet")
		// Leases go under /run. On disk, each power cut would leak the addresses of the pods that it ended.
		ipam["ranges"], ipam["dataDir"] = ranges, layout.PodLeases
		return nil
	})
	if err != nil {
		return err
	}
	p.fitNode(c, "Never")
	fitFlannel(p.agent.container("kube-flannel"), len(c.PodCIDRs) > 1)

	v4, v6 := c.ranges()
	return p.editJSON("net-conf.json", func(network map[string]any) error {
		delete(network, "Network")
		delete(network, "IPv6Network")
		if network["EnableIPv4"] = v4.IsValid(); v4.IsValid() {
			network["Network"] = v4.String()
		}
		if network["EnableIPv6"] = v6.IsValid(); v6.IsValid() {
			network["IPv6Network"] = v6.String()
		}
		return nil
	})
}

func fitFlannel(flannel *corev1.Container, dualStack bool) {
	variable, field := "FLANNELD_IFACE", "status.hostIP"
	dropEnv(flannel, variable)
	if dualStack {
		variable, field = "NODE_ADDRESSES", "status.hostIPs"
		if len(flannel.Command) == 0 {
			flannel.Command = []string{"/opt/bin/flanneld"}
		}
		flannel.Command = slices.Concat([]string{"/bin/sh", "-c", bothAddresses}, flannel.Command)
	}
	flannel.Env = append(flannel.Env, corev1.EnvVar{Name: variable, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: field}}})
}
