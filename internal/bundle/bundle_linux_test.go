package bundle

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
)

func TestScrub(t *testing.T) {
	for _, text := range []string{
		"-----BEGIN EC PRIVATE KEY-----\nhunter2\n-----END EC PRIVATE KEY-----\nkept",
		`"-----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY-----" kept`,
		"kept -----BEGIN RSA PRIVATE KEY-----\nhunter2",
		"AAAAhunter2\nhunter2==\n-----END PRIVATE KEY-----\nkept",
		"client-key-data: LS0tLS1CRUdJTiBhunter2 kept",
		"Authorization: Bearer hunter2.abcdef kept",
		"token eyJhbGciOiJSUzI1.hunter2hunter2.sig kept",
		"https://user:hunter2@p@kept.example.com/",
		"--oidc-client-secret=hunter2 --token-auth-file=kept",
		"GET /x?access_token=hunter2&kept",
	} {
		if got := string(scrub([]byte(text))); strings.Contains(got, "hunter2") || strings.Contains(got, "PRIVATE") || !strings.Contains(got, "kept") {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestNodeFilesHoldNoSecret(t *testing.T) {
	root := layout.Root(t.TempDir())
	for path, content := range map[string]string{
		layout.Manifests + "/a.yaml":                      "spec: {containers: [{image: the-image, env: [{name: PASSWORD, value: hunter2}]}]}",
		layout.InactiveManifests + "/broken.yaml":         "value: [hunter2",
		layout.CheckpointSecrets + "/kube-system/a/b/key": "hunter2",
		layout.Records + "/a.json":                        "hunter2",
		"/var/log/pods/kube-system_etcd-abc_1/etcd/0.log": "T stderr F dial https://me:hunter2@the-peer\n",
	} {
		if err := durable.WriteFile(root.Path(path), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var b Bundle
	b.addNodeFiles(root)
	b.Miss("the cluster", errors.New("https://me:hunter2@the-api is down"))
	archive, err := b.Archive(time.Now())
	if err != nil {
		t.Fatal(err)
	}
	reader, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		t.Fatal(err)
	}
	content, _ := io.ReadAll(reader)
	for part, want := range map[string]bool{"hunter2": false, "the-image": true, "the-peer": true, "the-api is down": true, "broken.yaml: it is not valid": true} {
		if bytes.Contains(content, []byte(part)) != want {
			t.Errorf("%q in the bundle: want %v", part, want)
		}
	}
}

func TestDigestsAreRemoved(t *testing.T) {
	got, err := redacted([]byte("{files: [{path: /kept, digest: hunter2}], annotations: {keelson.dev/files: hunter2}}"))
	if err != nil || bytes.Contains(got, []byte("hunter2")) || !bytes.Contains(got, []byte("/kept")) {
		t.Errorf("%s, %v", got, err)
	}
}
