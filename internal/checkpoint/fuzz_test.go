package checkpoint_test

import (
	"encoding/json"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
)

// FuzzText requires that what a user wrote in a Secret or an argument reaches the static pod as it was.
func FuzzText(f *testing.F) {
	for _, text := range []string{"plain", "no", "1e3", "$(A) $$", " a\n\tb \n", "- {a: b}"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			t.Skip()
		}
		parent := shopPod(t, "containers: [{name: web, envFrom: [{secretRef: {name: login}}]}]")
		parent.Spec.Containers[0].Args = []string{text}
		made, err := checkpoint.Of(parent, checkpoint.Sources{Secrets: map[string]*corev1.Secret{"login": {Data: map[string][]byte{"A": []byte(text)}}}})
		if err != nil {
			t.Fatal(err)
		}
		pod, err := made.Pod()
		if err != nil {
			t.Fatal(err)
		}
		if got := pod.Spec.Containers[0]; got.Args[0] != text || got.Env[0].Value != strings.ReplaceAll(text, "$", "$$") {
			t.Fatalf("%q became the argument %q and the value %q", text, got.Args[0], got.Env[0].Value)
		}
	})
}

// FuzzConversion requires that any pod is refused, or becomes one that needs no Secret or ConfigMap.
func FuzzConversion(f *testing.F) {
	f.Add(`{"hostNetwork":true,"containers":[{"name":"etcd","ports":[{"name":"p","containerPort":1}],"livenessProbe":{"httpGet":{"port":"p"}}}]}`)
	f.Add(`{"containers":[{"name":"a","envFrom":[{"prefix":"X","configMapRef":{"name":"settings"}}],"env":[{"name":"U","valueFrom":{"secretKeyRef":{"name":"login","key":"user"}}}]}]}`)
	f.Add(`{"securityContext":{"fsGroup":7},"volumes":[{"name":"v","secret":{"secretName":"login","items":[{"key":"user","path":"a/b","mode":256}]}}]}`)
	f.Add(`{"volumes":[{"name":"v","projected":{"sources":[{"configMap":{"name":"x","optional":true}},{"downwardAPI":{"items":[{"path":"l","fieldRef":{"fieldPath":"metadata.labels['app']"}}]}}]}}]}`)
	f.Fuzz(func(t *testing.T, spec string) {
		parent := shopPod(t, "{}")
		if json.Unmarshal([]byte(spec), &parent.Spec) != nil || !hasOneSourceEach(parent.Spec) {
			t.Skip()
		}
		before := parent.DeepCopy()
		if made, err := checkpoint.Of(parent, shopSources); err == nil {
			standsAlone(t, made)
		}
		if made, err := checkpoint.OfParent(component.Etcd, parent, shopSources); err == nil {
			standsAlone(t, made)
		}
		if !reflect.DeepEqual(parent, before) {
			t.Fatal("the conversion changed the parent")
		}
	})
}

// hasOneSourceEach holds of every pod that an API server has stored.
func hasOneSourceEach(spec corev1.PodSpec) bool {
	for _, volume := range spec.Volumes {
		sources := 0
		for _, field := range reflect.ValueOf(volume.VolumeSource).Fields() {
			if !field.IsNil() {
				sources++
			}
		}
		if sources > 1 {
			return false
		}
	}
	return true
}

func standsAlone(t *testing.T, made checkpoint.Checkpoint) {
	t.Helper()
	pod, err := made.Pod()
	if err != nil {
		t.Fatalf("%v in:\n%s", err, made.Manifest)
	}
	if left := checkpoint.References(pod); len(left) > 0 {
		t.Fatalf("it still refers to %v", left)
	}
	for _, volume := range made.Volumes {
		for _, file := range volume.Files {
			if !filepath.IsLocal(file.Path) {
				t.Fatalf("%q leaves %s", file.Path, volume.Dir)
			}
		}
	}
}
