package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"
)

// The functions here return a value's canonical form, or an error that reads on from the value.

var (
	dnsLabel      = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	digitsAndDots = regexp.MustCompile(`^[0-9]+(\.[0-9]+){2,}$`)

	labelValue    = matching(`^[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$`, "must be at most 63 letters, digits, '-', '_' and '.', and begin and end with a letter or digit")
	objectName    = matching(dnsLabel.String(), "must be at most 63 lower-case letters, digits and '-', and begin and end with a letter or digit")
	interfaceName = matching(`^[A-Za-z0-9_][A-Za-z0-9_.@-]{0,14}$`, "is not the name of a network interface, such as eth1")
)

func matching(pattern, message string) func(string) (string, error) {
	expression := regexp.MustCompile(pattern)
	return func(value string) (string, error) {
		if !expression.MatchString(value) {
			return "", errors.New(message)
		}
		return value, nil
	}
}

func dnsName(text string) (string, error) {
	name := strings.TrimSuffix(strings.ToLower(strings.TrimSpace(text)), ".")
	for _, r := range name {
		if (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '.' {
			return "", fmt.Errorf("contains %q, and a DNS name has only ASCII letters, digits, '-' and '.'", r)
		}
	}
	for label := range strings.SplitSeq(name, ".") {
		if !dnsLabel.MatchString(label) {
			return "", errors.New("is not a DNS name: each part has 1 to 63 characters, and begins and ends with a letter or digit")
		}
	}
	if len(name) > 253 {
		return "", errors.New("is longer than a DNS name's 253 characters")
	}
	return name, nil
}

// NodeName returns a node's name as Kubernetes will know it, in lower case, or says why it cannot be one.
func NodeName(text string) (string, error) {
	name, err := dnsName(text)
	if err == nil && len(name) > 63 {
		return "", errors.New("is longer than the 63 characters of a node's hostname label")
	}
	return name, err
}

// AltName returns the canonical form of a name for a certificate: an address, a DNS name or a wildcard.
func AltName(text string) (string, error) {
	text = strings.TrimSpace(text)
	if domain, ok := strings.CutPrefix(text, "*."); ok {
		name, err := dnsName(domain)
		return "*." + name, err
	}
	if strings.Contains(text, "://") {
		return "", errors.New("is a URL, and a certificate holds only the host's name")
	}
	if host, _, err := net.SplitHostPort(text); err == nil {
		return "", fmt.Errorf("has a port, and a certificate holds only the name: write %s", host)
	}
	if strings.Contains(text, ",") {
		return "", errors.New("contains a comma; give each name as an item of its own")
	}
	return hostName(text)
}

func hostName(text string) (string, error) {
	if strings.Contains(text, ":") || digitsAndDots.MatchString(text) {
		address, err := parseAddress(text)
		return address.String(), err
	}
	return dnsName(text)
}

func parseAddress(text string) (netip.Addr, error) {
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	address, err := netip.ParseAddr(text)
	if prefix, prefixErr := netip.ParsePrefix(text); prefixErr == nil {
		return address, fmt.Errorf("is not a plain IP address: write %s", prefix.Addr())
	}
	switch address = address.Unmap(); {
	case err != nil:
		return address, errors.New("is not an IP address")
	case address.Zone() != "":
		return address, errors.New("has a zone, which means nothing on another machine")
	case address.IsUnspecified() || address.IsMulticast():
		return address, errors.New("is not the address of a machine")
	}
	return address, nil
}

func parseRange(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
	if err != nil || prefix.Addr().Is4In6() {
		return prefix, errors.New("is not an address range such as 10.2.0.0/16 or fd00:10:2::/56")
	}
	if prefix != prefix.Masked() {
		return prefix, fmt.Errorf("does not begin at the start of its range; did you mean %s?", prefix.Masked())
	}
	return prefix, nil
}

// hostPort reads a server as people type it: with or without https://, a port, brackets or a final slash.
func hostPort(text string, defaultPort int) (string, error) {
	text = strings.TrimSpace(text)
	if scheme, rest, ok := strings.Cut(text, "://"); ok {
		if !strings.EqualFold(scheme, "https") {
			return "", errors.New("must use https")
		}
		text = rest
	}
	if text = strings.TrimSuffix(text, "/"); strings.ContainsAny(text, "/?#@") {
		return "", errors.New("must be only a host and a port, with no user, path or query")
	}
	host, port := text, defaultPort
	if name, digits, err := net.SplitHostPort(text); err == nil {
		number, err := strconv.ParseUint(digits, 10, 16)
		if err != nil || number == 0 {
			return "", errors.New("has a port that is not between 1 and 65535")
		}
		host, port = name, int(number)
	}
	host, err := hostName(host)
	return net.JoinHostPort(host, strconv.Itoa(port)), err
}

func httpURL(text string) (string, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", errors.New("is not an http:// or https:// URL")
	}
	return text, nil
}

func absolutePath(text string) (string, error) {
	if !path.IsAbs(text) || strings.Contains(text+"/", "/../") || strings.ContainsAny(text, ":\x00\n") {
		return "", errors.New("must be an absolute path, without .. or a colon")
	}
	return path.Clean(text), nil
}
