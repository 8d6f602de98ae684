package render

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func withKey(secret string) string {
	return "api: {endpoint: api.example.com, dns: {provider: rfc2136, credentials: {content: 'k:" + secret + "'}}}"
}

// differing names the files of b that a lacks, or has with other content.
func differing(a, b []File) (names []string) {
	for _, file := range b {
		if !slices.ContainsFunc(a, func(f File) bool { return f.Name == file.Name && bytes.Equal(f.Data, file.Data) }) {
			names = append(names, file.Name)
		}
	}
	return names
}

func TestDNSChangesOnlyTheController(t *testing.T) {
	keyed := must(Manifests(parse(withKey("AAAA"))))
	plain := must(Manifests(parse("api: {endpoint: api.example.com}")))
	for _, c := range []struct {
		from, to []File
		want     string
	}{
		{plain, keyed, "keelson-config.yaml keelson-controller-files.yaml keelson-controller-secrets.yaml keelson-controller.yaml"},
		{plain, must(Manifests(parse("api: {endpoint: api.example.com, dns: {provider: manual}}"))), "keelson-config.yaml"},
		{keyed, must(Manifests(parse(withKey("BBBB")))), "keelson-config.yaml keelson-controller-secrets.yaml keelson-controller.yaml"},
		{keyed, must(Manifests(parse(withKey("AAAA")).Stored())), ""},
	} {
		if got := strings.Join(differing(c.from, c.to), " "); got != c.want {
			t.Errorf("%s differ, want %s", got, c.want)
		}
	}
	if _, err := Manifests(parse(withKey("AAAA") + "\ncomponents: {keelson-controller: {extraVolumes: [{name: a, hostPath: /a, mountPath: /etc/keelson}]}}")); err == nil {
		t.Error("a volume may hide the DNS settings")
	}
}

func TestDNSCredentialsInTheAssetDirectory(t *testing.T) {
	const secret = "aHVudGVyMg=="
	dir, cfg := t.TempDir(), parse(withKey(secret))
	for _, name := range must(Write(dir, cfg, Options{})).Written {
		path := filepath.Join(dir, name)
		if holds := bytes.Contains(must(os.ReadFile(path)), []byte(secret)); holds != (name == ConfigFile) || holds && must(os.Stat(path)).Mode() != 0o600 {
			t.Errorf("%s holds the secret: %t", name, holds)
		}
	}
	if _, err := Write(t.TempDir(), cfg.Stored(), Options{}); err == nil || !strings.Contains(err.Error(), "has only a digest") {
		t.Errorf("a new cluster from the stored configuration: %v", err)
	}
}

func TestManualRecordsAreNamed(t *testing.T) {
	const nodes = "\nnodes: [{name: a, address: 192.0.2.1, role: control-plane}, {name: b, address: 192.0.2.2, role: api}, {name: c, address: 192.0.2.3}]"
	for body, want := range map[string]string{
		"}}" + nodes: ":\n    api.example.com. 30 IN A 192.0.2.1\n    api.example.com. 30 IN A 192.0.2.2",
		", loadBalancer: lb.example, ttl: 60}}" + nodes: ":\n    api.example.com. 60 IN CNAME lb.example.",
		"}}": "start and status will print them",
	} {
		warnings := must(Write(t.TempDir(), parse("api: {endpoint: api.example.com, dns: {provider: manual"+body), Options{})).Warnings
		if !strings.HasSuffix(warnings.Error(), want) {
			t.Errorf("%v\nwant%s", warnings, want)
		}
	}
}
