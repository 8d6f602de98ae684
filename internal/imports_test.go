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
	decisions = []string{"internal/baton", "internal/checkpoint", "internal/converge", "internal/dnsrecords", "internal/keyring", "internal/membership", "internal/role", "internal/turn", "internal/upgrade", "internal/zones"}
	// vocabulary is what a decision may import besides other decisions.
	vocabulary = []string{"internal/component", "internal/layout", "internal/version", "internal/roster", "internal/yamltext"}
	loops      = []string{"internal/agent", "internal/controller", "internal/proxy", "internal/supervisor", "internal/standby", "pkg/selfhost"}
	// strangers run on a machine that has yet to join, and go by what the cluster publishes.
	strangers = []string{"internal/admission", "internal/token", "internal/discovery"}
	commands  = []string{"cmd", "internal/cli", "e2e", "release"}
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
	for _, needed := range []string{"cmd/baton", "cmd/proxy", "cmd/checkpointer", "cmd/controller", "internal/baton", "internal/checkpoint"} {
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
	case within(name, "cmd") && name != "cmd/controller" && within(dependency, "github.com/miekg/dns", "github.com/aws/aws-sdk-go-v2/service/route53"):
		return "only the controller talks to a DNS provider"
	case name == "cmd/controller" && within(dependency, "go.etcd.io/etcd/server", "k8s.io/kubectl"):
		return "it may link no etcd server or kubectl"
	case within(name, "cmd/checkpointer", "cmd/controller") && ours && within(own, "internal/token", "internal/access"):
		return "only the operator's command makes tokens and people's credentials"
	case !ours || within(name, commands...):
	case within(name, strangers...) && within(own, "internal/credentials", "pkg/render", "pkg/config"):
		return "joining needs neither the cluster's keys nor its configuration's format"
	case name == "internal/role" && within(own, "internal/nodestate", "internal/durable"):
		// It decides about the node's values, whose package also stores them.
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
		"cmd/controller":      "k8s.io/kubectl/pkg/drain",
		"internal/discovery":  module + "pkg/config",
		"internal/role":       module + "internal/etcd",
		"internal/turn":       module + "internal/nodestate",
		"internal/access":     module + "internal/controller",
		"internal/store":      module + "internal/agent",
	} {
		if brokenRule(name, dependency) == "" {
			t.Errorf("%s may link %s", name, dependency)
		}
	}
}
