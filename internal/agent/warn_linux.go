package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/podwatch"
)

// warn leaves an Event on a parent that will not serve. It works from what is on disk, because the API
// is often down at the very moment of a failure.
func (k *keeper) warn(ctx context.Context, ledger baton.Ledger) error {
	c := k.candidate
	mend := "To mend it: " + component.Undo(k.name)
	var reason, message string
	switch {
	case c.pod == nil || errors.Is(c.obstacle, podwatch.ErrUnknown):
		return nil
	case c.obstacle != nil:
		reason, message = "RevisionRefused", fmt.Sprintf("This revision %v. %s", c.obstacle, mend)
	case ledger.Bars(string(c.pod.UID), c.Revision):
		reason = "RevisionFailed"
		message = fmt.Sprintf("Revision %s stood down: it %s. %s", c.Revision, ledger.Failure.Reason, mend)
		message += tail(ledger.Failure.Log, 1000-len(message))
	default:
		return nil
	}
	if k.warned == string(c.pod.UID)+message {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := kube.Warn(ctx, k.core, c.pod, reason, message)
	if err == nil {
		k.warned = string(c.pod.UID) + message
	}
	return err
}

// tail returns as many of the last lines as fit, each on a line of its own.
func tail(lines []string, room int) string {
	var text string
	for _, line := range slices.Backward(lines) {
		if len(text)+len(line)+1 > room {
			break
		}
		text = "\n" + line + text
	}
	return text
}

// explainKill asks the runtime for what a baton that was killed could not write down.
func (k *keeper) explainKill(ctx context.Context, failure *baton.Failure) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	pods, _ := k.runtime.Pods(ctx)
	for _, pod := range pods {
		for _, container := range pod.Containers {
			if pod.UID != failure.Pod || container.Name != string(k.name) || container.Running && container.Attempt > 0 {
				continue
			}
			status, err := k.runtime.Container(ctx, container.ID)
			if err != nil {
				return
			}
			if status.Running || strings.EqualFold(status.Reason, "OOMKilled") {
				// The runtime may not have noticed the end yet.
				failure.Reason += ", as by a memory limit"
			}
			failure.Log, _ = cri.LastLines("", host.Resolve(k.hostRoot, status.LogPath), 10)
			return
		}
	}
}
