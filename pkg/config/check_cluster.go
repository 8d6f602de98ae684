package config

import (
	"errors"
	"net/netip"
	"strings"

	"keelson.dev/keelson/internal/layout"
)

func (p *parser) checkHeader() {
	for _, header := range []struct{ field, value, want string }{{"apiVersion", p.APIVersion, APIVersion}, {"kind", p.Kind, Kind}} {
		if header.value != header.want {
			p.fail(header.field, header.value, "must be %s", header.want)
		}
	}
	p.clean("name", &p.Name, labelValue)
	p.clean("cloudProvider", &p.CloudProvider, func(name string) (string, error) {
		if name != "external" {
			return "", errors.New("must be external: Kubernetes has no built-in providers any more, so run the cloud's own controller manager")
		}
		return name, nil
	})
}

func (p *parser) checkAPI() {
	p.clean("api.endpoint", &p.API.Endpoint, apiEndpoint)
	p.checkAltNames("api.altNames", p.API.AltNames)
	if isLoopback(p.API.Endpoint) {
		p.warn("api.endpoint", p.API.Endpoint, "is a loopback address, so the kubeconfigs will work only on a master")
	}
	endpoint, notAddress := netip.ParseAddrPort(p.API.Endpoint)
	for _, node := range p.Nodes {
		if notAddress == nil && endpoint.Addr() == node.Address && endpoint.Port() != layout.APIPort {
			p.warn("api.endpoint", p.API.Endpoint, "is node %s, whose API server listens on port %d; something must forward to it", node.Name, layout.APIPort)
		}
	}
	if !p.API.LocalProxy && p.API.Endpoint == "" {
		p.fail("api.localProxy", "false", "sends workers to api.endpoint, which is not set")
	}
	p.checkDNS()
}

func (p *parser) checkAltNames(field string, names []string) {
	for i := range names {
		p.require(item(field, i), &names[i], AltName)
	}
}

func (p *parser) checkEtcd() {
	p.clean("etcd.placement", (*string)(&p.Etcd.Placement), oneOf(Stacked, Dedicated, External))
	p.clean("etcd.endpoint", &p.Etcd.Endpoint, func(text string) (string, error) {
		return hostPort(strings.TrimPrefix(text, "https://"), layout.EtcdClientPort)
	})
	external := p.Etcd.External
	if p.Etcd.Placement != External {
		if external != nil {
			p.fail("etcd.external", "", "can be used only with an external etcd, and placement is %s", p.Etcd.Placement)
		}
		return
	}
	if p.Etcd.Events {
		p.fail("etcd.events", "true", "needs an etcd that Keelson runs, and placement is external; use stacked or dedicated")
	}
	if p.Etcd.Endpoint != "" {
		p.fail("etcd.endpoint", p.Etcd.Endpoint, "is for an etcd that Keelson runs; list an external one's load balancer in etcd.external.endpoints")
	}
	if external == nil || len(external.Endpoints) == 0 {
		p.fail("etcd.placement", string(External), "needs etcd.external.endpoints")
		return
	}
	for i := range external.Endpoints {
		p.require(item("etcd.external.endpoints", i), &external.Endpoints[i], etcdEndpoint)
	}
	if (external.CA == "") != (external.Certificate == "") || (external.CA == "") != (external.Key == "") {
		p.fail("etcd.external", "", "the CA, the client certificate and its key go together: give all three")
	}
}
