package convert

import (
	"bytes"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
	clientcmd "k8s.io/client-go/tools/clientcmd/api/v1"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/kubeadm"
	"keelson.dev/keelson/internal/kubelet"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/yamltext"
	"keelson.dev/keelson/pkg/pki"
)

// writeKubeconfigs sends a node's programs to its own API server if it has one, as kubeadm does, and people to the endpoint if there is one.
func writeKubeconfigs(root layout.Root, node nodestate.Node, order Order, now time.Time) error {
	ca, err := os.ReadFile(root.Path(caFile))
	if err != nil {
		return err
	}
	own := order.Server
	if node.Runs(component.APIServer) {
		own = netip.AddrPortFrom(node.Address, layout.APIPort).String()
	}
	people := own
	if order.Endpoint {
		people = order.Server
	}
	write := func(file, server, user string, credentials clientcmd.AuthInfo) error {
		data, err := kubeadm.Kubeconfig(order.Cluster, server, ca, user, credentials)
		if err != nil {
			return err
		}
		return durable.WriteFile(root.Path(file), data, 0o600)
	}
	rotating := clientcmd.AuthInfo{ClientCertificate: credentials.KubeletClient, ClientKey: credentials.KubeletClient}
	if err := write(layout.KubeletKubeconfig, own, admission.NodeUserPrefix+node.Name, rotating); err != nil || !node.IsServer() {
		return err
	}
	key, err := os.ReadFile(root.Path(layout.PKI, "ca.key"))
	if err != nil {
		return err
	}
	authority, err := pki.ParseAuthority(ca, key)
	if err != nil {
		return err
	}
	for _, k := range []struct {
		file, server, user string
		groups             []string
	}{
		// It comes first, since admin.conf is about to depend on a binding.
		{kubeadm.SuperAdminKubeconfig, own, "kubernetes-super-admin", []string{"system:masters"}},
		{layout.AdminKubeconfig, people, "kubernetes-admin", []string{kubeadm.AdminGroup}},
		{kubeadm.ControllerManagerKubeconfig, own, "system:kube-controller-manager", nil},
		{kubeadm.SchedulerKubeconfig, own, "system:kube-scheduler", nil},
	} {
		issued, err := issue(authority, pki.Request{CommonName: k.user, Organizations: k.groups, Client: true}, now)
		if err == nil {
			err = write(k.file, k.server, k.user, issued)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func issue(authority *pki.Authority, request pki.Request, now time.Time) (issued clientcmd.AuthInfo, _ error) {
	key, err := pki.NewKey()
	if err != nil {
		return issued, err
	}
	cert, err := authority.Issue(request, key, now)
	if err != nil {
		return issued, err
	}
	issued.ClientCertificateData = pki.EncodeCerts(cert)
	issued.ClientKeyData, err = pki.EncodeKey(key)
	return issued, err
}

// writeKubelet leaves files that the kubelet can boot from after each write.
func writeKubelet(root layout.Root, runtimeEndpoint string) error {
	settings, err := kubelet.SettingsFile(root).Read()
	if err != nil {
		return err
	}
	config, err := os.ReadFile(root.Path(layout.KubeletConfig))
	if err == nil {
		config, err = kubeadm.KubeletConfig(config)
	}
	if err != nil {
		return err
	}
	for _, file := range []struct {
		path string
		data []byte
	}{
		{kubeadm.FlagsFile, kubeadm.Flags(settings)}, {kubeadm.InstanceFile, kubeadm.Instance(runtimeEndpoint)},
		{layout.KubeletConfig, config}, {kubeadm.DropInPath, kubeadm.DropIn(settings)},
	} {
		if err := durable.WriteFile(root.Path(file.path), file.data, 0o644); err != nil {
			return err
		}
	}
	return durable.Remove(root.Path(kubelet.DropInPath))
}

// moveBridge takes the bridge's configuration, and the running pods' leases, out of Keelson's places.
// The network keeps its name, by which the plug-ins find those pods' leases and port mappings.
func moveBridge(root layout.Root) error {
	config, err := os.ReadFile(root.Path(layout.CNIConfig))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if _, err := os.Stat(root.Path(kubeadm.CNIConfig)); err != nil {
		if err := moveLeases(root.Path(layout.PodLeases), root.Path(kubeadm.CNILeases)); err != nil {
			return err
		}
		if err := durable.WriteFile(root.Path(kubeadm.CNIConfig), bytes.ReplaceAll(config, []byte(layout.PodLeases), []byte(kubeadm.CNILeases)), 0o644); err != nil {
			return err
		}
	}
	return durable.Remove(root.Path(layout.CNIConfig))
}

// moveLeases exchanges the directory for a link to its new place in one step. A pod that starts
// at that moment would otherwise find no leases, and get the address of one that runs.
func moveLeases(from, to string) error {
	if _, err := os.Readlink(from); err == nil {
		return nil
	}
	if err := errors.Join(os.MkdirAll(from, 0o755), durable.Symlink(to, to)); err != nil {
		return err
	}
	if err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_EXCHANGE); err != nil {
		return &os.LinkError{Op: "exchange", Old: from, New: to, Err: err}
	}
	return nil
}

func writeStatic(root layout.Root, name component.Name, s kubeadm.Static) error {
	for _, volume := range s.Volumes {
		// Files keep the modes that the pod asked for, so it is the top directory that keeps the host's users out.
		if err := errors.Join(durable.MkdirAll(root.Path(kubeadm.PodFiles), 0o700), durable.MkdirAll(root.Path(volume.Dir), 0o755)); err != nil {
			return err
		}
		for _, file := range volume.Files {
			if err := durable.WriteFileAs(root.Path(volume.Dir, file.Path), file.Data, file.Mode, durable.Owner{UID: file.UID, GID: file.GID}); err != nil {
				return err
			}
		}
	}
	manifest, err := yamltext.Marshal(s.Pod)
	if err != nil {
		return err
	}
	return durable.WriteFile(root.Path(kubeadm.ManifestPath(name)), manifest, 0o600)
}
