package controller

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/dnsrecords"
	"keelson.dev/keelson/internal/dnszone"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/probe"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/wake"
	"keelson.dev/keelson/pkg/pki"
)

const (
	dnsPace = time.Second
	// dnsProbeLimit is generous, since a server that is merely busy should keep its record.
	dnsProbeLimit = 2 * time.Second
)

// registrar keeps the DNS records of the API's name. It runs beside the other loops, and none of them waits for it.
type registrar struct {
	root   layout.Root
	client kubernetes.Interface
	// servers holds the roster's ConfigMap and published the Info's, or none.
	servers, published cache.Store
	nodes              corev1listers.NodeLister

	now       func() time.Time
	servesAPI func(context.Context, netip.Addr) bool
	open      func(dnsrecords.Settings, map[string]string) (dnszone.Provider, error)

	facts stopwatch
	// delivered is what provider, cluster and names were made from.
	delivered delivery
	provider  dnszone.Provider
	cluster   string
	names     map[string]*dnszone.Name
	// report is the stored one as of reportedAt.
	report     *corev1.ConfigMap
	reportedAt time.Time
}

// delivery is what the pod's volumes hold.
type delivery struct {
	settings string
	secret   map[string]string
}

// keepDNS returns when ctx ends, or at once if the pod has no DNS settings. The caches must be synced.
func (p *process) keepDNS(ctx context.Context, m Members, servers, published cache.Store) {
	if _, err := os.Stat(p.root.Path(dnsrecords.SettingsDir)); err != nil {
		return
	}
	api := probe.NewClient(probe.API(p.root, component.Controller))
	defer api.CloseIdleConnections()
	r := &registrar{
		root: p.root, client: m.Client, servers: servers, published: published, nodes: m.Nodes, now: time.Now, open: p.openZone,
		servesAPI: readinessBy(api),
	}
	trouble := complaint{what: "cannot report on DNS"}
	for ok := true; ok; ok = wake.Pause(ctx, dnsPace) {
		trouble.about(ctx, r.pass(ctx))
	}
}

// pass returns only the API's errors. The provider's go into the report.
func (r *registrar) pass(ctx context.Context) error {
	last, err := r.lastReport(ctx)
	if err != nil {
		return err
	}
	settings, err := r.connect()
	if err != nil {
		return r.tell(ctx, dnsrecords.Report{Names: last.Names, Troubles: []string{err.Error()}})
	}
	if !slices.ContainsFunc(last.Names, func(k dnsrecords.Kept) bool { return k.Name == settings.Name }) {
		// Listed first, so that no record is ever made and forgotten.
		last.Names = append(last.Names, dnsrecords.Kept{Name: settings.Name, Fixed: settings.Fixed})
		if err := r.tell(ctx, last); err != nil {
			return err
		}
	}
	targets := sync.OnceValue(func() []dnsrecords.Target { return r.probe(ctx) })
	choose := func(fixed dnsrecords.Set) func(dnsrecords.Set) dnsrecords.Set {
		if len(fixed) > 0 {
			return func(dnsrecords.Set) dnsrecords.Set { return fixed }
		}
		probed := targets()
		return func(published dnsrecords.Set) dnsrecords.Set { return dnsrecords.Choose(probed, published) }
	}
	r.name(settings.Name).Keep(ctx, r.now(), settings.TTL, choose(settings.Fixed))
	var next dnsrecords.Report
	certain := true
	for _, kept := range last.Names {
		if kept.Name == settings.Name {
			kept.Fixed = settings.Fixed
		}
		name := r.name(kept.Name)
		retired := r.isRetired(kept.Name, settings)
		if !retired {
			name.Keep(ctx, r.now(), settings.TTL, choose(kept.Fixed))
		} else if name.Release(ctx, r.now()) {
			delete(r.names, kept.Name)
			continue
		}
		if records, known := name.Records(); known {
			kept.Records = records
		}
		trouble, known := name.Trouble()
		if trouble != "" && retired {
			trouble += fmt.Sprintf("; that is an earlier endpoint, so delete its records yourself, and then the ConfigMap %s/%s", component.Namespace, dnsrecords.ReportName)
		}
		if trouble != "" {
			next.Troubles = append(next.Troubles, trouble)
		}
		next.Names, certain = append(next.Names, kept), certain && known
	}
	// Unknown is not well: what the last leader found stands until this one knows better.
	if !certain && len(next.Troubles) == 0 {
		next.Troubles = last.Troubles
	}
	return r.tell(ctx, next)
}

