package recovery

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"keelson.dev/keelson/internal/layout"
)

// answerLimit allows for a lost packet and a busy machine.
const answerLimit = 3 * time.Second

// Ports returns where a server at each address would answer, as host:port. A member with no quorum still does.
func Ports(addresses []netip.Addr) (ports []string) {
	for _, address := range addresses {
		for _, port := range []uint16{layout.APIPort, layout.EtcdClientPort, layout.EtcdPeerPort} {
			ports = append(ports, netip.AddrPortFrom(address, port).String())
		}
	}
	return ports
}

// Silence fails if a server of the cluster answers at any host:port. It tells one from a stranger that has
// been given the address by who signed its certificate, and sends nothing but a greeting.
func Silence(ctx context.Context, ports []string, authorities []*x509.Certificate) error {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	answering := make([]string, len(ports))
	var asking sync.WaitGroup
	for i, port := range ports {
		asking.Go(func() {
			// An expired certificate shows a living server as well as any.
			config := &tls.Config{InsecureSkipVerify: true, MinVersion: tls.VersionTLS12, VerifyConnection: func(state tls.ConnectionState) error {
				if slices.ContainsFunc(authorities, func(ca *x509.Certificate) bool { return state.PeerCertificates[0].CheckSignatureFrom(ca) == nil }) {
					answering[i] = port
				}
				return nil
			}}
			if connection, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", port); err == nil {
				_ = connection.Close()
			}
		})
	}
	asking.Wait()
	if answering = slices.DeleteFunc(answering, func(port string) bool { return port == "" }); len(answering) == 0 {
		return nil
	}
	return fmt.Errorf("cannot recover while other servers of this cluster answer, since there would then be two clusters\n  they answer at %s"+
		"\n  if they can still reach a quorum, mend that instead; on one of them: bootstrap status --local"+
		"\n  if not, power them off, and keep their data until the recovery has finished", strings.Join(answering, ", "))
}
