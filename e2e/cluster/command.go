//go:build linux

package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"time"
)

const commandTimeout = 6 * time.Minute

// Result is what a command did.
type Result struct {
	Host           string
	Args           []string
	Stdout, Stderr string
	Status         int
	Took           time.Duration
}

// Output returns both of the command's streams.
func (r Result) Output() string { return r.Stdout + r.Stderr }

func (r Result) String() string {
	return fmt.Sprintf("%s$ %s\n%s(exit status %d after %s)", r.Host, strings.Join(r.Args, " "), r.Output(), r.Status, r.Took)
}

// Err returns the whole result as an error, unless the command succeeded.
func (r Result) Err() error {
	if r.Status != 0 {
		return errors.New(r.String())
	}
	return nil
}

// Try runs a command in the host. It may fail.
func (c *Cluster) Try(args ...string) Result {
	c.t.Helper()
	return c.TryWithInput("", args...)
}

// TryWithInput is Try with a standard input.
func (c *Cluster) TryWithInput(input string, args ...string) Result {
	c.t.Helper()
	return c.begin(input, args...)()
}

// Begin starts a command in the host, and returns the function that waits for it.
func (c *Cluster) Begin(args ...string) (wait func() Result) {
	c.t.Helper()
	return c.begin("", args...)
}

func (c *Cluster) begin(input string, args ...string) (wait func() Result) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), stretched(cmp.Or(c.CommandLimit, commandTimeout)))
	var stdout, stderr strings.Builder
	cmd := c.Host.Command(ctx, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	ended := make(chan error, 1)
	var took time.Duration
	go func() {
		defer cancel()
		began := time.Now()
		err := cmd.Run()
		took = Since(began)
		if _, exited := errors.AsType[*exec.ExitError](err); err == nil || exited && ctx.Err() == nil {
			ended <- nil
		} else {
			ended <- errors.Join(err, ctx.Err())
		}
	}()
	return func() Result {
		c.t.Helper()
		err := <-ended
		result := Result{Host: c.Host.Name(), Args: args, Stdout: stdout.String(), Stderr: stderr.String(), Status: cmd.ProcessState.ExitCode(), Took: took}
		if err != nil {
			c.t.Fatalf("%v\n%v", err, result)
		}
		return result
	}
}

// Expect runs a command that must exit with the status.
func (c *Cluster) Expect(status int, args ...string) Result {
	c.t.Helper()
	result := c.Try(args...)
	if result.Status != status {
		c.t.Fatalf("want exit status %d:\n%v", status, result)
	}
	return result
}

// Run runs a command that must succeed, and returns its standard output without the space around it.
func (c *Cluster) Run(args ...string) string {
	c.t.Helper()
	return strings.TrimSpace(c.Expect(0, args...).Stdout)
}

// Sh is Run for a shell script, which stops at its first error.
func (c *Cluster) Sh(script string) string {
	c.t.Helper()
	return c.Run("sh", "-ec", script)
}

// WriteFile writes a file in the host, and syncs its disk.
func (c *Cluster) WriteFile(path, content string) {
	c.t.Helper()
	c.Must(c.Host.WriteFile(c.t.Context(), path, []byte(content), 0o600))
}

// Kubectl runs kubectl in the host. It is run again if a hand-over broke its connection, so it should be idempotent.
func (c *Cluster) Kubectl(args ...string) string {
	c.t.Helper()
	return c.persist("", append([]string{"kubectl"}, args...)...)
}

// Apply gives a manifest to kubectl apply.
func (c *Cluster) Apply(manifest string) {
	c.t.Helper()
	c.persist(manifest, "kubectl", "apply", "--validate=false", "-f", "-")
}

var interrupted = regexp.MustCompile(`connection (refused|reset)|was refused|EOF|GOAWAY|connection lost|unable to handle the request|shutting down|etcdserver:|handshake timeout`)

func (c *Cluster) persist(input string, args ...string) string {
	c.t.Helper()
	var result Result
	c.Eventually("the API takes a command", func(context.Context) error {
		if result = c.TryWithInput(input, args...); result.Status != 0 && interrupted.MatchString(result.Stderr) {
			c.t.Logf("running again:\n%v", result)
			return result.Err()
		}
		return nil
	})
	c.Must(result.Err())
	return strings.TrimSpace(result.Stdout)
}
