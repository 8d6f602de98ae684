//go:build linux && lab

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/e2e/cluster"
)

// TestReaddress boots a master with another address, and does as status says there.
func TestReaddress(t *testing.T) {
	beyondCore(t)
	shared := cluster.ShareHosts(t, 3, nil)

	t.Run("single master", func(t *testing.T) {
		c := shared.Use(t)
		c.DeployWeb()
		writer := c.StartWriter()
		readdress(t, c, "192.0.2.111")
		c.WaitMasters("n1")
		c.Eventually("the web server answers through its Service", c.WebAnswers)

		c.PowerCut()
		c.WaitMasters("n1")
		writer.Finish()
	})

	t.Run("one of three", func(t *testing.T) {
		c := shared.Use(t)
		c.JoinMasters("n2", "n3")
		c.WaitMasters(masters...)
		writer := c.StartWriter()
		n2 := c.On("n2")
		readdress(t, n2, "192.0.2.112")
		c.WaitMasters(masters...)
		for _, master := range masters {
			c.Eventually(master+" knows the new address", knowsMasters(c.On(master), masters...))
		}

		// Now its vote is needed.
		writesResume(t, n2, c.On("n3").Cut)
		writer.Finish()
		c.BootTogether("n3")
		c.WaitMasters(masters...)
	})
}

func readdress(t *testing.T, c *cluster.Cluster, address string) {
	t.Helper()
	name := c.Host.Name()
	member := c.Members().Named(name)
	c.BootWithAddress(address)

	var status cluster.Status
	c.Must(json.Unmarshal([]byte(c.Expect(1, "bootstrap", "status", "--local", "-o", "json").Stdout), &status))
	i := slices.IndexFunc(status.Problems, func(p cluster.Problem) bool { return strings.Contains(p.Remedy, "node readdress --address "+address) })
	if i < 0 {
		t.Fatalf("status --local does not name the remedy: %v", status)
	}
	t.Logf("%s took %s", status.Problems[i].Remedy, c.Expect(0, "sh", "-c", status.Problems[i].Remedy).Took)

	member.PeerURLs = []string{"https://" + address + ":2380"}
	same(t, "its member", fmt.Sprint(c.Members().Named(name)), fmt.Sprint(member))
	c.Eventually("its API server answers at the new address", c.Direct().Writes)
	same(t, "its Node's address", internalAddress(c, name), address)
	c.Eventually("flannel uses that address", flannelUses(c, name, address))
	c.Eventually("the Service kubernetes leads there", c.Succeeds("kubectl get endpointslice kubernetes -o jsonpath='{..addresses}' | grep -Fw "+address))
}
