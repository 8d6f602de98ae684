package selfhost

import (
	"context"
	"fmt"
	"strings"
	"time"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/board"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/survey"
)

const evidenceLines = 10

// evidence shows the log of the first component that nobody serves, after a wait has run out.
func (o *operation) evidence(ctx context.Context, names []component.Name) string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	pods, err := o.runtime.Pods(ctx)
	if err != nil {
		return "\n  " + err.Error()
	}
	for _, name := range names {
		if board.Of(root, name).View().Holder().Phase == baton.Ready {
			continue
		}
		var text strings.Builder
		for _, pod := range pods {
			if container, found := pod.Container(string(name)); found && pod.Ready && pod.Namespace == component.Namespace {
				status, _ := o.runtime.Container(ctx, container.ID)
				lines, _ := cri.LastLines(root, status.LogPath, evidenceLines)
				fmt.Fprintf(&text, "\n  the log of pod %s: %s%s", pod.Name, status.Message, quoted(lines))
			}
		}
		if text.Len() == 0 {
			return fmt.Sprintf("\n  no container of %s has been started; the kubelet says why in: journalctl -u kubelet", name)
		}
		return text.String()
	}
	return ""
}

// problems returns what status has to say, after a wait has run out.
func (o *operation) problems(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	var problems []status.Problem
	if !o.node.IsServer() {
		problems, _ = o.ownProblems(ctx)
	} else if config, err := kube.Config(layout.AdminKubeconfig); err == nil {
		if surveyor, err := survey.New(config); err == nil {
			problems = surveyor.Status(ctx).Problems
		}
	}
	var text strings.Builder
	for _, problem := range problems {
		text.WriteString("\n  " + problem.String())
	}
	return text.String()
}

func quoted(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return "\n  | " + strings.Join(lines, "\n  | ")
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}
