package agent

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/collect"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/version"
	"keelson.dev/keelson/internal/wake"
)

const (
	collectEvery   = 5 * time.Minute
	collectTimeout = 2 * time.Minute
)

// collector returns the loop that deletes the batons and images which nothing has needed for keep. Zero keeps them all.
func (a *agent) collector(keep time.Duration) func(context.Context) {
	c := collect.Collector{Root: a.root, Runtime: a.runtime, Keep: keep}
	return func(ctx context.Context) {
		for keep > 0 && wake.Pause(ctx, max(time.Second, min(collectEvery, keep/2))) {
			limited, cancel := context.WithTimeout(ctx, collectTimeout)
			wanted, err := a.wanted(limited)
			var deleted []string
			if err == nil {
				deleted, err = c.Collect(limited, wanted, time.Now())
			}
			if cancel(); len(deleted) > 0 {
				slog.Info("collected", "deleted", deleted)
			}
			if err != nil && ctx.Err() == nil {
				slog.Warn("not collecting", "error", err)
			}
		}
	}
}

// wanted asks for every template, also those of roles that the node may yet be given.
func (a *agent) wanted(ctx context.Context) (wanted collect.Wanted, _ error) {
	published, err := a.core.ConfigMaps(component.Namespace).Get(ctx, admission.InfoName, metav1.GetOptions{})
	if err != nil {
		return wanted, err
	}
	info, err := admission.DecodeInfo(published)
	if err != nil {
		return wanted, err
	}
	wanted.Images = append(slices.Collect(maps.Values(info.Images)), version.ImageOf(info.Keelson))
	for _, name := range component.BootPath() {
		set, err := a.apps.DaemonSets(component.Namespace).Get(ctx, string(name), metav1.GetOptions{})
		// The rights that an earlier build gave the nodes may not name the etcd for Events.
		if apierrors.IsNotFound(err) || name == component.Events && !info.Events {
			continue
		} else if err != nil {
			return wanted, err
		}
		wanted.Pods = append(wanted.Pods, set.Spec.Template.Spec)
	}
	pods, known := a.pods.Pods()
	if !known {
		return wanted, errors.New("the node's pods are not known")
	}
	for _, pod := range pods {
		wanted.Pods = append(wanted.Pods, pod.Spec)
	}
	return wanted, nil
}
