package render

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/pki"
)

func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = string(must(os.ReadFile(filepath.Join(dir, name))))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func put(t *testing.T, dir, name, text string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestKeysArePrivateAndStay(t *testing.T) {
	dir := t.TempDir()
	must(Write(dir, parse(""), Options{}))
	for name, text := range contents(t, dir) {
		secret := strings.Contains(text, "PRIVATE KEY") || strings.HasPrefix(name, "auth/") || name == EncryptionConfig
		if mode := must(os.Stat(filepath.Join(dir, name))).Mode(); secret && (mode != 0o600 || strings.Contains(name, "manifests/")) {
			t.Errorf("%s holds a key and has mode %v", name, mode)
		}
	}
	if again := must(Write(dir, parse(""), Options{})); len(again.Written) > 0 {
		t.Errorf("a second run wrote %v", again.Written)
	}
	renamed := must(Write(dir, parse("api: {altNames: [a.example]}"), Options{}))
	if want := []string{APIServer.Cert(), "manifests/keelson-config.yaml", ConfigFile}; !slices.Equal(renamed.Written, want) {
		t.Errorf("a new name wrote %v", renamed.Written)
	}
	cert := must(pki.ParseCerts([]byte(contents(t, dir)[APIServer.Cert()])))[0]
	for _, name := range []string{"a.example", "localhost", "127.0.0.1", "::1", "10.3.0.1", "kubernetes.default.svc.cluster.local"} {
		if err := cert.VerifyHostname(name); err != nil {
			t.Error(err)
		}
	}
	later := must(Write(dir, parse(""), Options{Now: time.Now().Add(2 * pki.Year)}))
	if len(later.NewKeys) > 0 || !slices.Contains(later.Written, Admin.Cert()) || slices.Contains(later.Written, CA.Cert()) {
		t.Errorf("two years later it wrote %v", later.Written)
	}
}

func TestDamageIsRefusedAndNothingIsWritten(t *testing.T) {
	whole := t.TempDir()
	must(Write(whole, parse(""), Options{}))
	halve := func(name string) error { return os.Truncate(name, must(os.Stat(name)).Size()/2) }
	empty := func(name string) error { return os.Truncate(name, 0) }
	for _, c := range []struct {
		name   string
		damage func(string) error
	}{
		{CA.Key(), halve}, {CA.Key(), os.Remove}, {CA.Cert(), halve}, {CA.Cert(), os.Remove}, {Admin.Key(), empty},
		{EtcdCA.Key(), empty}, {ServiceAccount.Key(), os.Remove}, {EncryptionConfig, halve}, {EncryptionConfig, empty}, {indexFile, halve},
	} {
		dir := t.TempDir()
		for _, err := range []error{os.CopyFS(dir, os.DirFS(whole)), c.damage(filepath.Join(dir, c.name))} {
			if err != nil {
				t.Fatal(err)
			}
		}
		before := contents(t, dir)
		if _, err := Write(dir, parse("name: other"), Options{}); err == nil || !strings.Contains(err.Error(), c.name) {
			t.Errorf("%s: got %v", c.name, err)
		}
		if !maps.Equal(before, contents(t, dir)) {
			t.Errorf("%s: the refusal changed files", c.name)
		}
	}
}

func TestARenderCutShortIsFinished(t *testing.T) {
	cfg := parse("")
	p := must(makePlan(t.TempDir(), cfg, Options{Now: time.Now()}))
	for written := range p.files {
		if !strings.HasPrefix(p.files[written].Name, "tls/") {
			continue
		}
		dir := t.TempDir()
		part := *p
		part.dir, part.files = dir, p.files[:written]
		for _, err := range []error{part.carryOut(), index{Format: indexFormat, Unfinished: true, Files: p.names()}.write(dir)} {
			if err != nil {
				t.Fatal(err)
			}
		}
		if _, err := Open(dir); err == nil {
			t.Errorf("opened after %d files", written)
		}
		result := must(Write(dir, cfg, Options{}))
		if slices.ContainsFunc(part.files, func(f File) bool { return slices.Contains(result.Written, f.Name) }) {
			t.Errorf("after %d files it wrote %v", written, result.Written)
		}
		must(Open(dir))
	}
}

func TestRendersAtOnceShareOneCA(t *testing.T) {
	dir, cfg := filepath.Join(t.TempDir(), "new"), parse("")
	var results [3]Result
	var group sync.WaitGroup
	for i := range results {
		group.Go(func() { results[i] = must(Write(dir, cfg, Options{})) })
	}
	group.Wait()
	if results[0].CAFingerprint != results[1].CAFingerprint || results[0].CAFingerprint != results[2].CAFingerprint {
		t.Error("they made different CAs")
	}
}

func TestUsersOwnCredentials(t *testing.T) {
	given, dir := t.TempDir(), t.TempDir()
	ca, key := must(pki.NewAuthority("own", time.Now())), must(pki.NewKey())
	client := must(ca.Issue(pki.Request{CommonName: "client", Client: true}, key, time.Now()))
	put(t, given, "ca.pem", string(pki.EncodeCerts(ca.Cert))+string(must(pki.EncodeKey(ca.Key))))
	put(t, given, "client.pem", string(pki.EncodeCerts(client))+string(must(pki.EncodeKey(key))))
	caPath, clientPath := filepath.Join(given, "ca.pem"), filepath.Join(given, "client.pem")
	own := Options{CACertificatePath: caPath, CAPrivateKeyPath: caPath}
	cfg := must(config.Options{Flags: config.Flags{
		EtcdServers: "https://192.0.2.5:2379,etcd.example", EtcdCAPath: caPath, EtcdCertificatePath: clientPath, EtcdPrivateKeyPath: clientPath,
	}}.Load(""))
	must(Write(dir, cfg, own))
	files := contents(t, dir)
	if only := string(pki.EncodeCerts(ca.Cert)); files[CA.Cert()] != only || files[EtcdCA.Cert()] != only || files[EtcdClient.Key()] == "" {
		t.Error("tls/ does not hold what was given")
	}
	if files["manifests/etcd.yaml"] != "" || !strings.Contains(files["manifests/kube-apiserver.yaml"], "--etcd-servers=https://192.0.2.5:2379,https://etcd.example:2379") {
		t.Error("the manifests do not use the external etcd")
	}
	if again := must(Write(dir, must(Open(dir)).Config, Options{})); len(again.Written) > 0 {
		t.Errorf("rendering from cluster.yaml wrote %v", again.Written)
	}
	other := t.TempDir()
	must(Write(other, parse(""), Options{}))
	if _, err := Write(other, parse(""), own); err == nil || !strings.Contains(err.Error(), "different CA") {
		t.Errorf("got %v", err)
	}
}

func TestSetServerLastsUntilTheConfigurationNamesOne(t *testing.T) {
	const server = "https://[2001:db8::1]:6443"
	dir := t.TempDir()
	must(Write(dir, parse(""), Options{}))
	if err := SetServer(dir, server); err != nil {
		t.Fatal(err)
	}
	if again := must(Write(dir, parse(""), Options{})); again.Server != server || len(again.Written) > 0 {
		t.Errorf("got %+v", again)
	}
	must(Write(dir, parse("api: {endpoint: a.example}"), Options{}))
	if !strings.Contains(contents(t, dir)[KubeletKubeconfig], "https://a.example:6443") {
		t.Error("the endpoint did not win")
	}
}
