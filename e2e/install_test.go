//go:build linux && lab

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
	"keelson.dev/keelson/internal/layout"
)

// inClone runs a script in a fresh clone of the last commit, which is then deleted. It returns the directory $OUT.
func inClone(t *testing.T, script string) (out string) {
	t.Helper()
	clone, out := t.TempDir(), filepath.Join(t.TempDir(), "with space")
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", `git clone -q "file://$1" .; `+script, "sh", cluster.Checkout(t))
	cmd.Dir, cmd.Env = clone, append(os.Environ(), "OUT="+out, "MAKEFLAGS=")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	if err := os.RemoveAll(clone); err != nil {
		t.Fatal(err)
	}
	return out
}

// upload copies the one file that a pattern matches to the host.
func upload(c *cluster.Cluster, pattern, to string) {
	files, err := filepath.Glob(pattern)
	c.Must(err)
	content, err := os.ReadFile(strings.Join(files, " and "))
	c.Must(err)
	c.WriteFile(to, string(content))
}

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// commandsOf returns the shell blocks of a page of the manual, from one heading up to another.
func commandsOf(t *testing.T, page, from, until string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(cluster.Checkout(t), page))
	if err != nil {
		t.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(text), "\n## "+from+"\n")
	section, _, ends := strings.Cut(rest, "\n## "+until+"\n")
	var script strings.Builder
	for _, block := range shellBlock.FindAllStringSubmatch(section, -1) {
		script.WriteString(block[1])
	}
	if !ends || script.Len() == 0 {
		t.Fatalf("%s has no commands between %q and %q", page, from, until)
	}
	return "cd /root\n" + script.String()
}

func TestInstall(t *testing.T) {
	beyondCore(t)
	makeDist := `make dist DIST="$OUT" PLATFORMS=linux/` + runtime.GOARCH
	dist := inClone(t, makeDist)
	firstCluster := commandsOf(t, "docs/first-cluster.md", "1. Prepare the machines", "4. Add machines")
	blank := func(t *testing.T) *cluster.Cluster {
		c := cluster.Blank(t, lab.Options{})
		withoutKeelson(c, "n1")
		return c
	}

	t.Run("reproducible", func(t *testing.T) {
		again := inClone(t, "umask 077; export TZ=Asia/Tokyo GOAMD64=v3; "+makeDist)
		check := exec.CommandContext(t.Context(), "sha256sum", "--check", filepath.Join(dist, "SHA256SUMS"))
		check.Dir = again
		output, _ := check.CombinedOutput()
		mentions(t, string(output), `\.deb: OK`, `\.rpm: OK`, `\.tar\.gz: OK`)
	})

	t.Run("deb", func(t *testing.T) {
		c := blank(t)
		upload(c, dist+"/*.deb", "/root/keelson.deb")
		c.Sh("dpkg --install /root/keelson.deb; test -s /usr/share/man/man1/bootstrap-start.1; bash -n /usr/share/bash-completion/completions/bootstrap")

		t.Log("with a program missing, start says so and touches nothing")
		c.Sh("mv /usr/lib/keelson/proxy /root; bootstrap render --asset-dir /root/spare")
		before := hostFiles(c)
		mentions(t, c.Run("bootstrap", "check"), "cannot make a node image", "lacks proxy")
		mentions(t, c.Expect(1, "bootstrap", "start", "--asset-dir", "/root/spare").Stderr, "lacks proxy")
		same(t, "the host's files", hostFiles(c), before)
		c.Sh("mv /root/proxy /usr/lib/keelson")

		c.Sh(firstCluster)
		c.Connect(layout.LocalAPI)

		t.Log("a node does not need the package to boot")
		c.Sh("dpkg --purge keelson; test ! -e /usr/lib/keelson; sync -f /var")
		c.PowerCut()
		c.Eventually("the DaemonSets serve", c.MastersServe("n1"))
		c.NewDeploymentGetsPod(cluster.Ready)
	})

	t.Run("make install", func(t *testing.T) {
		out := inClone(t, `make install PREFIX="$OUT/prefix"; tar -C "$OUT/prefix" -cf "$OUT/files.tar" .; make uninstall PREFIX="$OUT/prefix"; test -z "$(find "$OUT/prefix" ! -type d)"`)
		c := blank(t)
		upload(c, out+"/files.tar", "/root/files.tar")
		c.Sh("tar -C /usr/local -xf /root/files.tar\n" + firstCluster)
	})

	t.Run("quick start", func(t *testing.T) {
		c := cluster.Blank(t, lab.Options{Hosts: 4})
		withoutKeelson(c, "n1", "n2", "n3", "n4")
		l := laptopOf(t, c, nil)
		upload(l.Cluster, dist+"/*.tar.gz", "/root/keelson.tar.gz")
		l.Sh("tar -C /usr/local --strip-components=1 -xf /root/keelson.tar.gz")
		t.Log(l.Run(withAgent("sh", "-ec", commandsOf(t, "README.md", "Quick start", "Figures"))...))
		c.Eventually("status explains the bad flag", l.Succeeds("bootstrap status --kubeconfig "+upKubeconfig+" | grep -e 'unknown flag: --oops'"))
		c.Connect(layout.LocalAPI)
		c.NewDeploymentGetsPod(cluster.Ready)
	})
}
