//go:build linux

package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/internal/component"
)

// Status is the output of bootstrap status -o json. It is declared again here, as a user's script would,
// so every scenario also holds the fields that it does not read to their types.
type Status struct {
	Healthy    bool      `json:"healthy"`
	RebootSafe bool      `json:"rebootSafe"`
	Problems   []Problem `json:"problems"`
	Etcd       struct {
		Members []struct {
			Name    string `json:"name"`
			Healthy bool   `json:"healthy"`
		} `json:"members"`
	} `json:"etcd"`
	Nodes []struct {
		Name       string `json:"name"`
		Components []struct {
			Name     component.Name `json:"name"`
			ServedBy string         `json:"servedBy"`
			Ready    bool           `json:"ready"`
		} `json:"components"`
	} `json:"nodes"`
}

// Problem is one thing that status finds wrong.
type Problem struct {
	Node      string         `json:"node"`
	Component component.Name `json:"component"`
	Message   string         `json:"message"`
	Remedy    string         `json:"remedy"`
}

func (s Status) String() string {
	text := fmt.Sprintf("healthy: %t, rebootSafe: %t", s.Healthy, s.RebootSafe)
	for _, p := range s.Problems {
		text += fmt.Sprintf("\n  %s %s: %s\n    remedy: %s", p.Node, p.Component, p.Message, p.Remedy)
	}
	return text
}

// Status runs bootstrap status. It is an error if the exit status disagrees with the report.
func (c *Cluster) Status() (Status, error) {
	c.t.Helper()
	var status Status
	result := c.Try("bootstrap", "status", "-o", "json")
	if err := json.Unmarshal([]byte(result.Stdout), &status); err != nil {
		return status, fmt.Errorf("status printed no report: %w\n%v", err, result)
	}
	if status.Healthy && result.Status != 0 || !status.Healthy && result.Status != 1 {
		return status, fmt.Errorf("status exited with %d, and reported %v", result.Status, status)
	}
	return status, nil
}

// Healthy is the condition that status finds the cluster healthy and safe to reboot, and that the kernel agrees.
func (c *Cluster) Healthy(ctx context.Context) error {
	// The cheaper question comes first.
	if err := c.DaemonSetsServe(ctx); err != nil {
		return err
	}
	return c.StatusIsHealthy(ctx)
}

// WaitHealthy waits until the cluster is Healthy.
func (c *Cluster) WaitHealthy() {
	c.t.Helper()
	c.Within(3*patience/2, "the cluster is healthy", c.Healthy)
}

// Cause describes a problem that status should report.
type Cause struct {
	// Node, unless empty, is the problem's node or is named in its message.
	Node string
	// Component, unless empty, is the problem's component or is named in its message.
	Component component.Name
	// Message is a regular expression, in which letter case does not matter.
	Message string
}

func (cause Cause) matches(p Problem) bool {
	about := cause.Component == "" || p.Component == cause.Component ||
		p.Component == "" && strings.Contains(p.Message, string(cause.Component))
	where := cause.Node == "" || p.Node == cause.Node || p.Node == "" && strings.Contains(p.Message, cause.Node)
	return about && where && regexp.MustCompile("(?is)"+cause.Message).MatchString(p.Message)
}

// Diagnose waits until status exits with 1 and names every cause, and returns the problems that do.
func (c *Cluster) Diagnose(causes ...Cause) (named []Problem) {
	c.t.Helper()
	c.Eventually("status names the cause", func(context.Context) error {
		status, err := c.Status()
		if err != nil {
			return err
		}
		named = nil
		for _, cause := range causes {
			i := slices.IndexFunc(status.Problems, cause.matches)
			if i < 0 || status.Healthy {
				return fmt.Errorf("want an unhealthy cluster with the problem %+v, and got %v", cause, status)
			}
			named = append(named, status.Problems[i])
		}
		return nil
	})
	return named
}

// Remedy runs the problems' remedies in the host, each distinct one once.
func (c *Cluster) Remedy(problems []Problem) {
	c.t.Helper()
	done := map[string]bool{}
	for _, p := range problems {
		if p.Remedy == "" {
			c.t.Fatalf("this problem has no remedy: %+v", p)
		}
		if !done[p.Remedy] {
			done[p.Remedy] = true
			c.t.Logf("%s: %s\n$ %s", p.Component, p.Message, p.Remedy)
			c.Eventually("the API answers", c.Reads)
			c.persist("", "sh", "-c", p.Remedy)
		}
	}
}

// StatusIsHealthy is Healthy for a cluster in which this host need not run the whole control plane.
func (c *Cluster) StatusIsHealthy(context.Context) error {
	status, err := c.Status()
	if err == nil && (!status.Healthy || !status.RebootSafe) {
		err = fmt.Errorf("%v", status)
	}
	return err
}

// WaitStatus waits until StatusIsHealthy.
func (c *Cluster) WaitStatus() {
	c.t.Helper()
	c.awaitHealth("status finds the cluster healthy", c.StatusIsHealthy)
}

// Warnings returns what bootstrap status warns of, a line each.
func (c *Cluster) Warnings() string {
	c.t.Helper()
	var status struct{ Warnings []Problem }
	c.Must(json.Unmarshal([]byte(c.Try("bootstrap", "status", "-o", "json").Stdout), &status))
	var text strings.Builder
	for _, w := range status.Warnings {
		fmt.Fprintf(&text, "%s %s: %s\n", w.Node, w.Component, w.Message)
	}
	return text.String()
}
