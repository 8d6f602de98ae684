//go:build linux

package cluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

var evidence = []struct{ file, script string }{
	{"status.txt", "bootstrap status"},
	{"status.json", "bootstrap status -o json"},
	{"status-local.txt", "bootstrap status --local"},
	{"objects.txt", "kubectl --request-timeout=5s get nodes,daemonsets,deployments,pods -A -o wide"},
	{"events.txt", "kubectl --request-timeout=5s get events -A --sort-by=.metadata.creationTimestamp"},
	{"processes.txt", "ps -e --forest -o pid,etimes,pcpu,rss,args | cut -c1-160"},
}

// saveEvidence fills artifacts/<story>/. It runs when the story's context has ended.
func (c *Cluster) saveEvidence() {
	dir := filepath.Join(checkout(c.t), "artifacts", c.t.Name())
	if err := os.RemoveAll(dir); err != nil {
		c.t.Logf("removing older logs: %v", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	if err := c.Lab.SaveLogs(ctx, dir); err != nil {
		c.t.Logf("saving the logs: %v", err)
	}
	for _, item := range evidence {
		if !c.Host.On() {
			break
		}
		out, err := c.Host.Run(ctx, "timeout", "15", "sh", "-c", "exec 2>&1; "+item.script)
		if item.file == "status.txt" {
			c.t.Logf("%s:\n%s", item.script, out)
		}
		if err != nil {
			out += fmt.Sprintln(err)
		}
		if err := os.WriteFile(filepath.Join(dir, item.file), []byte(out), 0o644); err != nil {
			c.t.Logf("saving %s: %v", item.file, err)
		}
	}
	c.t.Logf("the logs are in %s", dir)
}
