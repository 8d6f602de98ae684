//go:build linux

package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
)

type process struct{ pid, parent, name, cgroups string }

// processNames are the programs' names as the kernel keeps them, in 15 bytes.
var processNames = map[component.Name]string{
	component.Etcd:              "etcd",
	component.APIServer:         "kube-apiserver",
	component.ControllerManager: "kube-controller",
	component.Scheduler:         "kube-scheduler",
}

func (c *Cluster) processes(ctx context.Context) ([]process, error) {
	table, err := c.Host.Run(ctx, "ps", "-ww", "-e", "-o", "pid=", "-o", "ppid=", "-o", "comm=", "-o", "cgroup=")
	var all []process
	for line := range strings.Lines(table) {
		if f := strings.Fields(line); len(f) == 4 {
			all = append(all, process{f[0], f[1], f[2], f[3]})
		}
	}
	return all, err
}

// DaemonSetsServe is the condition that each of the four control-plane programs runs once on the host, as the child of the
// baton in its DaemonSet pod's container. It asks the kernel and the kubelet, and takes Keelson's word for nothing.
func (c *Cluster) DaemonSetsServe(ctx context.Context) error {
	pods, err := c.Core.Pods(component.Namespace).List(ctx, metav1.ListOptions{LabelSelector: "tier=control-plane"})
	if err != nil {
		return err
	}
	all, err := c.processes(ctx)
	if err != nil {
		return err
	}
	for _, name := range component.ControlPlane() {
		containers := containersOf(name, pods.Items)
		if len(containers) == 0 {
			return fmt.Errorf("the DaemonSet %s has no pod with a running container", name)
		}
		copies := slices.DeleteFunc(slices.Clone(all), func(p process) bool { return p.name != processNames[name] })
		if len(copies) != 1 {
			return fmt.Errorf("%d copies of %s run on %s", len(copies), name, c.Host.Name())
		}
		program := copies[0]
		own := slices.IndexFunc(containers, func(id string) bool { return strings.Contains(program.cgroups, id) })
		isItsBaton := func(p process) bool {
			return p.pid == program.parent && p.name == "baton" && strings.Contains(p.cgroups, containers[own])
		}
		if own < 0 || !slices.ContainsFunc(all, isItsBaton) {
			return fmt.Errorf("%s on %s is no child of the baton in one of its DaemonSet's containers %.12s: it runs in %s",
				name, c.Host.Name(), containers, path.Base(program.cgroups))
		}
	}
	return nil
}

func containersOf(name component.Name, pods []corev1.Pod) (running []string) {
	for _, pod := range pods {
		owner := metav1.GetControllerOf(&pod)
		if owner == nil || owner.Kind != "DaemonSet" || owner.Name != string(name) || pod.DeletionTimestamp != nil {
			continue
		}
		for _, status := range pod.Status.ContainerStatuses {
			if status.Name == string(name) && status.State.Running != nil {
				running = append(running, strings.TrimPrefix(status.ContainerID, "containerd://"))
			}
		}
	}
	return running
}

// Board returns a component's verdicts, and what each contender for its baton last wrote. The dead are among them.
func (c *Cluster) Board(name component.Name) baton.View {
	c.t.Helper()
	// A contender's file may go between the glob and the read.
	text := c.Run("sh", "-c", `cat "$1" || exit; cat "$2"/*.json 2>/dev/null; true`, "board",
		path.Join(layout.State, "verdicts", string(name)+".json"), path.Join(layout.Run, string(name)))
	files := json.NewDecoder(strings.NewReader(text))
	var ledger struct{ Data baton.Ledger }
	c.Must(files.Decode(&ledger))
	view := baton.View{Ledger: ledger.Data}
	for files.More() {
		var contender struct{ Data baton.Contender }
		c.Must(files.Decode(&contender))
		view.Contenders = append(view.Contenders, contender.Data)
	}
	return view
}

// Proven returns the component's proven revision.
func (c *Cluster) Proven(name component.Name) string {
	c.t.Helper()
	return c.Board(name).Ledger.Proven
}

// Rollout makes a change, and waits until each component has proven another revision and the cluster is healthy.
func (c *Cluster) Rollout(change func(), names ...component.Name) {
	c.t.Helper()
	before := map[component.Name]string{}
	for _, name := range names {
		before[name] = c.Proven(name)
	}
	change()
	for _, name := range names {
		c.Within(2*patience, fmt.Sprintf("%s has proven a new revision", name), func(context.Context) error {
			ledger := c.Board(name).Ledger
			if f := ledger.Failure; f != nil && f.Revision == ledger.Trial && f.Pod != "" {
				c.t.Fatalf("a good revision of %s stood down: it %s\n%s", name, f.Reason, strings.Join(f.Log, "\n"))
			}
			if ledger.Proven == before[name] {
				return fmt.Errorf("%+v", ledger)
			}
			return nil
		})
	}
	c.WaitHealthy()
}
