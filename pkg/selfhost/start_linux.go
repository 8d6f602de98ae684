package selfhost

import (
	"context"

	"keelson.dev/keelson/internal/dnsrecords"
	"keelson.dev/keelson/internal/dnssettings"
	"keelson.dev/keelson/internal/manifest"
	"keelson.dev/keelson/pkg/render"
)

// starter is one run of Start.
type starter struct {
	Options
	*operation
	assets  *render.Assets
	objects []manifest.Object
	// keeps, if set, picks the objects that are only created, and left alone where they exist.
	keeps func(manifest.Object) bool
}

// Start makes this machine the first master of the cluster in the asset directory. It returns nil only when
// every DaemonSet's pod serves and every checkpoint is proven and standing by. It destroys nothing, and a run
// that failed or was cut short is finished by another.
//
// The baton, checkpointer, controller, proxy and bootstrap programs must be installed beside the running one, or in ../lib/keelson.
func Start(ctx context.Context, options Options) (Result, error) {
	assets, err := render.Open(options.AssetDir)
	if err != nil {
		return Result{}, &InputError{err}
	}
	o, end, err := begin(ctx, options.Progress, options.Timeout, options.DryRun)
	if err != nil {
		return Result{}, err
	}
	defer end()
	s := &starter{Options: options, operation: o, assets: assets}
	err = s.runSteps(ctx, []step{
		{"Check the host", s.check},
		{"Load the images", s.loadImages},
		{"Install the node's keys and settings", s.install},
		{"Open the embedded etcd", s.openEtcd},
		{"Start the temporary control plane", s.startTemporary},
		{"Apply the manifests", s.applyManifests},
		{"Hand over to the DaemonSets", s.handOver},
		{"Remove the temporary control plane", s.removeTemporary},
		{"Verify the cluster", s.verify},
	})
	if err == nil && !s.DryRun {
		s.askForRecords()
	}
	return s.result, err
}

// askForRecords names the records that are made by hand. It asks no resolver, since start must work without one.
func (s *starter) askForRecords() {
	settings, _ := dnssettings.Of(s.assets.Config)
	if settings.Provider != dnsrecords.Manual {
		return
	}
	own, _ := kubeletAddresses(s.node, len(s.assets.Config.Network.ServiceCIDRs) > 1) // the kubelet runs with them
	servers := append(dnssettings.DeclaredServers(s.assets.Config), own...)
	s.progress.Note("warning: " + settings.Instructions(servers))
}
