package kubeadm

import (
	"fmt"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/layout"
)

// The bridge under flannel. Its file sorts before Keelson's, and its leases still do not outlast a boot.
const (
	CNIConfig = "/etc/cni/net.d/10-flannel-bridge.conflist"
	CNILeases = "/run/cni-leases"
)

// The variables that tell a pod where the API is.
const (
	HostVariable = "KUBERNETES_SERVICE_HOST"
	PortVariable = "KUBERNETES_SERVICE_PORT"
)

func has(container corev1.Container, variable string, values ...string) bool {
	return slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == variable && slices.Contains(values, v.Value) })
}

func usesProxy(container corev1.Container) bool {
	return has(container, HostVariable, "127.0.0.1", "localhost") && has(container, PortVariable, strconv.Itoa(layout.ProxyAPIPort))
}

// UsesProxy reports whether a pod's variables send it to the node's proxy.
func UsesProxy(spec corev1.PodSpec) bool {
	return slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), usesProxy)
}

// Uses reports whether a pod's variables send it to the server at host:port.
func Uses(spec corev1.PodSpec, server string) bool {
	host, port, _ := net.SplitHostPort(server)
	return slices.ContainsFunc(spec.Containers, func(c corev1.Container) bool { return has(c, HostVariable, host) && has(c, PortVariable, port) })
}

// Repoint sends a pod that UsesProxy to the server at host:port, and frees flannel of Keelson's image.
func Repoint(spec *corev1.PodSpec, server string) error {
	host, port, err := net.SplitHostPort(server)
	if err != nil {
		return err
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for _, container := range containers {
			if !usesProxy(container) {
				continue
			}
			for i, variable := range container.Env {
				if value, changes := map[string]string{HostVariable: host, PortVariable: port}[variable.Name]; changes {
					container.Env[i].Value = value
				}
			}
		}
	}
	writer := slices.IndexFunc(spec.InitContainers, func(c corev1.Container) bool {
		return slices.Equal(c.Command, []string{"/usr/local/bin/checkpointer", "cni-config"})
	})
	flannel := slices.IndexFunc(spec.Containers, func(c corev1.Container) bool { return c.Name == "kube-flannel" })
	if writer < 0 || flannel < 0 {
		return nil
	}
	main := &spec.Containers[flannel]
	main.VolumeMounts = append(main.VolumeMounts, spec.InitContainers[writer].VolumeMounts...)
	if main.Lifecycle == nil {
		main.Lifecycle = &corev1.Lifecycle{}
	}
	main.Lifecycle.PostStart = &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"/bin/sh", "-ec", bridgeScript(CNIConfig, "/run/flannel/subnet.env")}}}
	spec.InitContainers = slices.Delete(spec.InitContainers, writer, writer+1)
	return nil
}

// bridgeScript gives a node that joins later the configuration that the others have.
// flannel names each range by its first host, and the plug-in wants the network's own address.
func bridgeScript(config, subnets string) string {
	return fmt.Sprintf(`config=%s subnets=%s ranges=
[ ! -e $config ] || exit 0
for _ in $(seq 120); do [ -s $subnets ] || sleep 1; done
. $subnets
if [ -n "$FLANNEL_SUBNET" ]; then
  first=${FLANNEL_SUBNET%%/*}
  ranges="[{\"subnet\": \"${first%%.*}.$((${first##*.} - 1))/${FLANNEL_SUBNET#*/}\"}]"
fi
if [ -n "$FLANNEL_IPV6_SUBNET" ]; then
  first=${FLANNEL_IPV6_SUBNET%%/*}
  ranges="${ranges:+$ranges, }[{\"subnet\": \"${first%%1}0/${FLANNEL_IPV6_SUBNET#*/}\"}]"
fi
cat >$config.new <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [
  {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true, "forceAddress": true, "mtu": $FLANNEL_MTU,
   "ipam": {"type": "host-local", "dataDir": "%s", "ranges": [$ranges]}},
  {"type": "portmap", "capabilities": {"portMappings": true}}]}
END
sync $config.new
mv $config.new $config
`, config, subnets, CNILeases)
}
