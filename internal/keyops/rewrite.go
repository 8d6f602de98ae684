package keyops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"keelson.dev/keelson/internal/kube"
)

const (
	parallelWrites = 8
	// metadataOnly keeps the Secrets' data from coming to this machine.
	metadataOnly = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
)

// rewrite patches each Secret with nothing. An API server stores an unchanged object again if its first key did not encrypt it.
func (r *rotator) rewrite(ctx context.Context, stale []string) error {
	if slices.Equal(stale, r.rewritten) {
		return &refusal{text: fmt.Sprintf("%d Secrets keep their old key although they were rewritten, such as %s", len(stale), stale[0])}
	}
	done := 0
	for batch := range slices.Chunk(stale, parallelWrites) {
		r.progress.Detail(fmt.Sprintf("%d of %d Secrets", done, len(stale)))
		if err := r.api.Do(ctx, func(ctx context.Context, server kube.Server) error {
			var writing errgroup.Group
			for _, secret := range batch {
				writing.Go(func() error { return touch(ctx, server, secret) })
			}
			return writing.Wait()
		}); errors.As(err, new(apierrors.APIStatus)) {
			return &refusal{text: err.Error() + "\n  let it be updated, or delete it"}
		} else if err != nil {
			return err
		}
		done, r.Rewritten = done+len(batch), r.Rewritten+len(batch)
	}
	r.rewritten = stale
	return nil
}

func touch(ctx context.Context, server kube.Server, secret string) error {
	namespace, name, _ := strings.Cut(secret, "/")
	err := server.CoreV1().RESTClient().Patch(types.MergePatchType).Namespace(namespace).Resource("secrets").Name(name).
		SetHeader("Accept", metadataOnly).Body([]byte("{}")).Do(ctx).Error()
	// One that is gone is no longer in the next census.
	if err == nil || apierrors.IsNotFound(err) {
		return nil
	}
	return fmt.Errorf("cannot rewrite the Secret %s: %w", secret, err)
}
