package manifest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"keelson.dev/keelson/internal/manifest"
)

func object(kind, name string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: %s\nmetadata: {name: %s}\n", kind, name)
}

func TestDirectoryIsReadInOrderOfNeed(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(
		strings.ReplaceAll(object("Widget", "w")+"---\n"+object("CustomResourceDefinition", "widgets"), "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for name, content := range map[string]string{
		"a.yaml":     "# nothing\n---\n" + object("ValidatingWebhookConfiguration", "hook") + "---\n",
		"b.YML":      wide,
		"sub/c.json": `{"apiVersion":"v1","kind":"List","items":[{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"n"}}]}`,
		"d.yaml":     object("Secret", "s") + "---\ndata: {password: hunter2}\n",
		"e.yaml~":    object("Pod", "backup"),
		".f.yaml":    object("Pod", "hidden"),
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	objects, failures := manifest.ReadDir(dir)
	manifest.Sort(objects)
	if got, want := fmt.Sprint(objects), "[Namespace n CustomResourceDefinition widgets Widget w ValidatingWebhookConfiguration hook]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if text := fmt.Sprint(failures); len(failures) != 1 || !strings.Contains(text, "d.yaml, document 2") || strings.Contains(text, "hunter2") {
		t.Errorf("want one failure that names d.yaml's second document without quoting it, got %s", text)
	}
}
