package kubelet

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"k8s.io/kubelet/config/v1beta1"
	"sigs.k8s.io/yaml"
)

func settings(version, user string) Settings {
	return Settings{
		Host:     Host{Program: "/usr/bin/kubelet", Version: version, CgroupDriver: "cgroupfs", CgroupV1: true},
		NodeName: "n1", Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.11")},
		BootImages: []string{"mirror:5000/etcd:3.7.0-0"}, User: []byte(user),
	}
}

func parsed(t *testing.T, s Settings) (config v1beta1.KubeletConfiguration) {
	t.Helper()
	data, err := Config(s)
	if err == nil {
		err = yaml.UnmarshalStrict(data, &config)
	}
	if err != nil || strings.Contains(string(data), ": 0s") {
		t.Fatalf("%v\n%s", err, data)
	}
	return config
}

func TestUserDocumentIsMergedOverSecureDefaults(t *testing.T) {
	c := parsed(t, settings("v1.37.2", `{"maxPods": 200, "maxOpenFiles": 9007199254740993, "authentication": {"webhook": {"cacheTTL": "5s"}}}`))
	if c.MaxPods != 200 || c.MaxOpenFiles != 9007199254740993 || c.Authentication.Webhook.CacheTTL.Seconds() != 5 {
		t.Errorf("the user's settings were lost: %+v", c)
	}
	if *c.Authentication.Anonymous.Enabled || !*c.Authentication.Webhook.Enabled || *c.FailSwapOn || *c.FailCgroupV1 || c.CgroupDriver != "cgroupfs" || !c.RotateCertificates {
		t.Errorf("the defaults were lost: %+v", c)
	}
	for _, bad := range []string{`[1]`, `{"staticPodPath": "/elsewhere"}`, `{"staticPodPath": null}`, `{"staticPodPath": {}}`} {
		if _, err := Config(settings("v1.37.2", bad)); err == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
}

func TestBootImagesAreExempt(t *testing.T) {
	const strict = `{"imagePullCredentialsVerificationPolicy": "AlwaysVerify"}`
	if c := parsed(t, settings("v1.34.3", strict)); c.ImagePullCredentialsVerificationPolicy != "" {
		t.Error("1.34 got a policy, with which it refuses to start")
	}
	if c := parsed(t, settings("v1.35.0", "")); c.ImagePullCredentialsVerificationPolicy != v1beta1.NeverVerifyPreloadedImages {
		t.Errorf("the default is %q", c.ImagePullCredentialsVerificationPolicy)
	}
	c := parsed(t, settings("v1.37.2", strict))
	if c.ImagePullCredentialsVerificationPolicy != v1beta1.NeverVerifyAllowlistedImages || !slices.Equal(c.PreloadedImagesVerificationAllowlist, []string{"localhost/keelson", "mirror:5000/etcd"}) {
		t.Errorf("got %q with %q", c.ImagePullCredentialsVerificationPolicy, c.PreloadedImagesVerificationAllowlist)
	}
}

func TestTextStaysTextInTheUnit(t *testing.T) {
	s := settings("v1.37.2", "")
	s.Zone = `a "b" %h $HOME\`
	data, err := DropIn(s)
	if want := `"--node-labels=topology.kubernetes.io/zone=a \"b\" %%h $$HOME\\" $KUBELET_EXTRA_ARGS`; err != nil || !strings.Contains(string(data), want) {
		t.Errorf("%v\n%s", err, data)
	}
	s.Zone = "a\nUser=nobody"
	if _, err := DropIn(s); err == nil {
		t.Error("a line break was accepted")
	}
}
