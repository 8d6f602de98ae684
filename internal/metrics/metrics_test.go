package metrics

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/inspect"
)

// afterABadChange is a node on which etcd's new revision has stood down.
func afterABadChange() Node {
	return Node{
		Board: func(name component.Name) (baton.View, baton.Note) {
			if name != component.Etcd {
				return baton.View{}, baton.Note{}
			}
			return baton.View{
				Ledger:     baton.Ledger{Proven: "old", Trial: "new", Failure: &baton.Failure{Revision: "new", Pod: "uid"}},
				Contenders: []baton.Contender{{Role: baton.Checkpoint, Key: "old", Phase: baton.Ready, Alive: true}},
			}, baton.Note{Pod: "etcd-abcde", PodUID: "uid", Revision: "new"}
		},
		Report: func(context.Context) (inspect.Report, error) {
			return inspect.Report{Version: inspect.FormatVersion}, nil
		},
		General:   func() Counts { return Counts{Inactive: 3, Stale: 1} },
		APISynced: func() bool { return true },
	}
}

func scrape(t *testing.T, handler http.Handler, want ...string) string {
	t.Helper()
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	text := response.Body.String()
	for _, line := range want {
		if !strings.Contains(text, "\n"+line+"\n") {
			t.Errorf("want the line %s in:\n%s", line, text)
		}
	}
	return text
}

func TestFailedRevisionShows(t *testing.T) {
	text := scrape(t, Handler(afterABadChange()),
		`keelson_component_served_by{by="checkpoint",component="etcd"} 1`,
		`keelson_component_served_by{by="daemonset",component="etcd"} 0`,
		`keelson_component_ready{component="etcd"} 1`,
		`keelson_component_checkpoint_standing_by{component="etcd"} 1`,
		`keelson_component_revision_failed{component="etcd"} 1`,
		`keelson_pod_checkpoints{state="inactive"} 3`,
		`keelson_pod_checkpoint_problems{problem="stale"} 1`,
		`keelson_reboot_safe 1`, `keelson_api_synced 1`)
	if strings.Contains(text, string(component.Scheduler)) {
		t.Error("a component that the node does not run has metrics")
	}
}

func TestNodeIsInspectedSparingly(t *testing.T) {
	node, reports := afterABadChange(), 0
	node.Report = func(context.Context) (inspect.Report, error) {
		reports++
		return inspect.Report{}, errors.New("unreadable")
	}
	handler := Handler(node)
	if reports != 0 {
		t.Fatal("the node was inspected with nobody asking")
	}
	scrape(t, handler, "keelson_reboot_safe 0")
	if scrape(t, handler); reports != 1 {
		t.Fatalf("two scrapes made %d reports", reports)
	}
}

func TestStandaloneHasNoBootPath(t *testing.T) {
	node := afterABadChange()
	node.Board, node.Report = nil, nil
	if text := scrape(t, Handler(node), "keelson_api_synced 1"); strings.Contains(text, "keelson_reboot_safe") {
		t.Error(text)
	}
}

func TestAlertsSelectWhatIsExported(t *testing.T) {
	data, err := os.ReadFile("../../deploy/alerts.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var file struct {
		Groups []struct {
			Rules []struct{ Alert, Expr string }
		}
	}
	if err := yaml.Unmarshal(data, &file); err != nil || len(file.Groups) == 0 {
		t.Fatalf("no rules: %v", err)
	}
	text := scrape(t, Handler(afterABadChange()))
	selector := regexp.MustCompile(`(keelson_\w+)(?:\{(\w+="\w+")\})?`)
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			selectors := selector.FindAllStringSubmatch(rule.Expr, -1)
			if len(selectors) == 0 {
				t.Errorf("%s names no metric", rule.Alert)
			}
			for _, found := range selectors {
				if !regexp.MustCompile(`(?m)^` + found[1] + `[{ ].*` + found[2]).MatchString(text) {
					t.Errorf("%s: nothing is exported for %s", rule.Alert, found[0])
				}
			}
		}
	}
}
