package discovery

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"keelson.dev/keelson/pkg/pki"
)

// serverName is in every API server's certificate and in no other, whatever address, NAT or name leads to it.
const serverName = "127.0.0.1"

// MaxSkew is how far a machine's clock may be from the cluster's.
const MaxSkew = 5 * time.Minute

// greeting is what a server shows to a stranger.
type greeting struct {
	ca *x509.Certificate
	// ahead is how far the server's clock is ahead of this machine's.
	ahead time.Duration
}

// greet verifies the server at an address, and reads its clock. It sends no credentials.
func greet(ctx context.Context, address, fingerprint string, now func() time.Time) (greeting, error) {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	plain, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return greeting{}, unreachable(err)
	}
	defer func() { _ = plain.Close() }()
	defer context.AfterFunc(ctx, func() { _ = plain.SetDeadline(time.Now()) })()
	// The CA to verify with comes in this very handshake, which still proves that the server has its certificate's key.
	conn := tls.Client(plain, &tls.Config{InsecureSkipVerify: true, MinVersion: tls.VersionTLS12})
	if err := conn.HandshakeContext(ctx); errors.As(err, new(tls.RecordHeaderError)) {
		return greeting{}, &failure{cause: "it does not speak TLS, so it is no API server", remedy: checkAddress}
	} else if err != nil {
		return greeting{}, unreachable(err)
	}
	chain := conn.ConnectionState().PeerCertificates
	i := slices.IndexFunc(chain[1:], func(cert *x509.Certificate) bool { return pki.Fingerprint(cert) == fingerprint })
	if i < 0 {
		return greeting{}, wrongCA(fmt.Sprintf("its certificate is from %q, which is not the CA that is pinned, %.12s", chain[0].Issuer, fingerprint))
	}
	leaf, g := chain[0], greeting{ca: chain[1+i]}
	// Dates are judged last, when it is known whose clock is wrong.
	if err := verify(leaf, g.ca, slices.MaxFunc([]time.Time{leaf.NotBefore, g.ca.NotBefore}, time.Time.Compare)); err != nil {
		return greeting{}, wrongCA(fmt.Sprintf("it shows the pinned CA, but no API server's certificate from it: %v", err))
	}
	theirs, err := readClock(conn)
	if err != nil {
		return greeting{}, unreachable(err)
	}
	ours := now()
	if !theirs.IsZero() {
		g.ahead = theirs.Sub(ours)
	}
	if g.ahead.Abs() > MaxSkew {
		return greeting{}, skewed(g.ahead, ours)
	}
	if err := verify(leaf, g.ca, ours); err != nil {
		return greeting{}, &failure{cause: fmt.Sprintf("its certificate is not valid now: %v", err), remedy: "on that master, run: bootstrap status --local"}
	}
	return g, nil
}

func verify(leaf, ca *x509.Certificate, at time.Time) error {
	roots := x509.NewCertPool()
	roots.AddCert(ca)
	_, err := leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: serverName, CurrentTime: at})
	return err
}

// readClock takes any answer, so it works where anonymous requests are refused. It is zero if the answer has no date.
func readClock(conn net.Conn) (time.Time, error) {
	if _, err := fmt.Fprintf(conn, "GET /version HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n", serverName); err != nil {
		return time.Time{}, err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return time.Time{}, err
	}
	_ = response.Body.Close()
	date, _ := http.ParseTime(response.Header.Get("Date"))
	return date, nil
}
