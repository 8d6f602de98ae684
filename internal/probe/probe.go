// Package probe asks local servers whether they are well, with a component's own credentials.
package probe

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
)

// Trust names the files for one TLS connection. They are read for each connection, so a renewal needs no restart.
type Trust struct {
	CA string
	// Client holds a certificate and its key. If it does not exist the connection is anonymous.
	Client string
	// Key is empty unless the key has a file of its own.
	Key        string
	ServerName string
}

// Every API server and etcd member has this name, because their clients all dial the proxy.
const loopback = "127.0.0.1"

const dialLimit = 10 * time.Second

// API returns how a component talks to an API server.
func API(root layout.Root, name component.Name) Trust {
	dir := layout.Credentials(string(name))
	return Trust{CA: root.Path(dir, layout.CAFile), Client: root.Path(dir, layout.ClientFile), ServerName: loopback}
}

// Etcd returns how a component talks to an etcd member.
func Etcd(root layout.Root, name component.Name) Trust {
	dir := layout.Credentials(string(name))
	return Trust{CA: root.Path(dir, layout.EtcdCAFile), Client: root.Path(dir, layout.EtcdClientFile), ServerName: loopback}
}

// Config reads the files.
func (t Trust) Config() (*tls.Config, error) {
	authority, err := os.ReadFile(t.CA)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: t.ServerName, MinVersion: tls.VersionTLS12}
	if !config.RootCAs.AppendCertsFromPEM(authority) {
		return nil, fmt.Errorf("%s holds no certificate", t.CA)
	}
	pair, err := os.ReadFile(t.Client)
	if errors.Is(err, fs.ErrNotExist) {
		return config, nil
	}
	key := pair
	if t.Key != "" && err == nil {
		key, err = os.ReadFile(t.Key)
	}
	certificate, parseErr := tls.X509KeyPair(pair, key)
	if err = errors.Join(err, parseErr); err != nil {
		return nil, fmt.Errorf("%s: %w", t.Client, err)
	}
	config.Certificates = []tls.Certificate{certificate}
	return config, nil
}

// Dial returns nil if something takes a connection at host:port within the limit.
func Dial(ctx context.Context, address string, limit time.Duration) error {
	connection, err := (&net.Dialer{Timeout: limit}).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return connection.Close()
}

// Client keeps its connections open, and never uses a proxy from the environment.
type Client struct{ *http.Client }

// NewClient returns a client that uses trust for https addresses.
func NewClient(trust Trust) Client {
	return Client{&http.Client{Transport: &renewing{trust: trust}}}
}

func newTransport(trust Trust) *http.Transport {
	return &http.Transport{
		MaxIdleConnsPerHost: 1,
		// A server that has left the list is probed no more, and would keep its connection for a minute and a half.
		IdleConnTimeout: 15 * time.Second,
		DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			config, err := trust.Config()
			if err != nil {
				return nil, err
			}
			// The transport lets a dial outlive its request, and nothing else would end one to a silent server.
			ctx, cancel := context.WithTimeout(ctx, dialLimit)
			defer cancel()
			return (&tls.Dialer{Config: config}).DialContext(ctx, network, address)
		},
	}
}

// Check returns nil if the address answers 200, and otherwise says what is wrong in one line.
func (c Client) Check(ctx context.Context, url string) error {
	_, err := c.Call(ctx, http.MethodGet, url, nil)
	return err
}

// Call sends one request, with a JSON body if there is one, and returns the body of a 200 answer.
func (c Client) Call(ctx context.Context, method, url string, body io.Reader) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := c.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	if err != nil || response.StatusCode == http.StatusOK {
		return answer, err
	}
	return nil, &StatusError{URL: url, Code: response.StatusCode, Failed: failedChecks(string(answer))}
}

// StatusError is an answer other than 200.
type StatusError struct {
	URL  string
	Code int
	// Failed names the checks that a health page lists as failing.
	Failed []string
}

func (e *StatusError) Error() string {
	text := fmt.Sprintf("%s answered %d %s", e.URL, e.Code, http.StatusText(e.Code))
	if len(e.Failed) > 0 {
		text += " (" + strings.Join(e.Failed, ", ") + ")"
	}
	return text
}

// failedChecks picks the names of the failing checks out of a Kubernetes or etcd health page.
func failedChecks(page string) []string {
	var names []string
	for line := range strings.Lines(page) {
		if rest, failed := strings.CutPrefix(line, "[-]"); failed {
			name, _, _ := strings.Cut(rest, " ")
			names = append(names, name)
		}
	}
	return names
}
