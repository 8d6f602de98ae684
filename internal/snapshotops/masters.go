package snapshotops

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"k8s.io/client-go/rest"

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
		c.progress.Detail("waiting for " + master)
		surveyor, request := survey.Through(c.api.Current()), c.request(ctx, kind)
		var answer []byte
		if request.Keep = c.Settings == nil; request.Keep {
			answer, err = surveyor.Tell(ctx, master, pods, request.Encode(), "snapshot")
		} else {
			answer, err = surveyor.TellController(ctx, master, pods, request.Encode(), "snapshot")
		}
		var saved snapshotplan.Saved
		if err == nil && json.Unmarshal(answer, &saved) != nil {
			err = errors.New("its answer broke off")
		}
		if err != nil {
			failures = append(failures, nodeFailure(master, err))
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
