//go:build linux && lab

package e2e

import (
	"context"
	"fmt"
	"path"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/component"
)

// TestRollouts makes good changes to the boot path, as one would to any DaemonSet.
func TestRollouts(t *testing.T) {
	beyondCore(t)
	shared := cluster.Share(t, nil)
	six := usualBootPath()

	// One change at a time shows the pause that each costs by itself.
	for _, name := range []component.Name{apiServer, etcd} {
		t.Run("edit "+string(name), func(t *testing.T) {
			c := shared.Use(t)
			writer := c.StartWriter()
			c.Rollout(func() { kubeSystem(c, "set", "env", resource(name), "EDITED=yes") }, name)
			c.Sh(fmt.Sprintf("grep -qz EDITED=yes /proc/$(pgrep -x %s)/environ", name))
			writer.Finish()
		})
	}

	t.Run("set image and undo", func(t *testing.T) {
		c := shared.Use(t)
		writer := c.StartWriter()
		first := map[component.Name]string{}
		c.Rollout(func() {
			for _, name := range six {
				first[name] = c.Proven(name)
				image := mainContainer(c, name).Image
				retag(c, image, "localhost/mirror/"+path.Base(image))
				setImage(c, name, "localhost/mirror/"+path.Base(image))
			}
		}, six...)
		// A plain undo that a hand-over interrupted could not be sent again.
		previous := map[component.Name]string{}
		for _, name := range six {
			previous[name] = previousRevision(c, name)
		}
		c.Rollout(func() {
			for _, name := range six {
				kubeSystem(c, "rollout", "undo", resource(name), "--to-revision", previous[name])
			}
		}, six...)
		for _, name := range six {
			same(t, "the proven revision of "+string(name), c.Proven(name), first[name])
		}
		writer.Finish()
	})

	t.Run("restart", func(t *testing.T) {
		c := shared.Use(t)
		writer := c.StartWriter()
		old := map[component.Name]types.UID{}
		for _, name := range six {
			pod, err := parentOf(t.Context(), c, name)
			c.Must(err)
			old[name] = pod.UID
		}
		for _, name := range six {
			kubeSystem(c, "rollout", "restart", resource(name))
		}
		for _, name := range six {
			c.Eventually(string(name)+" has a new pod", func(ctx context.Context) error {
				pod, err := parentOf(ctx, c, name)
				if err == nil && pod.UID == old[name] {
					err = fmt.Errorf("%s is still there", pod.Name)
				}
				return err
			})
		}
		c.WaitHealthy()
		for _, name := range six {
			kubeSystem(c, "rollout", "status", resource(name), "--timeout=1m")
		}
		writer.Finish()
	})
}

func previousRevision(c *cluster.Cluster, name component.Name) string {
	return c.Sh(fmt.Sprintf(`kubectl -n kube-system get controllerrevisions -l k8s-app=%s --no-headers -o custom-columns=:.revision | sort -n | tail -2 | head -1`, name))
}

// rolloutStages tell from the board how far a rollout has come, given the revision that was proven before it.
var rolloutStages = []struct {
	name    string
	reached func(board baton.View, old string) bool
}{
	{"old parent gone", func(board baton.View, old string) bool {
		return hasContender(board, baton.Checkpoint, baton.Unready, baton.Ready)
	}},
	{"trial standing by", func(board baton.View, old string) bool {
		return board.Ledger.Trial != "" && board.Find(baton.Checkpoint, board.Ledger.Trial).Phase != ""
	}},
	{"serving but unproven", func(board baton.View, old string) bool {
		return board.Ledger.Granted && slices.ContainsFunc(board.Contenders, func(c baton.Contender) bool {
			return c.Role == baton.Parent && c.Revision == board.Ledger.Trial && c.Phase == baton.Ready
		})
	}},
	{"just proven", func(board baton.View, old string) bool { return board.Ledger.Proven != old }},
}

// TestCutRollouts cuts the power at each stage of a good change, which has to arrive all the same.
func TestCutRollouts(t *testing.T) {
	beyondCore(t)
	shared := cluster.Share(t, nil)
	for _, name := range []component.Name{apiServer, etcd} {
		for i, stage := range rolloutStages {
			t.Run(string(name)+" "+stage.name, func(t *testing.T) {
				c := shared.Use(t)
				writer := c.StartWriter()
				old, setting := c.Proven(name), fmt.Sprintf("STAGE=%d", i)
				c.Rollout(func() {
					kubeSystem(c, "set", "env", resource(name), setting)
					c.Promptly(stage.name, boardShows(c, name, func(board baton.View) bool { return stage.reached(board, old) }))
					c.PowerCut()
					t.Logf("the verdicts on disk at the cut: %s", asJSON(c, c.Board(name).Ledger))
					writer.WaitForWrite()
				}, name)
				c.Sh(fmt.Sprintf("grep -qz %s /proc/$(pgrep -x %s)/environ", setting, name))
				writer.Finish()
			})
		}
	}
}
