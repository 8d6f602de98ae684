package selfhost

import (
	"bytes"
	"context"
	"net/netip"
	"os"
	"path"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/kubelet"
	"keelson.dev/keelson/internal/store"
	"keelson.dev/keelson/pkg/render"
)

var shelf = store.Store{Root: root}

func temporaryKey(name component.Name) store.Key {
	return store.Key{Namespace: component.Namespace, Name: checkpoint.TemporaryName(name)}
}

func (s *starter) startTemporary(ctx context.Context) error {
	pods, err := render.TemporaryPods(s.assets.Config)
	if err != nil {
		return err
	}
	for i, pod := range pods {
		// The file counts, since the user may have edited it.
		if pods[i].Manifest, err = s.assets.Read(path.Join(render.BootstrapManifestsDir, pod.Name+".yaml")); err != nil {
			return err
		}
	}
	return s.runTemporary(ctx, pods)
}

func (s *starter) runTemporary(ctx context.Context, pods []checkpoint.Checkpoint) error {
	var mended []component.Name
	for _, pod := range pods {
		if handedOver(pod.Component) {
			continue
		}
		if earlier, err := os.ReadFile(shelf.ManifestPath(store.KeyOf(pod), true)); err == nil && !bytes.Equal(earlier, pod.Manifest) {
			mended = append(mended, pod.Component)
		}
		if err := shelf.Install(pod, true); err != nil {
			return err
		}
	}
	if len(mended) > 0 {
		if err := s.dropOutdated(ctx, mended); err != nil {
			return err
		}
	}
	cfg := s.assets.Config
	if err := s.installKubelet(ctx, kubelet.Settings{
		CloudProvider: cfg.CloudProvider, ClusterDNS: []netip.Addr{cfg.Network.DNSAddress()}, BootImages: s.bootImages(), User: cfg.Kubelet.JSON(),
	}); err != nil {
		return err
	}
	return s.awaitServing(ctx, slices.DeleteFunc(s.components(), func(name component.Name) bool {
		return name != component.Proxy && name != component.Etcd && name != component.APIServer
	})...)
}

// dropOutdated ends the temporary pods of an earlier run whose manifests have since been mended.
// A kubelet that has never reached the API would keep them for ever.
func (s *starter) dropOutdated(ctx context.Context, names []component.Name) error {
	if err := stopKubelet(ctx); err != nil {
		return err
	}
	pods, err := s.temporaryPods(ctx, names)
	for _, pod := range pods {
		if err := s.runtime.RemovePod(ctx, pod.ID); err != nil {
			return err
		}
	}
	return err
}

func (s *starter) temporaryPods(ctx context.Context, names []component.Name) ([]cri.Pod, error) {
	pods, err := s.runtime.Pods(ctx)
	return slices.DeleteFunc(pods, func(pod cri.Pod) bool {
		return pod.Namespace != component.Namespace || !slices.ContainsFunc(names, func(name component.Name) bool {
			return pod.Name == s.temporaryPodName(name)
		})
	}), err
}

// temporaryPodName is the name that the kubelet gives the static pod and its mirror.
func (s *starter) temporaryPodName(name component.Name) string {
	return checkpoint.TemporaryName(name) + "-" + s.node.Name
}

func (s *starter) removeTemporary(ctx context.Context) error {
	s.dismiss()
	s.standIns.Wait()
	for _, name := range component.ControlPlane() {
		if err := shelf.Remove(temporaryKey(name)); err != nil {
			return err
		}
	}
	return s.await(ctx, 100*time.Millisecond, func() (string, error) {
		pods, err := s.temporaryPods(ctx, component.ControlPlane())
		if err != nil {
			return "the runtime: " + err.Error(), nil
		}
		// The kubelet would take seconds to stop these idle pods, and leave them and their mirrors until its next sweep.
		var removing sync.WaitGroup
		for _, pod := range pods {
			removing.Go(func() { _ = s.runtime.RemovePod(ctx, pod.ID) })
		}
		removing.Wait()
		if i := slices.IndexFunc(pods, func(pod cri.Pod) bool { return pod.Ready }); i >= 0 {
			return "pod " + pods[i].Name + " to stop", nil
		}
		return s.removeMirrors(ctx), nil
	})
}

func (s *starter) removeMirrors(ctx context.Context) (waitingFor string) {
	for _, name := range component.ControlPlane() {
		err := s.client.CoreV1().Pods(component.Namespace).Delete(ctx, s.temporaryPodName(name), *metav1.NewDeleteOptions(0))
		if err != nil && !apierrors.IsNotFound(err) {
			return "the API: " + err.Error()
		}
	}
	return ""
}
