package access

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeconfigv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/pki"
	"keelson.dev/keelson/pkg/render"
)

// Cluster is what a kubeconfig says about a cluster.
type Cluster struct {
	Name string
	// Endpoint is the name or load balancer in front of the API as host:port, if there is one.
	Endpoint string
	// Servers are those that serve the API, the ones with a ready Node first.
	Servers []roster.Server
	// Names are those known to be in API servers' certificates.
	Names []string
	// ServiceRanges show the cluster's address families.
	ServiceRanges []netip.Prefix
	// Authorities are the candidates for the CA: the ones that the asker trusts, and then the ones that pods do.
	Authorities []*x509.Certificate
}

// Describe asks a cluster how it is reached.
func Describe(ctx context.Context, api *kube.Failover) (c Cluster, err error) {
	err = api.Do(ctx, func(ctx context.Context, server kube.Server) (err error) {
		c, err = describe(ctx, server)
		return err
	})
	addresses, _ := roster.Endpoints(c.Servers)
	api.Learn(addresses)
	return c, err
}

func describe(ctx context.Context, server kube.Server) (Cluster, error) {
	c := Cluster{Name: "keelson", Names: []string{"127.0.0.1"}}
	c.Authorities, _ = pki.ParseCerts(server.Config.CAData)
	for _, name := range []string{roster.ConfigMapName, render.ConfigMapName, "kube-root-ca.crt"} {
		configMap, err := server.CoreV1().ConfigMaps(component.Namespace).Get(ctx, name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
		case err != nil:
			return c, err
		case name == roster.ConfigMapName:
			if c.Servers, err = roster.Decode(configMap); err != nil {
				return c, kube.Final(err)
			}
		case name == render.ConfigMapName:
			if cfg, err := config.Parse(name, []byte(configMap.Data[render.ConfigMapKey])); err == nil {
				c.Name, c.Endpoint, c.Names = cfg.Name, cfg.API.Endpoint, append(c.Names, cfg.SharedNames()...)
				c.ServiceRanges = cfg.Network.ServiceCIDRs
				for _, node := range cfg.Nodes {
					c.Names = append(c.Names, node.AltNames...)
				}
			}
		default:
			published, _ := pki.ParseCerts([]byte(configMap.Data["ca.crt"]))
			c.Authorities = append(c.Authorities, published...)
		}
	}
	var ready, others []roster.Server
	for _, s := range c.Servers {
		if s.Phase != roster.Serving || !roster.Runs(s.Roles, component.APIServer) {
			continue
		}
		c.Names = append(c.Names, s.Name, s.Address.String())
		if node, err := server.CoreV1().Nodes().Get(ctx, s.Name, metav1.GetOptions{}); err == nil && kube.IsReady(node) {
			ready = append(ready, s)
		} else {
			others = append(others, s)
		}
	}
	c.Servers = append(ready, others...)
	return c, nil
}

// Covers reports whether the API servers' certificates are known to be good for a URL.
func (c Cluster) Covers(server string) bool {
	parsed, err := url.Parse(server)
	return err == nil && admission.Certifies(c.Names, parsed.Hostname())
}

// Entrances returns the ways to the API, each under the name of its entry. The first is the one to use.
func (c Cluster) Entrances(server string) ([]kubeconfigv1.NamedCluster, error) {
	var all []kubeconfigv1.NamedCluster
	add := func(name, server string) {
		all = append(all, kubeconfigv1.NamedCluster{Name: name, Cluster: kubeconfigv1.Cluster{Server: server}})
	}
	var endpoint string
	if c.Endpoint != "" {
		endpoint = "https://" + c.Endpoint
	}
	if first := cmp.Or(server, endpoint); first != "" {
		add(c.Name, first)
		if endpoint != "" && endpoint != first {
			// No node's name has an underscore.
			add(c.Name+"_endpoint", endpoint)
		}
	}
	for _, s := range c.Servers {
		add(c.Name+"-"+s.Name, "https://"+netip.AddrPortFrom(s.Address, layout.APIPort).String())
	}
	if len(all) == 0 {
		return nil, errors.New("the cluster lists no master and has no endpoint\n  name a server with --server")
	}
	return all, nil
}

// Kubeconfig returns a kubeconfig with a context for each way to the API.
// The cluster's name is in every entry's, so that the kubeconfigs of several clusters can be merged.
func (c Cluster) Kubeconfig(r Request, credentials Credentials) (kubeconfigv1.Config, error) {
	issuer := slices.IndexFunc(c.Authorities, func(ca *x509.Certificate) bool { return credentials.Cert.CheckSignatureFrom(ca) == nil })
	authorities := c.Authorities
	if issuer >= 0 {
		authorities = authorities[issuer : issuer+1]
	} else if len(authorities) == 0 {
		return kubeconfigv1.Config{}, fmt.Errorf("the cluster's CA is neither in your kubeconfig nor in ConfigMap %s/kube-root-ca.crt", component.Namespace)
	}
	key, keyErr := pki.EncodeKey(credentials.Key)
	entrances, err := c.Entrances(r.Server)
	if err = errors.Join(keyErr, err); err != nil {
		return kubeconfigv1.Config{}, err
	}
	user := r.User + "@" + c.Name
	file := kubeconfigv1.Config{
		APIVersion: "v1", Kind: "Config", CurrentContext: r.User + "@" + entrances[0].Name,
		AuthInfos: []kubeconfigv1.NamedAuthInfo{{
			Name: user, AuthInfo: kubeconfigv1.AuthInfo{ClientCertificateData: pki.EncodeCerts(credentials.Cert), ClientKeyData: key},
		}},
	}
	for _, entrance := range entrances {
		entrance.Cluster.CertificateAuthorityData = pki.EncodeCerts(authorities...)
		file.Clusters = append(file.Clusters, entrance)
		file.Contexts = append(file.Contexts, kubeconfigv1.NamedContext{
			Name: r.User + "@" + entrance.Name, Context: kubeconfigv1.Context{Cluster: entrance.Name, AuthInfo: user},
		})
	}
	return file, nil
}
