package credentials

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/internal/layout"
)

func TestExportGivesBackTheAssets(t *testing.T) {
	dir, _ := assets(t)
	root := layout.Root(t.TempDir())
	must(0, InstallAuthorities(root, dir))
	files := must(Export(root, node))
	for _, name := range strings.Fields("ca.crt ca.key front-proxy-ca.crt front-proxy-ca.key kubelet-ca.crt kubelet-ca.key etcd/ca.crt etcd/ca.key service-account.key encryption.yaml") {
		// ca.crt has the chain of an intermediate, which the node's file of that name lacks.
		if !bytes.Equal(files["tls/"+name], must(os.ReadFile(filepath.Join(dir, "tls", name)))) {
			t.Errorf("tls/%s differs", name)
		}
	}
	if len(files) != 11 {
		t.Errorf("it gives %d files", len(files))
	}
	old := []byte("kind: EncryptionConfiguration\napiVersion: apiserver.config.k8s.io/v1\nresources: [{resources: [secrets], providers: [{secretbox: {keys: [{name: key1, secret: " +
		strings.Repeat("A", 43) + "=}]}}]}]\n")
	put(t, root.Path(EncryptionFile), old)
	for range 3 {
		must(0, AdvanceEncryption(root, must(Encryption(root)).Hash))
		must(Export(root, node))
	}
	put(t, root.Path(EncryptionFile), old)
	if _, err := Export(root, node); err == nil {
		t.Error("a key from before the last rotation is passed on")
	}
	put(t, root.Path(EncryptionFile), must(os.ReadFile(root.Path(EncryptionSpare))))
	put(t, root.Path(kubeletCA.key()), nil)
	if _, err := Export(root, node); err == nil {
		t.Error("a damaged key is passed on")
	}
}
