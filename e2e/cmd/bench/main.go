//go:build linux

// Bench times Keelson and kubeadm in the same lab, from blank hosts and from power-on, and prints Markdown tables.
package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
)

func main() {
	lab.Reexec()
	runs := flag.Int("runs", 3, "how many times to time each tool")
	list := flag.String("masters", "1,3", "the numbers of masters, with a table for each")
	inTurn := flag.Bool("in-turn", false, "join the masters one after another, instead of all at once")
	flag.Parse()
	sizes, valid := parseSizes(*list)
	if *runs < 1 || !valid || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "usage: bench [-runs N] [-masters N,...] [-in-turn], where each N is at least 1")
		os.Exit(2)
	}
	os.Exit(cluster.Main("bench", func(t cluster.T) {
		for _, masters := range sizes {
			var keelson, kubeadm []run
			// In turn, so that a change in the machine's load falls on both.
			for i := range *runs {
				keelson = append(keelson, measure(t, keelsonTool, masters, *inTurn))
				t.Logf("run %d, Keelson: %v", i+1, keelson[i])
				kubeadm = append(kubeadm, measure(t, kubeadmTool, masters, *inTurn))
				t.Logf("run %d, kubeadm: %v", i+1, kubeadm[i])
			}
			fmt.Printf("\nMasters: %d\n\n%s", masters, table(keelson, kubeadm))
		}
	}))
}

func parseSizes(list string) (sizes []int, valid bool) {
	for word := range strings.SplitSeq(list, ",") {
		size, err := strconv.Atoi(word)
		if err != nil || size < 1 || size > lab.MaxHosts {
			return nil, false
		}
		sizes = append(sizes, size)
	}
	return sizes, true
}

// tool builds a cluster on blank hosts, and then prepares it for a power cut, which is not timed.
type tool struct {
	// found makes the first master, and returns the command that joins the others, if there are any.
	found     func(t cluster.T, c *cluster.Cluster, others []string) (join []string)
	beforeCut func(cluster.T, *cluster.Cluster)
}

var (
	keelsonTool = tool{
		found: func(_ cluster.T, c *cluster.Cluster, others []string) []string {
			c.Render()
			c.Start()
			if len(others) == 0 {
				return nil
			}
			return c.Invite("--role", "control-plane").Command()
		},
		beforeCut: func(cluster.T, *cluster.Cluster) {},
	}
	kubeadmTool = tool{
		found: func(t cluster.T, c *cluster.Cluster, others []string) []string {
			if len(others) == 0 {
				c.StartKubeadm()
				return nil
			}
			join, err := c.Host.KubeadmInitForMasters(t.Context())
			c.Must(err)
			c.Connect("https://" + c.Host.Address() + ":6443")
			for _, host := range others {
				c.Must(c.Lab.Host(host).PrepareForKubeadm(t.Context()))
			}
			return join
		},
		// kubeadm does not sync its files, and would not come back without this.
		beforeCut: func(t cluster.T, c *cluster.Cluster) {
			for _, host := range c.Lab.Hosts() {
				c.Must(host.Sync(t.Context()))
			}
		},
	}
)

func measure(t cluster.T, with tool, masters int, inTurn bool) (times run) {
	c := cluster.Blank(t, lab.Options{Hosts: masters})
	var hosts []string
	for _, host := range c.Lab.Hosts() {
		hosts = append(hosts, host.Name())
	}
	together := masters
	if inTurn {
		together = 1
	}

	began := time.Now()
	join := with.found(t, c, hosts[1:])
	for group := range slices.Chunk(hosts[1:], together) {
		c.RunOnEach(group, join...)
	}
	times[toolExited] = cluster.Since(began)
	// Whatever a tool's exit means, both are held to the same.
	c.Promptly("every master votes", c.VotersAre(hosts...))
	for _, host := range hosts {
		c.Promptly(host+" takes a write", c.On(host).Direct().Writes)
	}
	times[allServe] = cluster.Since(began)
	c.NewReplicaSetIsScheduled()
	times[firstPod] = cluster.Since(began)

	with.beforeCut(t, c)
	c.CutTogether(hosts...)
	powerOn := c.BootTogether(hosts...)
	c.Promptly("the API takes a write", c.Writes)
	times[firstWrite] = cluster.Since(powerOn)
	c.NewReplicaSetIsScheduled()
	times[podAfterBoot] = cluster.Since(powerOn)
	c.Close()
	return times
}
