package credentials

import (
	"net"
	"path"
	"slices"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/pkg/pki"
)

// Names that the cluster's RBAC rules refer to.
const (
	// KubeletClientUser is who the API server is to a kubelet.
	KubeletClientUser = "kube-apiserver-kubelet-client"
	// ProbeUser is who the proxy and the API server's baton are to the API.
	ProbeUser = "keelson:probe"
	// ServersGroup holds the checkpointer of every server.
	ServersGroup = "keelson:servers"
	// ControllerUser is who the controller is.
	ControllerUser = "keelson:controller"
)

// KubeletClient is the link to the kubelet's current client certificate and key.
const KubeletClient = layout.KubeletPKI + "/kubelet-client-current.pem"

// form is how a leaf and its key are stored.
type form int

const (
	twoFiles   form = iota // path is the .crt, with a .key beside it
	onePEM                 // one file, so that both change at once
	embedded               // inside a kubeconfig
	behindLink             // one dated file behind a link, which the kubelet rotates
)

type leaf struct {
	path      string
	form      form
	authority authorityName
	request   pki.Request
}

// clients lists the components that have a directory of credentials.
var clients = []component.Name{component.Checkpointer, component.Proxy, component.APIServer, component.ControllerManager, component.Scheduler, component.Controller}

// etcdClients lists those among them that probe etcd.
var etcdClients = []component.Name{component.Checkpointer, component.Proxy, component.APIServer, component.Controller}

func credential(name component.Name, file string) string {
	return path.Join(layout.Credentials(string(name)), file)
}

func client(commonName string, groups ...string) pki.Request {
	return pki.Request{CommonName: commonName, Organizations: groups, Client: true}
}

func server(commonName string, names ...string) pki.Request {
	return pki.Request{CommonName: commonName, Names: names, Server: true}
}

func kubeletServing(node nodestate.Node) leaf {
	names := []string{node.Name, node.Address.String()}
	if node.CloudAddress.IsValid() {
		names = append(names, node.CloudAddress.String())
	}
	return leaf{layout.KubeletServingCert, twoFiles, kubeletCA, server(node.Name, names...)}
}

func kubeletClient(node nodestate.Node) leaf {
	return leaf{KubeletClient, behindLink, clusterCA, client("system:node:"+node.Name, "system:nodes")}
}

// leaves lists every certificate that a server has.
func leaves(node nodestate.Node) []leaf {
	own := []string{node.Name, node.Address.String()}
	member := pki.Request{CommonName: node.Name, Names: slices.Concat(own, []string{"localhost", "127.0.0.1", "::1"}), Server: true, Client: true}
	for _, address := range node.OtherAddresses {
		member.Names = append(member.Names, address.String())
	}
	if host, _, err := net.SplitHostPort(node.EtcdEndpoint); err == nil {
		member.Names = append(member.Names, host)
	}
	// Everything on the node reaches the API at the proxy's address, whatever the shared names are.
	apiNames := slices.Concat(node.SharedNames, own, node.AltNames, []string{"127.0.0.1"})
	if node.SecondAddress.IsValid() {
		apiNames = append(apiNames, node.SecondAddress.String())
	}

	all := []leaf{
		{APICertificate, twoFiles, clusterCA, server("kube-apiserver", apiNames...)},
		{layout.PKI + "/apiserver-kubelet-client.crt", twoFiles, clusterCA, client(KubeletClientUser)},
		{layout.PKI + "/front-proxy-client.crt", twoFiles, frontProxyCA, client("front-proxy-client")},
		{etcdClientCert, twoFiles, etcdCA, client("kube-apiserver-etcd-client")},
		{layout.PKI + "/etcd/server.crt", twoFiles, etcdCA, member},
		{layout.PKI + "/etcd/peer.crt", twoFiles, etcdCA, member},
		{layout.PKI + "/etcd/healthcheck-client.crt", twoFiles, etcdCA, client("kube-etcd-healthcheck-client")},
		kubeletServing(node),
		kubeletClient(node),
		{layout.AdminKubeconfig, embedded, clusterCA, client("kubernetes-admin", "system:masters")},
	}
	identities := map[component.Name]pki.Request{
		component.Checkpointer:      client("keelson:checkpointer:"+node.Name, ServersGroup),
		component.Proxy:             client(ProbeUser),
		component.APIServer:         client(ProbeUser),
		component.ControllerManager: client("system:kube-controller-manager"),
		component.Scheduler:         client("system:kube-scheduler"),
		component.Controller:        client(ControllerUser),
	}
	for _, name := range clients {
		all = append(all, leaf{credential(name, layout.ClientFile), onePEM, clusterCA, identities[name]})
	}
	for _, name := range etcdClients {
		all = append(all, leaf{credential(name, layout.EtcdClientFile), onePEM, etcdCA, client(identities[name].CommonName)})
	}
	for _, name := range []component.Name{component.ControllerManager, component.Scheduler} {
		// No loopback address, or this certificate would pass for the API server's.
		all = append(all, leaf{credential(name, layout.ServingFile), onePEM, clusterCA, server(string(name), string(name))})
	}
	return all
}
