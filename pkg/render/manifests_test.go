package render

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/kubernetes/scheme"

	"keelson.dev/keelson/pkg/config"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func parse(body string) *config.Cluster {
	return must(config.Parse("c.yaml", []byte("apiVersion: keelson.dev/v1\nkind: Cluster\n"+body)))
}

// TestGolden keeps the default cluster's manifests in full, and of the others only the files that differ from those.
func TestGolden(t *testing.T) {
	strict := serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()
	defaults := must(Manifests(parse("")))
	for _, name := range []string{"default", "full", "ipv6"} {
		var got []byte
		for _, file := range must(Manifests(must(config.Load(filepath.Join("testdata", name, "cluster.yaml"))))) {
			for document := range bytes.SplitSeq(file.Data, []byte("\n"+documentSeparator)) {
				if _, _, err := strict.Decode(document, nil, nil); err != nil {
					t.Errorf("%s, %s: %v", name, file.Name, err)
				}
			}
			if name == "default" || !slices.ContainsFunc(defaults, func(f File) bool { return bytes.Equal(f.Data, file.Data) }) {
				got = slices.Concat(got, []byte("-- "+file.Name+" --\n"), file.Data)
			}
		}
		golden := filepath.Join("testdata", name, "manifests.golden")
		if *update {
			if err := os.WriteFile(golden, got, 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if difference := diff.Diff(golden, must(os.ReadFile(golden)), "rendered", got); difference != nil {
			t.Errorf("%s\nif this is meant: go test ./pkg/render -update", difference)
		}
	}
}

func TestEveryComponentTakesEverySetting(t *testing.T) {
	for _, name := range config.ComponentNames() {
		if !parse("").Runs(name) {
			continue
		}
		files := must(Manifests(parse("components:\n  " + name + `:
    image: example.com/own:tag
    extraArgs: [--own=$1]
    extraVolumes: [{name: own, hostPath: /srv/own, mountPath: /own}]
    files: [{path: /etc/own, content: text}]
    resources: {limits: {memory: 3Gi}}
    patches: [{metadata: {labels: {own: label}}}]`)))
		manifest := files[slices.IndexFunc(files, func(f File) bool { return f.Name == name+".yaml" })].Data
		for _, want := range []string{"example.com/own:tag", "--own=$$1", "/srv/own", "/etc/own", FilesAnnotation, "3Gi", "own: label"} {
			if !bytes.Contains(manifest, []byte(want)) {
				t.Errorf("%s lacks %s", name, want)
			}
		}
	}
}

func TestStoredConfigurationRendersAllButTheSecrets(t *testing.T) {
	cfg := must(config.Load("testdata/full/cluster.yaml"))
	want := slices.DeleteFunc(must(Manifests(cfg)), func(f File) bool { return f.Secret })
	got := must(Manifests(must(config.Parse("stored", must(cfg.Stored().Marshal())))))
	if !slices.EqualFunc(got, want, func(a, b File) bool {
		return bytes.Equal(a.Data, b.Data) && !bytes.Contains(a.Data, []byte("swordfish"))
	}) {
		t.Error("the manifests differ, or one shows the secret")
	}
}

func TestSettingsThatCannotWork(t *testing.T) {
	pod := func(spec string) string { return "patches: [{spec: {template: {spec: " + spec + "}}}]" }
	for settings, want := range map[string]string{
		"files: [{path: /etc/kubernetes/pki/etcd/a, content: b}]":   "collides",
		"extraVolumes: [{name: data, hostPath: /a, mountPath: /b}]": "own volumes",
		"patches: [{metadata: {name: other}}]":                      "must remain the DaemonSet",
		pod("{hostNetwork: false}"):                                 "host network",
		pod("{containers: [{image: a}]}"):                           "merge key",
		pod("{containers: [{name: ectd, args: [a]}]}"):              "without an image",
		pod("{containers: [{name: etcd, $patch: delete}]}"):         "removes the container",
		pod("{containers: [{name: etcd, command: [etcd]}]}"):        "baton",
		pod("{containers: [{name: etcd, args: [--a]}]}"):            "identity",
		pod("{volumes: [{name: data, hostPath: {path: /a}}]}"):      "identity",
	} {
		_, err := Manifests(parse("components: {etcd: {" + settings + "}}"))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "c.yaml:3: components.etcd.") {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}
