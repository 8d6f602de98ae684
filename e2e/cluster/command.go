//go:build linux

package cluster

import (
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
	Args           []string
	Stdout, Stderr string
	Status         int
}

// Output returns both of the command's streams.
func (r Result) Output() string { return r.Stdout + r.Stderr }

func (r Result) String() string {
	return fmt.Sprintf("$ %s\n%s(exit status %d)", strings.Join(r.Args, " "), r.Output(), r.Status)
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
	ctx, cancel := context.WithTimeout(c.t.Context(), commandTimeout)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := c.Host.Command(ctx, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	err := cmd.Run()
	result := Result{Args: args, Stdout: stdout.String(), Stderr: stderr.String(), Status: cmd.ProcessState.ExitCode()}
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && (!exited || ctx.Err() != nil) {
		c.t.Fatalf("%v\n%v", errors.Join(err, ctx.Err()), result)
	}
	return result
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
