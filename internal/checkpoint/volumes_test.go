package checkpoint_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/internal/checkpoint"
)

func TestVolumesBecomeFiles(t *testing.T) {
	for spec, want := range map[string][]string{
		`volumes: [{name: v, secret: {secretName: login, defaultMode: 0400}}]`: {
			`secrets/shop/web/login/password 400 0 "pa$(user)"`, `secrets/shop/web/login/user 400 0 "ann"`,
		},
		`volumes: [{name: v, configMap: {name: settings}}]`: {
			`configmaps/shop/web/settings/colour 644 0 "red"`, `configmaps/shop/web/settings/logo 644 0 "png"`,
		},
		`{securityContext: {fsGroup: 2000}, volumes: [{name: v, secret: {secretName: login, items: [{key: user, path: a/b, mode: 0500}]}}]}`: {
			`secrets/shop/web/login/a/b 540 2000 "ann"`,
		},
		`volumes: [{name: a, secret: {secretName: login, items: [{key: user, path: x}]}}, {name: b, secret: {secretName: login, items: [{key: user, path: z}]}}]`: {
			`secrets/shop/web/login/x 644 0 "ann"`, `secrets/shop/web/login_b/z 644 0 "ann"`,
		},
		`volumes: [{name: a, secret: {secretName: none, optional: true}}, {name: b, secret: {secretName: login, optional: true, items: [{key: pin, path: p}]}}]`: nil,
		`volumes: [{name: v, projected: {defaultMode: 0440, sources: [
  {secret: {name: login, items: [{key: user, path: user}]}},
  {configMap: {name: settings, items: [{key: colour, path: colour, mode: 0600}]}},
  {serviceAccountToken: {path: token}},
  {downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}, {path: app, fieldRef: {fieldPath: "metadata.labels['app']"}}]}}]}}]`: {
			`secrets/shop/web/projected_v/app 440 0 "web"`,
			`secrets/shop/web/projected_v/colour 600 0 "red"`,
			`secrets/shop/web/projected_v/labels 440 0 "app=\"web\"\ntier=\"front\""`,
			`secrets/shop/web/projected_v/user 440 0 "ann"`,
		},
	} {
		made, pod := convertSpec(t, spec)
		var got []string
		for i, volume := range made.Volumes {
			if source := pod.Spec.Volumes[i].HostPath; source == nil || source.Path != volume.Dir {
				t.Errorf("%s: the pod does not mount %s", spec, volume.Dir)
			}
			for _, file := range volume.Files {
				dir := strings.TrimPrefix(volume.Dir, "/etc/kubernetes/checkpoint-")
				got = append(got, fmt.Sprintf("%s/%s %o %d %q", dir, file.Path, file.Mode, file.GID, file.Data))
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s\ngot:\n%s", spec, strings.Join(got, "\n"))
		}
	}
}

func TestOnlyCopiedVolumesBecomeReadOnly(t *testing.T) {
	_, pod := convertSpec(t, `
volumes: [{name: login, secret: {secretName: login}}, {name: scratch, emptyDir: {}}]
initContainers: [{volumeMounts: [{name: login, mountPath: /l}, {name: scratch, mountPath: /s}]}]`)
	expectYAML(t, pod.Spec.InitContainers[0].VolumeMounts, `[{name: login, mountPath: /l, readOnly: true}, {name: scratch, mountPath: /s}]`)
}

func TestReferencesAreWhatIsCopied(t *testing.T) {
	pod := shopPod(t, `
imagePullSecrets: [{name: registry}]
volumes:
- {name: kube-api-access-x7k2p, projected: {sources: [{configMap: {name: kube-root-ca.crt}}]}}
- {name: v, projected: {sources: [{secret: {name: a}}, {configMap: {name: a}}]}}
initContainers: [{envFrom: [{secretRef: {name: b}}]}]
containers: [{env: [{name: PLAIN}, {name: A, valueFrom: {secretKeyRef: {name: a, key: k}}}]}]`)
	expectYAML(t, checkpoint.References(pod), `[{Kind: ConfigMap, Name: a}, {Kind: Secret, Name: a}, {Kind: Secret, Name: b}]`)
}