// isRetired reports whether an earlier endpoint's records should go: once the certificates have dropped that name,
// and the new one has records.
func (r *registrar) isRetired(name string, settings dnsrecords.Settings) bool {
	if successor, _ := r.name(settings.Name).Records(); name == settings.Name || len(successor) == 0 {
		return false
	}
	return slices.ContainsFunc(cached[*corev1.ConfigMap](r.published), func(published *corev1.ConfigMap) bool {
		info, infoErr := admission.DecodeInfo(published)
		held, heldErr := admission.HeldNames(published)
		return infoErr == nil && heldErr == nil && !admission.Certifies(slices.Concat(info.SharedNames, held), name)
	})
}

func (r *registrar) name(name string) *dnszone.Name {
	if r.names[name] == nil {
		r.names[name] = &dnszone.Name{Provider: r.provider, Name: name, Cluster: r.cluster}
	}
	return r.names[name]
}

// connect reads the pod's volumes, and starts afresh if they have changed.
func (r *registrar) connect() (dnsrecords.Settings, error) {
	text, err := os.ReadFile(r.root.Path(dnsrecords.SettingsFile))
	var settings dnsrecords.Settings
	if err == nil {
		settings, err = dnsrecords.Decode[dnsrecords.Settings](string(text))
	}
	if err != nil {
		return settings, fmt.Errorf("the controller cannot read its DNS settings, which bootstrap apply restores: %w", err)
	}
	secret, err := readVolume(r.root.Path(dnsrecords.CredentialsDir))
	if err != nil || r.provider != nil && string(text) == r.delivered.settings && maps.Equal(secret, r.delivered.secret) {
		return settings, err
	}
	if r.cluster, err = clusterID(r.root); err != nil {
		return settings, err
	}
	r.delivered, r.names = delivery{string(text), secret}, map[string]*dnszone.Name{}
	if r.provider, err = r.open(settings, secret); err != nil {
		return settings, fmt.Errorf("cannot update %s: %w", settings.Name, err)
	}
	return settings, nil
}

// readVolume returns the entries of a mounted Secret.
func readVolume(dir string) (map[string]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	files := map[string]string{}
	for _, entry := range entries {
		// The kubelet's own begin with two dots.
		if err == nil && !strings.HasPrefix(entry.Name(), "..") {
			var data []byte
			data, err = os.ReadFile(filepath.Join(dir, entry.Name()))
			files[entry.Name()] = string(data)
		}
	}
	return files, err
}

// clusterID goes by the kubelets' CA. Unlike the cluster's name or its own CA, no user supplies that, so no two clusters share it.
func clusterID(root layout.Root) (string, error) {
	data, err := os.ReadFile(root.Path(layout.PKI, "kubelet-ca.crt"))
	if err != nil {
		return "", err
	}
	certs, err := pki.ParseCerts(data)
	if err != nil {
		return "", fmt.Errorf("kubelet-ca.crt: %w", err)
	}
	sum := sha256.Sum256(certs[0].RawSubjectPublicKeyInfo)
	return fmt.Sprintf("%x", sum[:8]), nil
}

// probe asks each address by itself, so a family that does not work gets no record.
func (r *registrar) probe(ctx context.Context) []dnsrecords.Target {
	var servers []roster.Server
	for _, configMap := range cached[*corev1.ConfigMap](r.servers) {
		servers, _ = roster.Decode(configMap) // with no servers, the records stay as they are
	}
	addresses := roster.APIAddresses(servers, func(name string) *corev1.Node {
		node, _ := r.nodes.Get(name)
		return node
	})
	ctx, cancel := context.WithTimeout(ctx, dnsProbeLimit)
	defer cancel()
	targets := make([]dnsrecords.Target, len(addresses))
	var probes sync.WaitGroup
	for i, address := range addresses {
		probes.Go(func() { targets[i] = dnsrecords.Target{Address: address, Ready: r.servesAPI(ctx, address)} })
	}
	probes.Wait()
	// Nothing is known of a long gap, such as a wait for the provider or the API.
	if r.now().Sub(r.facts.now) >= dnsrecords.DropAfter {
		r.facts = stopwatch{}
	}
	r.facts.lap(r.now())
	for i, target := range targets {
		targets[i].For = r.facts.since(fmt.Sprint(target.Address, target.Ready))
	}
	return targets
}
