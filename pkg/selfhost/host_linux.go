package selfhost

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/convert"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/manifest"
	"keelson.dev/keelson/internal/nodeimage"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/outboundconfig"
	"keelson.dev/keelson/internal/preflight"
	"keelson.dev/keelson/internal/version"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/render"
)

// check finds every reason not to begin, and changes nothing.
func (s *starter) check(ctx context.Context) error {
	if rendered := s.assets.KeelsonVersion; rendered != version.Version {
		return &InputError{fmt.Errorf("%s was rendered by Keelson %s, and this is %s\n  render it again, which keeps every key: bootstrap render --asset-dir %s --config %s",
			s.AssetDir, rendered, version.Version, s.AssetDir, s.assets.Path(render.ConfigFile))}
	}
	var err error
	if s.programs, err = nodeimage.Find(); err != nil {
		return err
	}
	if err := refuseConverting(); err != nil {
		return err
	}
	var unreadable []error
	s.objects, unreadable = manifest.ReadDir(s.assets.Path(render.ManifestsDir))
	for _, err := range unreadable {
		if err := s.skip(err); err != nil {
			return &InputError{err}
		}
	}
	if err := s.identify(); err != nil {
		return err
	}
	s.result.Node, s.result.Address, s.result.Kubeconfig = s.node.Name, s.node.Address, s.assets.Path(render.AdminKubeconfig)

	cfg := s.assets.Config
	s.want = preflight.Want{
		KubernetesVersion: cfg.KubernetesVersion, Ports: preflight.ServerPorts(s.node.Etcd != nil, cfg.Etcd.Events), Claimed: s.claimed,
		Provider: string(cfg.Network.Provider), Address: s.node.Address, ManifestDir: s.PodManifestPath,
		PodRanges: cfg.Network.PodCIDRs, ServiceRanges: cfg.Network.ServiceCIDRs, HTTPProxy: cfg.HTTPProxy != nil,
	}
	s.facts = preflight.Observe(ctx, s.want)
	return s.heed(preflight.Judge(s.facts, s.want))
}

// refuseConverting keeps a node's kubeconfigs from being sent back to a proxy that is about to go.
func refuseConverting() error {
	if exists(convert.UnitPath) {
		return errors.New("an eject has begun on this machine\n  finish it: bootstrap eject --yes")
	}
	return nil
}

// heed shows the warnings, and returns the failures.
func (o *operation) heed(findings []preflight.Finding) error {
	for _, finding := range preflight.Only(findings, preflight.Warning) {
		o.progress.Note("warning: " + finding.Message)
	}
	return preflight.Err(findings)
}

// install claims the machine first, so that whatever follows is known to be this cluster's.
func (s *starter) install(ctx context.Context) error {
	if err := s.claim(); err != nil {
		return err
	}
	if _, err := nodestate.EndpointsFile(root).Read(); err != nil {
		if err := nodestate.EndpointsFile(root).Write(s.ownEndpoints()); err != nil {
			return err
		}
	}
	install := credentials.InstallAuthorities
	if s.finished() {
		install = credentials.RestoreAuthorities
	}
	if err := install(root, s.AssetDir); err != nil {
		return err
	}
	if _, err := credentials.Ensure(root, s.node, time.Now()); err != nil {
		return err
	}
	return errors.Join(s.placeManifestDir(), nodeimage.InstallBaton(root, s.programs), preflight.Prepare(ctx, s.facts, s.want))
}

func (s *starter) ownEndpoints() nodestate.Endpoints {
	at := func(port uint16) []string { return []string{netip.AddrPortFrom(s.node.Address, port).String()} }
	if s.node.Etcd == nil {
		return nodestate.Endpoints{API: at(layout.APIPort)}
	}
	return nodestate.Endpoints{API: at(layout.APIPort), Etcd: at(layout.EtcdClientPort)}
}

// placeManifestDir makes the usual path lead to --pod-manifest-path, so that one DaemonSet suits every node.
func (s *starter) placeManifestDir() error {
	if s.PodManifestPath == "" || filepath.Clean(s.PodManifestPath) == layout.Manifests {
		return durable.MkdirAll(layout.Manifests, 0o755)
	}
	target, err := filepath.Abs(s.PodManifestPath)
	if err == nil {
		err = durable.MkdirAll(target, 0o755)
	}
	if current, _ := os.Readlink(layout.Manifests); err != nil || current == target {
		return err
	}
	_ = os.Remove(filepath.Join(layout.Manifests, layout.PackageMarker))
	if entries, _ := os.ReadDir(layout.Manifests); len(entries) > 0 {
		return fmt.Errorf("cannot move the static pods to %s, because %s already holds some\n  move those out of it, or leave out --pod-manifest-path", target, layout.Manifests)
	}
	if err := durable.Remove(layout.Manifests); err != nil {
		return err
	}
	return durable.Symlink(target, layout.Manifests)
}

func (s *starter) loadImages(ctx context.Context) error {
	// A finished cluster may have other settings by now than its asset directory.
	if !s.finished() {
		if err := s.installOutbound(ctx, outboundconfig.Of(s.assets.Config)); err != nil {
			return err
		}
	}
	var images []string
	for _, name := range config.ComponentNames() {
		// The cluster works without the autoscaler, so its image is left to the kubelet.
		if cfg := s.assets.Config; cfg.Runs(name) && cfg.Image(name) != version.Image() && name != config.ComponentAutoscaler {
			images = append(images, cfg.Image(name))
		}
	}
	_, err := nodeimage.Ensure(ctx, s.runtime, s.programs, slices.Compact(images), s.assets.Config.Images.Registry, s.progress.Detail)
	return err
}

func (s *starter) bootImages() []string {
	var images []string
	for _, name := range s.components() {
		if name != component.Checkpointer {
			images = append(images, s.assets.Config.Image(string(name)))
		}
	}
	return images
}
