package survey

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/status"
)

const (
	parallelNodes = 64
	reportTimeout = 8 * time.Second
	// briefTimeout is for a node that is not ready. It outlasts a report that waits for a dead etcd member.
	briefTimeout = 4 * time.Second
)

// Reports asks the named nodes, all at once.
func (s *Surveyor) Reports(ctx context.Context, c status.Cluster, names []string) map[string]status.Answer {
	answers := map[string]status.Answer{}
	var mutex sync.Mutex
	var asking errgroup.Group
	asking.SetLimit(parallelNodes)
	for _, name := range names {
		asking.Go(func() error {
			report, err := s.report(ctx, name, c)
			if err != nil && s.isLocal(name) {
				// A webhook or a deleted Node can bar the way through the API to the very machine that asks.
				if local, localErr := (inspect.Node{}).Report(ctx); localErr == nil {
					report, err = local, nil
				}
			}
			if err != nil {
				err = s.explain(ctx, c, name, err)
			}
			mutex.Lock()
			defer mutex.Unlock()
			answers[name] = status.Answer{Report: report, Err: err}
			return nil
		})
	}
	_ = asking.Wait()
	return answers
}

// isLocal reports whether this machine is the node of that name, in the surveyed cluster.
func (s *Surveyor) isLocal(name string) bool {
	if values, err := nodestate.NodeFile("").Read(); err != nil || values.Name != name {
		return false
	}
	authority, err := os.ReadFile(layout.PKI + "/ca.crt")
	trusted := s.config.CAData
	if s.config.CAFile != "" {
		trusted, _ = os.ReadFile(s.config.CAFile)
	}
	return err == nil && len(authority) > 0 && bytes.Contains(trusted, authority)
}

func (s *Surveyor) report(ctx context.Context, node string, c status.Cluster) (inspect.Report, error) {
	var report inspect.Report
	timeout := reportTimeout
	if !kube.IsReady(c.Node(node)) {
		timeout = briefTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	output, err := s.Ask(ctx, node, c.Pods, "report")
	if err == nil {
		err = json.Unmarshal(output, &report)
	}
	if err == nil && report.Version != inspect.FormatVersion {
		err = fmt.Errorf("its report has format version %d, and this build reads version %d", report.Version, inspect.FormatVersion)
	}
	return report, err
}
