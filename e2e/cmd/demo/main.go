//go:build linux

// Demo builds a cluster in the lab, runs a workload, cuts the power, and shows it coming back.
package main

import (
	"fmt"
	"os"
	"strings"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
	"keelson.dev/keelson/internal/layout"
)

func main() {
	lab.Reexec()
	os.Exit(cluster.Main("demo", demo))
}

func demo(t cluster.T) {
	heading("A blank Linux host, with containerd and a kubelet")
	c := cluster.Blank(t, lab.Options{})
	show(t, c, "bootstrap", "render", "--asset-dir", cluster.Assets, "--pod-cidr", lab.PodCIDR, "--service-cidr", lab.ServiceCIDR)
	show(t, c, cluster.StartCommand()...)
	c.Connect(layout.LocalAPI)

	heading("The control plane is a set of DaemonSets")
	show(t, c, "kubectl", "-n", "kube-system", "get", "daemonsets")

	heading("A web server, a pod that calls it by name, and a client that writes to the API ten times a second")
	c.DeployWeb()
	writer := c.StartWriter()
	show(t, c, "kubectl", "get", "pods", "-o", "wide")

	heading("The power is cut, and comes back. Nobody logs in")
	powerOn := c.PowerCut()
	event := func(what string) { fmt.Printf("%6.1f s  %s\n", cluster.Since(powerOn).Seconds(), what) }
	event("the host has booted")
	writer.WaitForWrite()
	event("the API takes writes, served by the checkpoints on disk")
	event(fmt.Sprintf("all %d acknowledged writes are there", writer.Verify()))
	c.NewReplicaSetIsScheduled()
	event("a new ReplicaSet's pod is scheduled")
	c.Eventually("the web server answers", c.WebAnswers)
	event("the web server answers through its Service")
	c.WaitHealthy()
	event("the DaemonSets' pods have taken over again")
	writer.Finish()
	show(t, c, "bootstrap", "status")

	heading("Removing the lab")
}

func heading(text string) { fmt.Printf("\n== %s\n", text) }

// show runs a command in the host, with its output as it comes.
func show(t cluster.T, c *cluster.Cluster, args ...string) {
	fmt.Printf("\n%s# %s\n", c.Host.Name(), strings.Join(args, " "))
	cmd := c.Host.Command(t.Context(), args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	c.Must(cmd.Run())
}
