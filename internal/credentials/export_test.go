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
	put(t, root.Path(kubeletCA.key()), nil)
	if _, err := Export(root, node); err == nil {
		t.Error("a damaged key is passed on")
	}
}
