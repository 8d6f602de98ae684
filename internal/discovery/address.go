package discovery

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"keelson.dev/keelson/internal/layout"
)

// ParseAddresses gives each HOST[:PORT] the form host:port, and drops repetitions. An https:// in front is allowed.
func ParseAddresses(entries []string) ([]string, error) {
	var addresses []string
	for _, entry := range entries {
		text := strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(entry), "https://"), "/")
		host, port, err := net.SplitHostPort(text)
		if err != nil {
			host, port = strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"), strconv.Itoa(layout.APIPort)
		}
		_, notIP := netip.ParseAddr(host)
		notName := validation.IsDNS1123Subdomain(strings.ToLower(strings.TrimSuffix(host, ".")))
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || notIP != nil && len(notName) > 0 {
			return nil, fmt.Errorf("%.60q is not an address of the form HOST[:PORT]", entry)
		}
		if address := net.JoinHostPort(host, port); !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	if len(addresses) == 0 {
		return nil, errors.New("no address was given")
	}
	return addresses, nil
}
