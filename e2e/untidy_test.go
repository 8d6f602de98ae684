//go:build linux && lab

package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
	"keelson.dev/keelson/internal/layout"
)

// printedCommand is an indented line of check's output that is no comment.
var printedCommand = regexp.MustCompile(`(?m)^ +([^ #].*)$`)

// TestUntidyHost has a person who knows nothing but what check prints.
func TestUntidyHost(t *testing.T) {
	beyondCore(t)
	c := cluster.Blank(t, lab.Options{Hosts: 2, SecondInterface: true})
	c.Must(c.Host.KubeadmInit(t.Context()))
	c.Sh("mkdir -p /etc/systemd/resolved.conf.d; { echo [Resolve]; sed -n 's/^nameserver /DNS=/p' /etc/resolv.conf; } >/etc/systemd/resolved.conf.d/lab.conf")
	c.Must(c.Host.InstallPackages(t.Context(), "firewalld", "systemd-resolved", "libpam-systemd"))
	c.Sh("ln -sf /run/systemd/resolve/stub-resolv.conf /etc/resolv.conf; systemctl enable --now firewalld systemd-resolved")
	c.Sh(`sed -i '1a disabled_plugins = ["io.containerd.grpc.v1.cri"]' /etc/containerd/config.toml; systemctl restart containerd`)
	// Nothing listens there, so whatever goes through the proxy fails.
	const proxy = "http://127.0.0.1:3128"
	inShell := func(args ...string) []string {
		return append([]string{"env", "HTTPS_PROXY=" + proxy, "HTTP_PROXY=" + proxy, "https_proxy=" + proxy}, args...)
	}
	c.Render()

	var printed strings.Builder
	for round := 1; ; round++ {
		result := c.Try(inShell("bootstrap", "check", "--asset-dir", cluster.Assets)...)
		t.Log(result)
		printed.WriteString(result.Stdout)
		commands := printedCommand.FindAllStringSubmatch(result.Stdout, -1)
		// A lab host has no boot loader, so the warning about cgroup v1 stays.
		commands = slices.DeleteFunc(commands, func(command []string) bool { return strings.Contains(command[1], "cgroup_hierarchy") })
		if len(commands) == 0 && result.Status == 0 {
			break
		} else if round == 3 {
			t.Fatal("two rounds of check's advice were not enough")
		}
		for _, command := range commands {
			// script gives it a terminal, on which the person agrees to whatever is asked.
			c.Must(c.TryWithInput("y\n", inShell("script", "--quiet", "--return", "--command", command[1], "/dev/null")...).Err())
		}
	}
	mentions(t, printed.String(), "CRI plug-in disabled", "another cluster has left", "firewalld is active", "names a local stub", "HTTPS_PROXY is set here", "on eth1")

	c.Expect(0, inShell(cluster.StartCommand()...)...)
	c.Connect(layout.LocalAPI)
	c.Run(inShell("bootstrap", "status")...)

	t.Log("with the firewall on, it takes a second master, and their pods talk, also after a power cut")
	c.JoinMasters("n2")
	c.DeployPeers("n1", "n2")
	c.CutTogether("n1", "n2")
	c.BootTogether("n1", "n2")
	c.WaitMasters("n1", "n2")
	c.Eventually("the pods talk", c.PeersTalk("n1", "n2"))
	c.Sh("firewall-cmd --state; systemctl is-active systemd-resolved")
}
