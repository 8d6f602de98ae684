//go:build linux

// Bench times Keelson and kubeadm in the same lab, from a blank host and from power-on, and prints a Markdown table.
package main

import (
	"flag"
	"fmt"
	"os"
	"time"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
)

func main() {
	lab.Reexec()
	runs := flag.Int("runs", 3, "how many times to time each tool")
	flag.Parse()
	if *runs < 1 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "usage: bench [-runs N], where N is at least 1")
		os.Exit(2)
	}
	os.Exit(cluster.Main("bench", func(t cluster.T) {
		var keelson, kubeadm []run
		// In turn, so that a change in the machine's load falls on both.
		for i := range *runs {
			keelson = append(keelson, measure(t, keelsonTool))
			t.Logf("run %d, Keelson: %v", i+1, keelson[i])
			kubeadm = append(kubeadm, measure(t, kubeadmTool))
			t.Logf("run %d, kubeadm: %v", i+1, kubeadm[i])
		}
		fmt.Print(table(keelson, kubeadm))
	}))
}

// tool builds a cluster on a blank host, and then prepares it for a power cut, which is not timed.
type tool struct {
	build, beforeCut func(cluster.T, *cluster.Cluster)
}

var (
	keelsonTool = tool{
		build: func(_ cluster.T, c *cluster.Cluster) {
			c.Render()
			c.Start()
		},
		beforeCut: func(cluster.T, *cluster.Cluster) {},
	}
	kubeadmTool = tool{
		build: func(_ cluster.T, c *cluster.Cluster) { c.StartKubeadm() },
		// kubeadm does not sync its files, and would not come back without this.
		beforeCut: func(t cluster.T, c *cluster.Cluster) { c.Must(c.Host.Sync(t.Context())) },
	}
)

func measure(t cluster.T, with tool) (times run) {
	c := cluster.Blank(t, lab.Options{})
	began := time.Now()
	with.build(t, c)
	times[toolExited] = cluster.Since(began)
	c.NewReplicaSetIsScheduled()
	times[firstPod] = cluster.Since(began)

	with.beforeCut(t, c)
	powerOn := c.PowerCut()
	c.Promptly("the API takes a write", c.Writes)
	times[firstWrite] = cluster.Since(powerOn)
	c.NewReplicaSetIsScheduled()
	times[podAfterBoot] = cluster.Since(powerOn)
	c.Close()
	return times
}
