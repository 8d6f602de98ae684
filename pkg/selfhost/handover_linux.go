package selfhost

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/board"
	"keelson.dev/keelson/internal/component"
)

// handOver only watches: it is the checkpointer that grants the batons, as it will ever after.
func (o *operation) handOver(ctx context.Context) error { return o.handOverSome(ctx, o.components()) }

func (o *operation) handOverSome(ctx context.Context, names []component.Name) error {
	retired := o.retryFailedParents(ctx, names)
	var served []component.Name
	err := o.await(ctx, 2*boardPace, func() (waitingFor string, _ error) {
		for _, name := range names {
			b := board.Of(root, name)
			view, note := b.View(), b.Note()
			if err := hopeOf(name, view, note); err != nil && !slices.Contains(retired, note.PodUID) {
				return "", err
			}
			switch holder := view.Holder(); {
			case holder.Role != baton.Parent || holder.Phase != baton.Ready || holder.Revision == "" || holder.Revision != view.Ledger.Proven:
				waitingFor = cmp.Or(waitingFor, fmt.Sprintf("%s: %s", name, cmp.Or(note.WaitingFor, "its DaemonSet's pod")))
			case !slices.Contains(served, name):
				served = append(served, name)
				o.progress.Note(fmt.Sprintf("%s is served by its DaemonSet, at revision %s", name, holder.Revision))
			}
		}
		return waitingFor, nil
	})
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w%s%s", err, o.problems(ctx), o.evidence(ctx, names))
	}
	return err
}

// hopeOf returns why a component's hand-off cannot succeed, or nil while it still can.
func hopeOf(name component.Name, view baton.View, note baton.Note) error {
	if note.Obstacle != "" {
		return fmt.Errorf("the revision of pod %s %s", note.Pod, note.Obstacle)
	}
	if failure := view.Ledger.Failure; view.Ledger.Bars(note.PodUID, note.Revision) {
		return fmt.Errorf("%s in pod %s %s%s", name, note.Pod, failure.Reason, quoted(failure.Log))
	}
	if view.Holder().Phase == baton.Ready {
		return nil
	}
	return hopeOfTemporary(name, view)
}

// retryFailedParents deletes the parents that failed in an earlier run, since only a new pod gets another attempt.
// It returns their UIDs.
func (o *operation) retryFailedParents(ctx context.Context, names []component.Name) []string {
	var retired []string
	for _, name := range names {
		b := board.Of(root, name)
		if note := b.Note(); !handedOver(name) && note.Pod != "" && hopeOf(name, b.View(), note) != nil {
			retired = append(retired, note.PodUID)
			// If this fails, it is because the DaemonSet has already replaced the pod.
			_ = o.client.CoreV1().Pods(component.Namespace).Delete(ctx, note.Pod, metav1.DeleteOptions{})
		}
	}
	return retired
}
