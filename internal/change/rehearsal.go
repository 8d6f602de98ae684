package change

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"keelson.dev/keelson/internal/upgrade"
)

// planObjects tries out each object of the wanted configuration, and returns them all.
func (c *Client) planObjects(ctx context.Context, p *Plan, running Running, builds upgrade.Rebuild, overwrite bool) ([]object, error) {
	objects, err := objectsDuring(p.config, builds)
	if err != nil {
		return nil, err
	}
	var earlier []object
	if running.Lost == nil {
		if earlier, err = objectsDuring(running.Cluster, builds); err != nil {
			p.note("the stored configuration no longer renders: %v", err)
		}
	}
	stored := byName(earlier)
	definesKinds := slices.ContainsFunc(objects, func(o object) bool { return o.GetKind() == "CustomResourceDefinition" })
	for _, o := range objects {
		c.progress.Detail(o.String())
		seen, err := c.tryOut(ctx, o, stored[o.String()], definesKinds)
		if err != nil {
			return nil, fmt.Errorf("%s: the API does not take %s, and nothing was changed: %w", o.File, o, o.discreet(err))
		}
		p.add(o, seen, overwrite)
	}
	return objects, nil
}

func byName(objects []object) map[string]*unstructured.Unstructured {
	named := map[string]*unstructured.Unstructured{}
	for _, o := range objects {
		named[o.String()] = o.Unstructured
	}
	return named
}

// rehearsal is one object as it is, and as each configuration would leave it.
type rehearsal struct {
	// live is nil if there is none, and stored if the stored configuration lacks the object.
	live, stored             *unstructured.Unstructured
	afterStored, afterWanted *unstructured.Unstructured
}

func (c *Client) tryOut(ctx context.Context, o object, stored *unstructured.Unstructured, definesKinds bool) (rehearsal, error) {
	seen := rehearsal{stored: stored}
	dryRun := metav1.ApplyOptions{Force: true, DryRun: []string{metav1.DryRunAll}}
	err := c.persist(ctx, func(ctx context.Context) (err error) {
		if seen.live, err = c.objects.Get(ctx, o.Object); err == nil {
			seen.afterWanted, err = c.objects.Apply(ctx, o.Object, dryRun)
		}
		// Its CRD or its Namespace is yet to be created.
		if seen.live == nil && (definesKinds && meta.IsNoMatchError(err) || apierrors.IsNotFound(err)) {
			seen.afterWanted = o.Unstructured
			return nil
		}
		if seen.afterStored = nil; err != nil || seen.live == nil || stored == nil {
			return err
		}
		if seen.afterStored = seen.afterWanted; !reflect.DeepEqual(stored, o.Unstructured) {
			earlier := o.Object
			earlier.Unstructured = stored
			// It serves only to excuse edits, so one that no longer fits the object excuses none.
			if seen.afterStored, err = c.objects.Apply(ctx, earlier, dryRun); apierrors.IsInvalid(err) {
				seen.afterStored, err = nil, nil
			}
		}
		return err
	})
	return seen, err
}

// add decides what becomes of one object.
func (p *Plan) add(o object, seen rehearsal, overwrite bool) {
	before := seen.stored
	if before == nil {
		before = seen.live
	}
	if err := refuseRevision(o.Unstructured, before); err != nil && !p.move.excuses(err) {
		p.refuse("%s: %v", o, err)
		return
	}
	found := examine(seen, o.isWorkload())
	if o.isRecord() {
		found.edits = nil
	}
	reconfigured := !o.addon && !reflect.DeepEqual(seen.stored, o.Unstructured)
	for _, edit := range found.edits {
		switch edit.Object = o.String(); {
		case overwrite:
			p.Overwritten = append(p.Overwritten, edit)
		case reconfigured && !edit.Added:
			p.Conflicts = append(p.Conflicts, edit)
		default:
			p.Kept = append(p.Kept, edit)
		}
	}
	if overwrite {
		found.dropped = found.dropped.Union(found.added)
	} else if !reconfigured && slices.ContainsFunc(found.edits, func(e Edit) bool { return !e.Added }) {
		if o.addon {
			p.note("%s is left alone, also if its manifest has changed", o)
		}
		return
	}
	for _, field := range sortedPaths(found.dropped) {
		without(seen.afterWanted.Object, field)
	}
	diff := difference(seen.live, seen.afterWanted, o.secret)
	// An apply that failed or was cut short has left nothing to write, but its rollout has yet to succeed.
	if name := o.component(); name != "" && (diff != "" || reconfigured && o.isWorkload()) && !slices.Contains(p.follow, name) {
		p.follow = append(p.follow, name)
	}
	if diff == "" {
		return
	}
	action := "change"
	if seen.live == nil {
		action = "create"
	}
	p.Changes = append(p.Changes, Change{Action: action, Object: o.String(), Diff: diff})
	if w := (write{object: o, force: found.contested, remove: found.dropped}); o.isRecord() {
		p.records = append(p.records, w)
	} else if seen.live != nil && p.move.postpones(o) {
		p.move.writes = append(p.move.writes, w)
	} else {
		p.writes = append(p.writes, w)
	}
}

// discreet keeps the API server from quoting a secret back.
func (o object) discreet(err error) error {
	if (o.secret || o.GetKind() == "Secret") && (apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsInternalError(err)) {
		return fmt.Errorf("%s; the details may quote a secret, and kubectl apply --dry-run=server shows them", apierrors.ReasonForError(err))
	}
	return err
}
