// Package internal_test holds the rules about which package may import which.
package internal_test

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const module = "keelson.dev/keelson/"

// Every package under internal that is named in neither list counts as an adapter.
var (
	decisions = []string{"internal/baton", "internal/checkpoint", "internal/membership", "internal/upgrade"}
	// vocabulary is what a decision may import besides other decisions.
	vocabulary = []string{"internal/component", "internal/layout", "internal/version", "internal/roster"}
	loops      = []string{"internal/agent", "internal/controller", "internal/proxy", "internal/supervisor", "internal/standby", "pkg/selfhost"}
	commands   = []string{"cmd", "internal/cli", "e2e"}
)

func within(name string, trees ...string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return name == tree || strings.HasPrefix(name, tree+"/") })
}

func TestImports(t *testing.T) {
	// go test reuses a result until a file that the test itself looked at changes, and go list is another process.
	for _, tree := range []string{"../cmd", "../internal", "../pkg"} {
		if err := filepath.Walk(tree, func(_ string, _ os.FileInfo, err error) error { return err }); err != nil {
			t.Fatal(err)
		}
	}
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", `{{if not .Standard}}{{.ImportPath}} {{join .Deps " "}}{{end}}`, module+"...")
	list.Env, list.Stderr = append(os.Environ(), "GOOS=linux"), os.Stderr
	output, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	// links holds all that each package links, apart from the standard library.
	links := map[string][]string{}
	for line := range strings.Lines(string(output)) {
		if names := strings.Fields(line); len(names) > 0 {
			links[names[0]] = names[1:]
		}
	}
	for _, needed := range []string{"cmd/baton", "cmd/proxy", "cmd/checkpointer", "internal/baton", "internal/checkpoint"} {
		if links[module+needed] == nil {
			t.Errorf("go list does not show %s", needed)
		}
	}
	for importer, linked := range links {
		name, ours := strings.CutPrefix(importer, module)
		if !ours {
			continue
		}
		if slices.Contains([]string{"util", "utils", "common", "helpers"}, path.Base(name)) {
			t.Errorf("%s: name a package for its one idea", name)
		}
		for _, dependency := range linked {
			if _, listed := links[dependency]; !listed {
				continue
			}
			if rule := brokenRule(name, dependency); rule != "" {
				t.Errorf("%s links %s, but %s", name, dependency, rule)
			}
		}
	}
}

func brokenRule(name, dependency string) string {
	own, ours := strings.CutPrefix(dependency, module)
	switch {
	case within(dependency, "k8s.io/kubernetes"):
		return "nothing may link k8s.io/kubernetes"
	case within(name, "cmd/baton", "cmd/proxy") && !ours && !within(dependency, "golang.org/x/sys"):
		return "it may link only the standard library and golang.org/x/sys"
	case name == "cmd/checkpointer" && within(dependency, "go.etcd.io/etcd/server", "go.etcd.io/etcd/etcdutl", "k8s.io/kubectl",
		"github.com/aws", "github.com/Azure", "cloud.google.com", "github.com/minio"):
		return "it may link no etcd server, kubectl or cloud SDK"
	case !ours || within(name, commands...):
	case within(name, decisions...) && !within(own, decisions...) && !within(own, vocabulary...):
		return "a decision imports no adapter or loop"
	case within(own, commands...):
		return "only a command imports a command"
	case within(own, loops...) && !within(name, loops...):
		return "an adapter imports no loop"
	}
	return ""
}

func TestEachImportRuleCanFail(t *testing.T) {
	for name, dependency := range map[string]string{
		"cmd/bootstrap":       "k8s.io/kubernetes/pkg/apis/core",
		"cmd/proxy":           "golang.org/x/net/http2",
		"cmd/checkpointer":    "go.etcd.io/etcd/server/v3/embed",
		"internal/checkpoint": module + "internal/durable",
		"internal/agent":      module + "internal/cli",
		"internal/store":      module + "internal/agent",
	} {
		if brokenRule(name, dependency) == "" {
			t.Errorf("%s may link %s", name, dependency)
		}
	}
}
