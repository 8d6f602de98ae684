// Package snapshotops takes snapshots of a cluster from afar, with an administrator's credentials.
package snapshotops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/snapshot"
	"keelson.dev/keelson/internal/snapshotplan"
	"keelson.dev/keelson/internal/snapshotstore"
	"keelson.dev/keelson/pkg/render"
)

// ErrEarlierBuild means that the nodes run a Keelson that takes no snapshots.
var ErrEarlierBuild = errors.New("its Keelson is too old to take a snapshot\n  bring the nodes to this build first: bootstrap upgrade --keelson")

// Progress shows what is going on within the caller's step.
type Progress interface {
	Detail(text string)
	Note(text string)
}

// Cluster is a cluster as it was when Connect looked.
type Cluster struct {
	// Settings is nil if the configuration has no snapshots.
	Settings *snapshotplan.Settings

	api      *kube.Failover
	progress Progress
	order    snapshot.Order
}

// Connect reads the stored configuration.
func Connect(ctx context.Context, credentials *rest.Config, progress Progress) (*Cluster, error) {
	api, err := kube.NewFailover(credentials)
	if err != nil {
		return nil, err
	}
	c := &Cluster{api: api, progress: progress}
	api.Waiting = func(err error) { progress.Detail("waiting for the API: " + err.Error()) }
	var stored *corev1.ConfigMap
	if err := api.Do(ctx, func(ctx context.Context, server kube.Server) (err error) {
		stored, err = server.CoreV1().ConfigMaps(component.Namespace).Get(ctx, render.ConfigMapName, metav1.GetOptions{})
		return err
	}); apierrors.IsNotFound(err) {
		stored = &corev1.ConfigMap{}
	} else if err != nil {
		return nil, err
	}
	order, cfg, err := snapshotstore.OrderFrom(stored)
	if err != nil {
		return nil, err
	}
	c.order, c.Settings = order, (*snapshotplan.Settings)(cfg.Snapshots)
	return c, nil
}

// masters returns the names of those that are up, and the pods of kube-system.
func (c *Cluster) masters(ctx context.Context) (names []string, pods []corev1.Pod, _ error) {
	var nodes *corev1.NodeList
	if err := c.api.Do(ctx, func(ctx context.Context, server kube.Server) error {
		list, err := server.CoreV1().Pods(component.Namespace).List(ctx, metav1.ListOptions{})
		if err == nil {
			pods = list.Items
			nodes, err = server.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		}
		return err
	}); err != nil {
		return nil, nil, err
	}
	for _, node := range nodes.Items {
		// A master with no pod network is not ready, and can still be asked. One whose kubelet is silent cannot.
		switch {
		case !slices.Contains(roster.RolesOf(&node), roster.ControlPlane):
		case kube.IsSilent(&node):
			c.progress.Note(node.Name + " is down, and is left out")
		default:
			names = append(names, node.Name)
		}
	}
	if len(names) == 0 {
		return nil, nil, errors.New("no master is up to take a snapshot\n  see why: bootstrap status")
	}
	return names, pods, nil
}

func (c *Cluster) request(ctx context.Context, kind snapshotplan.Kind) snapshot.Request {
	request := snapshot.Request{Order: c.order, Timeout: time.Hour}
	if deadline, set := ctx.Deadline(); set {
		request.Timeout = time.Until(deadline)
	}
	request.Kind = kind
	return request
}

// nodeFailure names the node, and knows the words with which the released programs refuse a subcommand.
func nodeFailure(node string, err error) error {
	if text := err.Error(); strings.Contains(text, `unknown command "snapshot"`) || strings.Contains(text, `unexpected argument "snapshot"`) {
		err = ErrEarlierBuild
	}
	return fmt.Errorf("%s: %w", node, err)
}

// report lets status show the snapshot, which is good whether or not this works.
func (c *Cluster) report(ctx context.Context, saved snapshotplan.Saved) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	if err := c.api.Do(ctx, func(ctx context.Context, server kube.Server) error {
		return snapshotstore.Report(ctx, server, snapshotplan.OnDemandKey, snapshotplan.Record{Last: &saved})
	}); err != nil {
		c.progress.Note("the snapshot is saved, but status will not show it: " + err.Error())
	}
}
