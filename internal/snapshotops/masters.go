package snapshotops

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"keelson.dev/keelson/internal/snapshot"
	"keelson.dev/keelson/internal/snapshotplan"
	"keelson.dev/keelson/internal/survey"
)

// BeforeUpgrade takes the snapshot that an upgrade can return to: to snapshots.destination if there is one, and else
// onto each master's disk, for root alone. Restore of the result names it. Retention never deletes it from a destination.
// The error is ErrEarlierBuild where the nodes cannot do this yet.
func BeforeUpgrade(ctx context.Context, credentials *rest.Config, progress Progress) (Copies, error) {
	c, err := Connect(ctx, credentials, progress)
	if err != nil {
		return nil, err
	}
	return c.SaveOnMasters(ctx, snapshotplan.Upgrade)
}

// Copies holds one snapshot in a bucket, or one on each master.
type Copies []snapshotplan.Saved

// String says where they are.
func (copies Copies) String() string {
	places := make([]string, len(copies))
	for i, saved := range copies {
		places[i] = saved.Where()
	}
	return strings.Join(places, ", ")
}

// Restore returns the command that restores the first, and says where to run it if that matters.
func (copies Copies) Restore() string {
	saved := copies[0]
	command := "bootstrap recover --snapshot " + saved.Location
	if !saved.Plain {
		command += " --identity FILE"
	}
	if saved.OnNode {
		command += " (on " + saved.Node + ")"
	}
	return command
}

// SaveOnMasters has the masters do all the work, so this machine need not reach the destination.
// One of them writes to a bucket, and every one that is up to a directory. It succeeds if there is a copy.
func (c *Cluster) SaveOnMasters(ctx context.Context, kind snapshotplan.Kind) (Copies, error) {
	masters, pods, err := c.masters(ctx)
	if err != nil {
		return nil, err
	}
	var copies Copies
	var failures []error
	for _, master := range masters {
		request := c.request(ctx, kind)
		request.Keep = c.Settings == nil
		var saved snapshotplan.Saved
		err := c.tell(ctx, master, pods, request, &saved)
		if err != nil {
			failures = append(failures, err)
		} else {
			copies = append(copies, saved)
		}
		if ctx.Err() != nil || err == nil && !saved.OnNode {
			break
		}
	}
	if len(copies) == 0 {
		return nil, fmt.Errorf("no snapshot was taken:\n%w", errors.Join(failures...))
	}
	for _, failure := range failures {
		c.progress.Note("no snapshot from " + failure.Error())
	}
	c.report(ctx, copies[0])
	return copies, nil
}

// ListOnMasters returns what the destination holds, oldest first: a bucket as one master sees it,
// or the directory of each master that answers.
func (c *Cluster) ListOnMasters(ctx context.Context) ([]snapshotplan.Saved, error) {
	masters, pods, err := c.masters(ctx)
	if err != nil {
		return nil, err
	}
	request := c.request(ctx, "")
	request.List = true
	all := []snapshotplan.Saved{}
	var failures []error
	for _, master := range masters {
		var found []snapshotplan.Saved
		if err := c.tell(ctx, master, pods, request, &found); err != nil {
			failures = append(failures, err)
		} else if !c.Settings.OnMasters() {
			return found, nil
		}
		// On a disk that they share, each sees the others' too.
		all = append(all, slices.DeleteFunc(found, func(s snapshotplan.Saved) bool { return slices.Contains(all, s) })...)
	}
	if len(failures) == len(masters) {
		return nil, errors.Join(failures...)
	}
	for _, failure := range failures {
		c.progress.Note("no list from " + failure.Error())
	}
	slices.SortFunc(all, func(a, b snapshotplan.Saved) int { return snapshotplan.Compare(a.Name, b.Name) })
	return all, nil
}

// tell goes to the checkpointer for a snapshot that stays on the node, and else to the controller, which has the destination.
func (c *Cluster) tell(ctx context.Context, master string, pods []corev1.Pod, request snapshot.Request, answer any) error {
	c.progress.Detail("waiting for " + master)
	surveyor := survey.Through(c.api.Current())
	tell := surveyor.TellController
	if request.Keep {
		tell = surveyor.Tell
	}
	output, err := tell(ctx, master, pods, request.Encode(), "snapshot")
	if err == nil && json.Unmarshal(output, answer) != nil {
		err = errors.New("its answer broke off")
	}
	if err != nil {
		return nodeFailure(master, err)
	}
	return nil
}
