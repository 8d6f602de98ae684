package inspect

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/layout"
)

func TestWhatAnAPIServerHasLoaded(t *testing.T) {
	const (
		info   = reloadMetrics + `last_config_info{apiserver_id_hash="sha256:1d",hash="sha256:f1"} 1` + "\n"
		reload = reloadMetrics + `automatic_reload_last_timestamp_seconds{apiserver_id_hash="sha256:1d",status="success"} 1.0000000005e+09` + "\n"
	)
	for _, c := range []struct {
		page    string
		after   int64
		drained bool
	}{{info, 1, true}, {reload + info, 34, false}, {reload + info, 36, true}, {strings.Replace(reload, "success", "failure", 1) + info, 1, true}} {
		if hash, drained, err := loadedIn(strings.NewReader(c.page), time.Unix(1e9+c.after, 0)); hash != "sha256:f1" || drained != c.drained || err != nil {
			t.Errorf("%+v: got %s, %t, %v", c, hash, drained, err)
		}
	}
	if _, drained, err := loadedIn(strings.NewReader(reload), time.Now()); err == nil || drained {
		t.Error("metrics with no hash were taken for proof")
	}
}

func TestAPIServersWhoseKeyIsNotRotated(t *testing.T) {
	const on = "--" + reloadFlag + "=true"
	for args, want := range map[string]string{
		on:                                 "",
		"":                                 "lacks",
		on + " --" + reloadFlag + "=false": "take that out",
		on + " --encryption-provider-config=/etc/kubernetes/pki/mine.yaml":    "another file",
		on + " --etcd-servers-overrides=/events#https://a,/secrets#https://b": "etcd of their own",
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{
			Volumes: []corev1.Volume{{Name: "pki", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: layout.PKI}}}},
			Containers: []corev1.Container{{
				Name: "kube-apiserver", VolumeMounts: []corev1.VolumeMount{{Name: "pki", MountPath: layout.PKI}},
				Args: strings.Fields("--encryption-provider-config=/etc/kubernetes/pki/encryption.yaml " + args),
			}},
		}}
		if got, _ := obstacleIn(pod); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: got %q", args, got)
		}
	}
}
