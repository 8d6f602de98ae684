package config

import (
	"errors"
	"net"
	"net/netip"
	"net/url"
	"strings"

	"keelson.dev/keelson/internal/outbound"
	"keelson.dev/keelson/pkg/pki"
)

// maxCASize leaves room for two in the one ConfigMap that holds them.
const maxCASize = 256 << 10

func (p *parser) checkHTTPProxy() {
	proxy := p.HTTPProxy
	if proxy == nil {
		return
	}
	p.loadLogin("httpProxy.credentials", proxy.Credentials, outbound.ParseLogin)
	if err := proxy.cleanURL(); err != nil {
		// What comes before an @ is a password.
		p.fail("httpProxy.url", proxy.URL[strings.LastIndex(proxy.URL, "@")+1:], "%v", err)
	}
	for i := range proxy.NoProxy {
		p.require(item("httpProxy.noProxy", i), &proxy.NoProxy[i], noProxyEntry)
	}
	p.loadCA("httpProxy.ca", &proxy.CA)
}

// cleanURL moves a login from the URL to the credentials, which the cluster keeps in a Secret.
func (h *HTTPProxy) cleanURL() error {
	text := strings.TrimSpace(h.URL)
	if _, err := httpURL(text); err != nil {
		if strings.Contains(text, "@") {
			return errors.New("is not an http:// or https:// URL; a password with special characters is easier to give in httpProxy.credentials")
		}
		return err
	}
	u, _ := url.Parse(text) // httpURL has parsed it
	if strings.Trim(u.Path, "/") != "" || strings.ContainsAny(text, "?#") {
		return errors.New("must be only a scheme, a host and a port")
	}
	// The port is written out, because curl would take 1080 where Go takes the scheme's.
	address, err := hostPort(u.Host, map[string]int{"http": 80, "https": 443}[u.Scheme])
	if err != nil {
		return err
	}
	if u.User != nil {
		if h.Credentials != nil {
			return errors.New("has a user, and so has httpProxy.credentials; give only one")
		}
		password, _ := u.User.Password()
		login, err := outbound.ParseLogin(u.User.Username() + ":" + password)
		if err != nil {
			return errors.New("has a login that " + err.Error())
		}
		h.Credentials = &Credentials{Content: login.Text()}
	}
	h.URL = u.Scheme + "://" + address
	return nil
}

func noProxyEntry(text string) (string, error) {
	switch text = strings.ToLower(strings.TrimSpace(text)); {
	case text == "*":
		return text, nil
	case strings.Contains(text, ","):
		return "", errors.New("must be one name, address or range; write a list as [a, b]")
	case strings.Contains(text, "://"):
		return "", errors.New("must be a name, an address or a range, with no scheme")
	case strings.Contains(text, "/"):
		prefix, err := parseRange(text)
		return prefix.String(), err
	}
	if address, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil && address.Zone() == "" {
		return address.String(), nil
	}
	// Not every program knows the asterisk, and all know the leading dot.
	name, below := strings.CutPrefix(strings.TrimPrefix(text, "*"), ".")
	if !below {
		name = text
	}
	entry, err := hostPort(name, 1)
	if _, _, noPort := net.SplitHostPort(name); noPort != nil {
		entry, _, _ = net.SplitHostPort(entry)
	}
	if below {
		entry = "." + entry
	}
	return entry, err
}

// loadCA replaces a local file's name with its certificates, so that the configuration needs nothing beside it.
func (p *parser) loadCA(field string, ca *string) {
	if *ca == "" {
		return
	}
	data, shown := []byte(*ca), ""
	if !strings.Contains(*ca, "-----BEGIN") {
		var err error
		if data, err = readFile(p.Path(*ca), maxCASize); err != nil {
			p.fail(field, *ca, "%s", reason(err))
			return
		}
		shown = *ca
	}
	certs, err := pki.ParseCerts(data)
	switch {
	case len(data) > maxCASize:
		p.fail(field, shown, "is larger than 256 KiB; give only the authorities that the system lacks")
	case holdsPrivateKey(string(data)):
		p.fail(field, shown, "holds a private key; give only the authority's certificate")
	case err != nil:
		p.fail(field, shown, "%v", err)
	default:
		*ca = string(pki.EncodeCerts(certs...))
	}
}

// loadLogin leaves credentials as USER:PASSWORD, or as their digest.
func (p *parser) loadLogin(field string, credentials *Credentials, parse func(string) (outbound.Login, error)) {
	p.loadCredentials(field, credentials, func(text string) (string, error) {
		login, err := parse(text)
		return login.Text(), err
	})
}
