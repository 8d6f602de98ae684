//go:build linux

package upstream

import (
	"strings"
	"testing"
)

func TestPins(t *testing.T) {
	tools, err := FindTools()
	if err != nil {
		t.Fatal(err)
	}
	for _, minor := range []string{"1.34", "1.35", "1.36", DefaultKubernetes} {
		all, err := readPins(tools, minor)
		exact := all.kubernetes.version
		if err != nil || !strings.HasPrefix(exact, "v"+minor+".") {
			t.Fatalf("%s gives %q, %v", minor, exact, err)
		}
		for _, spelling := range []string{"v" + minor, exact, exact[1:]} {
			if p, err := kubernetesPin(tools, spelling); p.version != exact {
				t.Errorf("%s gives %q, %v", spelling, p.version, err)
			}
		}
	}
	for _, version := range []string{"1.3", "1.37.99", "../etcd"} {
		if _, err := kubernetesPin(tools, version); err == nil || !strings.Contains(err.Error(), "choose one of v1.34.") {
			t.Errorf("%s gives %v", version, err)
		}
	}
}

func TestContainerdUsesThePauseImage(t *testing.T) {
	config, err := hostFiles.ReadFile("host/etc/containerd/config.toml")
	if !strings.Contains(string(config), "sandbox = '"+PauseImage+"'") {
		t.Errorf("containerd's configuration does not name %s: %v", PauseImage, err)
	}
}

func TestConformanceSuiteIsOfTheDefaultVersion(t *testing.T) {
	tools, err := FindTools()
	if err != nil {
		t.Fatal(err)
	}
	hosts, hostsErr := kubernetesPin(tools, "")
	suite, suiteErr := conformancePin(tools)
	if hostsErr != nil || suiteErr != nil || suite.version != hosts.version {
		t.Errorf("the suite is %s (%v), and the hosts have %s (%v)", suite.version, suiteErr, hosts.version, hostsErr)
	}
}
