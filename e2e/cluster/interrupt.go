//go:build linux

package cluster

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Step is one of the steps of start or join, as it prints them.
type Step struct {
	Number, Of int
	Title      string
}

func (s Step) String() string { return fmt.Sprintf("[%d/%d] %s", s.Number, s.Of, s.Title) }

var stepLine = regexp.MustCompile(`^\[(\d+)/(\d+)\] ([^:]+)`)

func parseStep(line string) (step Step, ok bool) {
	match := stepLine.FindStringSubmatch(line)
	if match == nil {
		return Step{}, false
	}
	step.Number, _ = strconv.Atoi(match[1])
	step.Of, _ = strconv.Atoi(match[2])
	step.Title = match[3]
	return step, true
}

// Interruption is a moment at which a command is stopped, and how.
type Interruption struct {
	// Command is bootstrap start, unless it is given.
	Command []string
	// Step chooses the step, and After is how far into it. The next step's beginning cuts that short.
	Step  func(Step) bool
	After time.Duration
	// Cut takes the power, and leaves the host off. Otherwise the command is killed.
	Cut bool
}

// Interrupt runs the command and stops it. It returns the step that was chosen.
func (c *Cluster) Interrupt(at Interruption) Step {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), commandTimeout)
	defer cancel()
	if at.Command == nil {
		at.Command = StartCommand()
	}
	cmd := c.Host.Command(ctx, at.Command...)
	stderr, err := cmd.StderrPipe()
	c.Must(err)
	c.Must(cmd.Start())

	var printed strings.Builder
	steps := make(chan Step, 1000)
	go func() {
		defer close(steps)
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			fmt.Fprintln(&printed, lines.Text())
			if step, ok := parseStep(lines.Text()); ok {
				steps <- step
			}
		}
	}()
	chosen, reached := at.await(steps)
	if reached && at.Cut {
		c.Cut()
	}
	cancel()
	for range steps {
	}
	_ = cmd.Wait() // it was killed
	// Status 1 is the command's own failure. When the power goes, it may see its disk fail first.
	if !reached || !at.Cut && cmd.ProcessState.ExitCode() == 1 {
		c.t.Fatalf("%s ended before it could be interrupted (%v):\n%s", at.Command[1], cmd.ProcessState, &printed)
	}
	if !at.Cut {
		c.Promptly("the killed command is gone", func(context.Context) error {
			if c.Try("pgrep", "-x", "bootstrap").Status == 0 {
				return errors.New("it still runs")
			}
			return nil
		})
	}
	return chosen
}

func (at Interruption) await(steps <-chan Step) (chosen Step, reached bool) {
	var due <-chan time.Time
	for {
		select {
		case step, running := <-steps:
			if !running || reached && step.Number > chosen.Number {
				return chosen, reached
			}
			if !reached && at.Step(step) {
				chosen, reached, due = step, true, time.After(at.After)
			}
		case <-due:
			return chosen, true
		}
	}
}
