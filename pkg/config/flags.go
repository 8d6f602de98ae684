package config

import (
	"errors"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/internal/layout"
)

// Flags holds bootkube's flags as they were typed. An empty one was not given. Lists are separated by commas.
type Flags struct {
	APIServers          string
	APIServerAltNames   string
	EtcdServers         string
	EtcdCAPath          string
	EtcdCertificatePath string
	EtcdPrivateKeyPath  string
	PodCIDR             string
	ServiceCIDR         string
	CloudProvider       string
	NetworkProvider     string
	ClusterName         string
	NetworkManifest     string
}

func (p *parser) override(f Flags) {
	if p.takes("name", "--cluster-name", f.ClusterName) {
		p.Name = f.ClusterName
	}
	if p.takes("cloudProvider", "--cloud-provider", f.CloudProvider) {
		p.CloudProvider = f.CloudProvider
	}
	if p.takes("network.provider", "--network-provider", f.NetworkProvider) {
		p.Network.Provider = NetworkProvider(strings.TrimPrefix(f.NetworkProvider, "experimental-"))
	}
	if p.takes("network.manifest", "--network-manifest", f.NetworkManifest) {
		if p.Network.Manifest = f.NetworkManifest; !strings.Contains(f.NetworkManifest, "://") {
			p.Network.Manifest = absolute(f.NetworkManifest)
		}
	}
	if p.takes("network.podCIDRs", "--pod-cidr", f.PodCIDR) {
		p.Network.PodCIDRs = flagList(p, "network.podCIDRs", f.PodCIDR, parseRange)
	}
	if p.takes("network.serviceCIDRs", "--service-cidr", f.ServiceCIDR) {
		p.Network.ServiceCIDRs = flagList(p, "network.serviceCIDRs", f.ServiceCIDR, parseRange)
	}
	if p.takes("api.altNames", "--api-server-alt-names", f.APIServerAltNames) {
		p.API.AltNames = flagList(p, "api.altNames", f.APIServerAltNames, flagAltName)
	}
	if p.takes("api.endpoint", "--api-servers", f.APIServers) {
		p.overrideAPIServers(flagList(p, "api.endpoint", f.APIServers, apiEndpoint))
	}
	p.overrideEtcd(f)
}

// takes reports whether a flag was given, and if so makes it the field's origin.
func (p *parser) takes(field, flag, value string) bool {
	if value == "" {
		return false
	}
	p.origin.flags[field] = flag
	within := func(other string) bool { return other == field || parent(other) == field }
	for other := range p.origin.lines {
		if within(other) {
			delete(p.origin.lines, other)
			delete(p.unreadable, other)
		}
	}
	return true
}

// flagList returns the items of a flag's value that are valid, and reports the others.
func flagList[T any](p *parser, field, text string, parse func(string) (T, error)) []T {
	var list []T
	for part := range strings.SplitSeq(text, ",") {
		if part = strings.TrimSpace(part); part == "" {
			continue
		}
		if value, err := parse(part); err != nil {
			p.fail(field, part, "%v", err)
		} else {
			list = append(list, value)
		}
	}
	return list
}

func flagAltName(text string) (string, error) {
	switch kind, name, ok := strings.Cut(text, "="); {
	case !ok:
		return AltName(text)
	case strings.EqualFold(kind, "DNS"):
		return AltName(name)
	case strings.EqualFold(kind, "IP"):
		address, err := parseAddress(name)
		return address.String(), err
	}
	return "", errors.New("must begin with IP= or DNS=")
}

// overrideAPIServers follows bootkube: clients use the first server, and the certificate names them all.
func (p *parser) overrideAPIServers(servers []string) {
	for i, server := range servers {
		if i == 0 {
			p.API.Endpoint = server
		} else if host, _, _ := net.SplitHostPort(server); !slices.Contains(p.API.AltNames, host) {
			p.API.AltNames = append(p.API.AltNames, host)
		}
	}
}

func (p *parser) overrideEtcd(f Flags) {
	if p.takes("etcd.external.endpoints", "--etcd-servers", f.EtcdServers) {
		p.takes("etcd.placement", "--etcd-servers", f.EtcdServers)
		endpoints := flagList(p, "etcd.external.endpoints", f.EtcdServers, func(text string) (string, error) {
			// bootkube's default and its examples name the etcd on the master itself, some of them with http.
			if local, err := etcdEndpoint(strings.TrimPrefix(text, "http://")); err == nil && isOwnEtcd(local) {
				return local, nil
			}
			return etcdEndpoint(text)
		})
		if slices.ContainsFunc(endpoints, func(endpoint string) bool { return !isOwnEtcd(endpoint) }) {
			p.Etcd.Placement = External
			p.externalEtcd().Endpoints = endpoints
		} else {
			p.Etcd.Placement, p.Etcd.External = Stacked, nil
		}
	}
	// A path on the command line is relative to the working directory, not to the file.
	if p.takes("etcd.external.ca", "--etcd-ca-path", f.EtcdCAPath) {
		p.externalEtcd().CA = absolute(f.EtcdCAPath)
	}
	if p.takes("etcd.external.certificate", "--etcd-certificate-path", f.EtcdCertificatePath) {
		p.externalEtcd().Certificate = absolute(f.EtcdCertificatePath)
	}
	if p.takes("etcd.external.key", "--etcd-private-key-path", f.EtcdPrivateKeyPath) {
		p.externalEtcd().Key = absolute(f.EtcdPrivateKeyPath)
	}
	if p.Etcd.External != nil && !p.given("etcd.external") {
		p.origin.flags["etcd.external"] = "--etcd-ca-path, --etcd-certificate-path and --etcd-private-key-path"
	}
}

func (p *parser) externalEtcd() *ExternalEtcd {
	if p.Etcd.External == nil {
		p.Etcd.External = &ExternalEtcd{}
	}
	return p.Etcd.External
}

func absolute(name string) string {
	if full, err := filepath.Abs(name); err == nil {
		return full
	}
	return name
}

func apiEndpoint(text string) (string, error) { return hostPort(text, layout.APIPort) }

func etcdEndpoint(text string) (string, error) {
	endpoint, err := hostPort(text, layout.EtcdClientPort)
	return "https://" + endpoint, err
}

// isOwnEtcd reports whether an endpoint is where the cluster's own etcd listens.
func isOwnEtcd(endpoint string) bool {
	return isLoopback(endpoint) && strings.HasSuffix(endpoint, ":"+strconv.Itoa(layout.EtcdClientPort))
}

func isLoopback(endpoint string) bool {
	host, _, _ := net.SplitHostPort(strings.TrimPrefix(endpoint, "https://"))
	address, _ := netip.ParseAddr(host)
	return host == "localhost" || address.IsLoopback()
}
