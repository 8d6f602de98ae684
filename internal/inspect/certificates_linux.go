package inspect

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"sync"
	"time"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/probe"
	"keelson.dev/keelson/pkg/pki"
)

// listener is where a program shows the certificate of a file.
type listener struct {
	program component.Name
	file    string
	address netip.AddrPort
}

const kubeletProgram component.Name = "kubelet"

func listenersOf(values nodestate.Node) []listener {
	own := func(port uint16) netip.AddrPort { return netip.AddrPortFrom(values.Address, port) }
	controller := func(name component.Name, port uint16) listener {
		return listener{name, path.Join(layout.Credentials(string(name)), layout.ServingFile), netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port)}
	}
	all := []listener{
		{component.APIServer, credentials.APICertificate, own(layout.APIPort)},
		controller(component.ControllerManager, layout.ControllerManagerPort), controller(component.Scheduler, layout.SchedulerPort),
	}
	for _, name := range []component.Name{component.Etcd, component.Events} {
		all = append(all, listener{name, layout.PKI + "/etcd/server.crt", own(name.Etcd().ClientPort)}, listener{name, layout.PKI + "/etcd/peer.crt", own(name.Etcd().PeerPort)})
	}
	all = slices.DeleteFunc(all, func(l listener) bool { return !values.Runs(l.program) })
	return append(all, listener{kubeletProgram, layout.KubeletServingCert, own(layout.KubeletPort)})
}

// Certificates lists what is on the node's disk, and compares it with what its programs show.
func (n Node) Certificates(ctx context.Context, values nodestate.Node) []credentials.Certificate {
	list := credentials.List(n.Root, values, time.Now())
	for _, l := range listenersOf(values) {
		i := slices.IndexFunc(list, func(c credentials.Certificate) bool { return c.Name == l.file && c.Parsed != nil })
		if i < 0 {
			continue
		}
		var client *tls.Config
		if l.program.IsEtcd() {
			// etcd logs each client that has no certificate.
			client, _ = probe.Trust{CA: n.Root.Path(layout.PKI, "etcd/ca.crt"), Client: n.Root.Path(layout.PKI, "etcd/peer.crt"), Key: n.Root.Path(layout.PKI, "etcd/peer.key")}.Config()
		}
		switch served, err := shown(ctx, l.address.String(), client); {
		case err != nil:
			list[i].Pending = fmt.Sprintf("%s does not answer: %v", l.program, err)
		case served.Equal(list[i].Parsed):
		case pki.Fingerprint(served) != pki.Fingerprint(list[i].Parsed):
			// A renewal keeps the key, so the user has given the program another certificate.
			list = append(list, credentials.Describe("https://"+l.address.String(), served, time.Now()))
		default:
			list[i].Pending = fmt.Sprintf("%s still shows an earlier one", l.program)
			if problem := credentials.Describe("", served, time.Now()).Problem; problem != "" {
				list[i].Problem = list[i].Pending + ": " + problem
			}
		}
	}
	return append(list, n.externalCertificates(ctx, values)...)
}

// externalCertificates asks each member of an external etcd.
func (n Node) externalCertificates(ctx context.Context, values nodestate.Node) []credentials.Certificate {
	server := n.apiServer(values)
	if server == nil || !checkpoint.UsesExternalEtcd(server) {
		return nil
	}
	client, _ := n.etcdTrust()
	endpoints := slices.DeleteFunc(checkpoint.ListOf(component.APIServer, server, "etcd-servers"), func(endpoint string) bool {
		parsed, err := url.Parse(endpoint)
		return err != nil || parsed.Scheme != "https"
	})
	list := make([]credentials.Certificate, len(endpoints))
	var asking sync.WaitGroup
	for i, endpoint := range endpoints {
		asking.Go(func() {
			parsed, _ := url.Parse(endpoint)
			if served, err := shown(ctx, parsed.Host, client); err != nil {
				list[i] = credentials.Certificate{Name: endpoint, RenewedBy: credentials.ByNobody, Problem: "the external etcd does not answer: " + err.Error()}
			} else {
				list[i] = credentials.Describe(endpoint, served, time.Now())
			}
		})
	}
	asking.Wait()
	return list
}

func (n Node) ending(ctx context.Context, values nodestate.Node) []credentials.Certificate {
	now := time.Now()
	return slices.DeleteFunc(append(credentials.List(n.Root, values, now), n.externalCertificates(ctx, values)...),
		func(c credentials.Certificate) bool { return !c.Ending(now) })
}

// shown returns the certificate that a server shows, even if it then refuses the client. It sends no request. client may be nil.
func shown(ctx context.Context, address string, client *tls.Config) (served *x509.Certificate, _ error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeLimit)
	defer cancel()
	// The certificate is only looked at, and may have expired.
	config := &tls.Config{InsecureSkipVerify: true, MinVersion: tls.VersionTLS12, VerifyConnection: func(state tls.ConnectionState) error {
		served = state.PeerCertificates[0]
		return nil
	}}
	if client != nil {
		config.Certificates = client.Certificates
	}
	connection, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", address)
	if err == nil {
		_ = connection.Close()
	}
	if served == nil {
		return nil, err
	}
	return served, nil
}
