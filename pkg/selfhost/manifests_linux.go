package selfhost

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/manifest"
	"keelson.dev/keelson/internal/placement"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/pkg/render"
)

const (
	apiPace = 200 * time.Millisecond
	// settleTime is how long an object is tried again, in case its CRD, Namespace or account is still too new.
	settleTime = 10 * time.Second
)

func (s *starter) applyManifests(ctx context.Context) error {
	if err := s.connect(layout.AdminKubeconfig); err != nil {
		return err
	}
	client, err := manifest.NewClient(s.config)
	if err != nil {
		return err
	}
	// The label comes first: a DaemonSet that finds no node looks again only later.
	if err := s.enrol(ctx); err != nil {
		return err
	}
	if !s.shape(ctx).Events {
		s.objects = slices.DeleteFunc(s.objects, func(o manifest.Object) bool { return filepath.Base(o.File) == string(component.Events)+".yaml" })
	}
	manifest.Sort(s.objects)
	bare := *s.assets.Config
	bare.Addons.Loaded = nil
	own, err := render.Manifests(&bare)
	if err != nil {
		return err
	}
	// Only the user's own files can be done without.
	needed := func(object manifest.Object) bool {
		return slices.ContainsFunc(own, func(file render.File) bool { return filepath.Base(file.Name) == filepath.Base(object.File) })
	}
	pending, keepExisting, failingSince := s.objects, s.finished(), map[manifest.Object]time.Time{}
	return s.await(ctx, apiPace, func() (waitingFor string, fatal error) {
		pending = slices.DeleteFunc(pending, func(object manifest.Object) bool {
			if fatal != nil {
				return false
			}
			err := put(ctx, client, object, keepExisting || s.keeps != nil && s.keeps(object))
			if err == nil {
				return true
			}
			err = fmt.Errorf("%s: cannot create %s: %w", object.File, object, err)
			if failingSince[object].IsZero() || transient(err) {
				failingSince[object] = time.Now()
			}
			if transient(err) || early(err) && time.Since(failingSince[object]) < settleTime {
				waitingFor = "the API: " + err.Error()
				return false
			}
			if fatal = err; !needed(object) {
				fatal = s.skip(err)
			}
			return true
		})
		return waitingFor, fatal
	})
}

// shape prefers what a finished cluster publishes, since the asset directory may be older.
func (s *starter) shape(ctx context.Context) roster.Shape {
	if info, err := s.published(ctx); err == nil && s.finished() {
		return info.Shape
	}
	return placement.Of(s.assets.Config)
}

// put leaves a finished cluster's objects alone, since they are the operator's by then.
func put(ctx context.Context, client *manifest.Client, object manifest.Object, keepExisting bool) error {
	if keepExisting {
		if live, err := client.Get(ctx, object); live != nil || err != nil {
			return err
		}
	}
	_, err := client.Apply(ctx, object, metav1.ApplyOptions{Force: true})
	return err
}

// transient errors say nothing about the object.
func transient(err error) bool {
	var answer apierrors.APIStatus
	return !errors.As(err, &answer) && !meta.IsNoMatchError(err) ||
		apierrors.IsServiceUnavailable(err) || apierrors.IsTooManyRequests(err) || apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err)
}

// early errors pass by themselves when what the object needs has only just been created.
func early(err error) bool {
	return meta.IsNoMatchError(err) || apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsInternalError(err)
}

// skip goes on without a manifest, unless that is forbidden.
func (s *starter) skip(reason error) error {
	if s.Strict {
		return reason
	}
	s.progress.Note("warning: " + reason.Error())
	s.result.Skipped = append(s.result.Skipped, reason.Error())
	return nil
}
