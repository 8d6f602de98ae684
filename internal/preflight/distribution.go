package preflight

import (
	"fmt"
	"slices"
	"strings"
)

// Distribution is a family of distributions that take the same fixes.
type Distribution string

// The families. Rocky stands for every rebuild of Red Hat's.
const (
	Debian Distribution = "debian"
	Ubuntu Distribution = "ubuntu"
	Rocky  Distribution = "rocky"
)

func parseOSRelease(text string) Distribution {
	var names []string
	for line := range strings.Lines(text) {
		if key, value, _ := strings.Cut(strings.TrimSpace(line), "="); key == "ID" || key == "ID_LIKE" {
			names = append(names, strings.Fields(strings.Trim(value, `"'`))...)
		}
	}
	switch {
	case slices.Contains(names, "ubuntu"):
		return Ubuntu
	case slices.Contains(names, "debian"):
		return Debian
	case slices.Contains(names, "rhel"):
		return Rocky
	}
	return ""
}

// install returns the command that installs a package, by its name in the two packaging worlds.
func (d Distribution) install(deb, rpm string) string {
	switch d {
	case Debian, Ubuntu:
		return "apt-get install -y " + deb
	case Rocky:
		return "dnf install -y " + rpm
	}
	return "# install your distribution's " + deb + " package"
}

func (d Distribution) installContainerd() []string {
	var lines []string
	if d == Rocky {
		lines = []string{"dnf install -y dnf-plugins-core", "dnf config-manager --add-repo https://download.docker.com/linux/rhel/docker-ce.repo"}
	}
	return append(lines, d.install("containerd", "containerd.io"), "systemctl enable --now containerd")
}

// installKubelet adds upstream's repository for the minor version, such as 1.37, and installs from it.
func (d Distribution) installKubelet(minor string) []string {
	repository := "https://pkgs.k8s.io/core:/stable:/v" + minor
	switch d {
	case Debian, Ubuntu:
		return []string{
			fmt.Sprintf("curl -fsSL --create-dirs -o /etc/apt/keyrings/kubernetes.asc %s/deb/Release.key", repository),
			fmt.Sprintf("echo 'deb [signed-by=/etc/apt/keyrings/kubernetes.asc] %s/deb/ /' > /etc/apt/sources.list.d/kubernetes.list", repository),
			fmt.Sprintf("apt-get update && apt-get install -y --allow-downgrades --allow-change-held-packages 'kubelet=%s.*'", minor),
		}
	case Rocky:
		return []string{
			fmt.Sprintf(`printf '[kubernetes]\nname=Kubernetes\nbaseurl=%[1]s/rpm/\ngpgcheck=1\ngpgkey=%[1]s/rpm/repodata/repomd.xml.key\n' > /etc/yum.repos.d/kubernetes.repo`, repository),
			fmt.Sprintf("dnf install -y 'kubelet-%s.*'", minor),
		}
	}
	return []string{"# install the kubelet " + minor + " and its systemd unit from https://pkgs.k8s.io"}
}

func (d Distribution) installModules() string {
	switch d {
	case Debian:
		return "apt-get install -y linux-image-$(dpkg --print-architecture) && reboot"
	case Ubuntu:
		return "apt-get install -y linux-modules-$(uname -r) linux-modules-extra-$(uname -r)"
	case Rocky:
		return "dnf install -y kernel-modules-$(uname -r) kernel-modules-extra-$(uname -r)"
	}
	return "# install the modules of the running kernel, or boot one that has them"
}

func (d Distribution) newerKernel() string {
	switch d {
	case Debian:
		return "# move to Debian 12 or later"
	case Ubuntu:
		return "apt-get install -y linux-generic-hwe-$(. /etc/os-release; echo $VERSION_ID) && reboot"
	case Rocky:
		return "# move to Rocky Linux 9 or later"
	}
	return "# boot a newer kernel"
}

func (d Distribution) cgroupV2() string {
	if d == Rocky {
		return "grubby --update-kernel=ALL --args=systemd.unified_cgroup_hierarchy=1 && reboot"
	}
	return `sed -i '/^GRUB_CMDLINE_LINUX=/s/"$/ systemd.unified_cgroup_hierarchy=1"/' /etc/default/grub && update-grub && reboot`
}
