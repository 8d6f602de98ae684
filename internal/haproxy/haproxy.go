// Package haproxy writes the configuration of a load balancer for the API servers.
package haproxy

import (
	_ "embed"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"unicode"

	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/pkg/config"
)

// Server is one API server.
type Server struct {
	Name    string         `json:"name"`
	Address netip.AddrPort `json:"address"`
}

// At returns the API server of a node.
func At(name string, address netip.Addr) Server {
	return Server{Name: name, Address: netip.AddrPortFrom(address, layout.APIPort)}
}

// Declared returns the API servers among a configuration's nodes.
func Declared(cfg *config.Cluster) ([]Server, error) {
	var servers []Server
	for _, node := range cfg.Nodes {
		if node.Role != config.RoleControlPlane && node.Role != config.RoleAPI {
			continue
		}
		if !node.Address.IsValid() {
			return nil, fmt.Errorf("node %s has no address\n  give it one, or leave out --config to ask the running cluster", node.Name)
		}
		servers = append(servers, At(node.Name, node.Address))
	}
	if len(servers) == 0 {
		return nil, errors.New("the configuration declares no node with the role control-plane or api\n  list them under nodes, or leave out --config to ask the running cluster")
	}
	return servers, nil
}

// Options say how HAProxy runs on its machine.
type Options struct {
	// Binds are each PORT, :PORT or IP:PORT. With none, HAProxy listens on all addresses, at the endpoint's port.
	Binds []string
	// User is whom HAProxy becomes. Empty leaves it as it was started.
	User string
	// CAFile and ClientFile are paths on HAProxy's machine, for its checks. Either may be empty.
	CAFile, ClientFile string
}

var userName = regexp.MustCompile(`^(\w[\w.-]*)?$`)

// Check finds what is wrong with the options before any cluster is asked.
func (o Options) Check() error {
	for _, bind := range o.Binds {
		if _, err := parseBind(bind, false); err != nil {
			return err
		}
	}
	if !userName.MatchString(o.User) {
		return fmt.Errorf("--user %q is not the name of a user", o.User)
	}
	for _, file := range []string{o.CAFile, o.ClientFile} {
		if strings.ContainsFunc(file, unicode.IsControl) {
			return fmt.Errorf("the path %q has a control character", file)
		}
	}
	return nil
}

// parseBind returns the arguments of HAProxy's bind. A machine without IPv6 cannot open a socket for both families.
func parseBind(text string, ipv6 bool) (string, error) {
	if at, err := netip.ParseAddrPort(text); err == nil && at.Port() != 0 && at.Addr().Zone() == "" {
		if at.Addr() == netip.IPv6Unspecified() {
			return at.String() + " v4v6", nil
		}
		return at.String(), nil
	}
	port, err := strconv.ParseUint(strings.TrimPrefix(text, ":"), 10, 16)
	switch {
	case err != nil || port == 0:
		return "", fmt.Errorf("--bind %q is not of the form PORT or IP:PORT, such as 6443, 192.0.2.1:6443 or [2001:db8::1]:6443", text)
	case ipv6:
		return fmt.Sprintf("[::]:%d v4v6", port), nil
	}
	return fmt.Sprintf(":%d", port), nil
}

// Cluster is what HAProxy stands in front of.
type Cluster struct {
	// Endpoint is of the form host:port, or empty.
	Endpoint string
	Servers  []Server
	// IPv6 says that the cluster has that family, even if its servers' own addresses do not.
	IPv6 bool
}

//go:embed haproxy.cfg.tmpl
var text string

// Within single quotes HAProxy expands nothing, and only the quote itself needs care.
var file = template.Must(template.New("").Funcs(template.FuncMap{
	"quote": func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" },
}).Parse(text))

// Config returns a whole haproxy.cfg. The same servers give the same text, in whatever order they come.
func Config(c Cluster, o Options) (string, error) {
	if err := o.Check(); err != nil {
		return "", err
	}
	if len(c.Servers) == 0 {
		return "", errors.New("the cluster lists no API server\n  run: bootstrap status")
	}
	host, port, err := net.SplitHostPort(c.Endpoint)
	if err != nil {
		port = strconv.Itoa(layout.APIPort)
	}
	ipv6 := c.IPv6 || strings.Contains(host, ":") || slices.ContainsFunc(c.Servers, func(s Server) bool { return s.Address.Addr().Is6() })
	asked := o.Binds
	if o.Binds = nil; len(asked) == 0 {
		asked = []string{port}
	}
	for _, bind := range asked {
		if bind, err = parseBind(bind, ipv6); err != nil {
			return "", err
		}
		if !slices.Contains(o.Binds, bind) {
			o.Binds = append(o.Binds, bind)
		}
	}
	var out strings.Builder
	err = file.Execute(&out, struct {
		Options
		Ready   string
		Servers []Server
	}{o, layout.APIReady, slices.SortedFunc(slices.Values(c.Servers), func(a, b Server) int { return strings.Compare(a.Name, b.Name) })})
	return out.String(), err
}
