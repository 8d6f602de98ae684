package credentials

import (
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/pkg/pki"
)

func TestNewNamesChangeOnlyTheAPICertificate(t *testing.T) {
	dir, _ := assets(t)
	first := node
	first.AltNames = []string{"declared.test", "flag.test"}
	root := install(t, dir, first)
	next := Renamed(Renamed(first, first.SharedNames, []string{"declared.test"}), []string{"api.test", "kubernetes"}, []string{"other.test"})
	if changed := must(Ensure(root, next, now)); !slices.Equal(changed, []string{APICertificate}) {
		t.Errorf("wrote %q", changed)
	}
	names := pki.Names(must(pki.ParseCerts(must(os.ReadFile(root.Path(APICertificate)))))[0])
	if fmt.Sprint(names) != "[127.0.0.1 192.0.2.11 api.test flag.test kubernetes n1 other.test]" || !slices.Equal(names, APINames(next)) {
		t.Errorf("it is for %v, and should be for %v", names, APINames(next))
	}
}

func TestPermitsHeedsTheWholeChain(t *testing.T) {
	dir, corporate := assets(t)
	template := *corporate.Cert
	template.ExcludedDNSDomains = []string{"forbidden.test"}
	constrained := must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, &template, &template, corporate.Key.Public(), corporate.Key))))
	put(t, dir+"/tls/ca.crt", pki.EncodeCerts(must(pki.ParseCerts(must(os.ReadFile(dir + "/tls/ca.crt"))))[0], constrained))
	root := install(t, dir, node)
	if err := Permits(root, node, []string{"api.test", "192.0.2.1"}, now); err != nil {
		t.Error(err)
	}
	if err := Permits(root, node, []string{"api.test", "api.forbidden.test"}, now); err == nil || !strings.Contains(err.Error(), "api.forbidden.test") {
		t.Errorf("got %v", err)
	}
	if err := Permits(layout.Root(t.TempDir()), node, []string{"api.test"}, now); !errors.Is(err, ErrNoAuthority) {
		t.Errorf("with no CA: %v", err)
	}
}
