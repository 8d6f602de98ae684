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
