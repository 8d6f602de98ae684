package selfhost

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/kubernetes"

	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/probe"
	"keelson.dev/keelson/internal/recovery"
	"keelson.dev/keelson/internal/restore"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/snapshot"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/pki"
	"keelson.dev/keelson/pkg/render"
)

// Rebuild writes an asset directory that Start accepts, from the configuration that a cluster has stored and from its keys.
// It changes no cluster. The directory appears whole or not at all, and one that is there is never changed.
func Rebuild(ctx context.Context, options RebuildOptions) (_ Rebuilt, err error) {
	dir := filepath.Clean(options.Dir)
	made := absent(filepath.Dir(dir))
	if err := durable.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return Rebuilt{}, err
	}
	work, err := os.MkdirTemp(filepath.Dir(dir), "."+filepath.Base(dir)+"-")
	if err != nil {
		return Rebuilt{}, err
	}
	defer func() {
		err = errors.Join(err, durable.Remove(work))
		removeEmpty(made)
	}()
	m, err := options.gather(ctx, filepath.Join(work, "assets"))
	if err != nil {
		return Rebuilt{}, err
	}
	cluster, err := options.read(ctx, m, work)
	if err != nil {
		return Rebuilt{}, err
	}
	cfg, err := options.configuration(m, cluster)
	if err != nil {
		return Rebuilt{}, err
	}
	if err := m.render(cfg, cluster); err != nil {
		return Rebuilt{}, err
	}
	result := Rebuilt{Dir: dir, Name: cfg.Name, KubernetesVersion: cfg.KubernetesVersion, Warnings: cluster.Drift(cfg, m.etcdFingerprint()), DryRun: options.DryRun}
	if options.Open != nil {
		result.Database = filepath.Join(dir, snapshot.DatabaseFile)
	} else if len(options.Etcd.Servers) == 0 && options.AssetDir != "" {
		result.Warnings = append(result.Warnings, "the API cannot show whether the encryption key in "+m.keysFrom+" is still the cluster's; with --etcd-servers that is checked")
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return result, sameCluster(m, dir)
	} else if options.DryRun {
		return result, nil
	}
	_ = os.Remove(dir) // it is empty, if it is there
	return result, durable.Rename(m.Dir, dir)
}

func (o RebuildOptions) read(ctx context.Context, m material, work string) (recovery.Cluster, error) {
	var data restore.Source
	switch {
	case o.Open != nil:
		dataDir := filepath.Join(work, "data")
		if _, err := m.unpack(dataDir); err != nil {
			return recovery.Cluster{}, err
		}
		server, err := restore.Open(ctx, dataDir)
		if err != nil {
			return recovery.Cluster{}, err
		}
		defer server.Close()
		data = server
	case len(o.Etcd.Servers) > 0:
		trust, err := o.Etcd.trust(m)
		if err != nil {
			return recovery.Cluster{}, &InputError{err}
		}
		live, err := recovery.Dial(o.Etcd.Servers, trust)
		if err != nil {
			return recovery.Cluster{}, &InputError{err}
		}
		defer live.Close()
		data = live
	default:
		client, err := kubernetes.NewForConfig(o.API)
		if err != nil {
			return recovery.Cluster{}, err
		}
		cluster, err := recovery.Ask(ctx, client)
		if err != nil {
			return cluster, fmt.Errorf("cannot read the cluster at %s: %w\n  if no API server answers and etcd does, add --etcd-servers https://127.0.0.1:2379", o.API.Host, err)
		}
		return cluster, m.checkCA(cluster)
	}
	opened, err := m.open(ctx, data, o.Etcd.Prefix)
	return opened.cluster, err
}

// trust returns nil for plain HTTP. With no files given it uses the cluster's own keys.
func (e LiveEtcd) trust(m material) (*tls.Config, error) {
	if strings.HasPrefix(e.Servers[0], "http://") {
		return nil, nil
	}
	files := probe.Trust{CA: cmp.Or(e.CA, m.Path(render.EtcdCA.Cert())), Client: cmp.Or(e.Certificate, m.Path(render.EtcdClient.Cert())), Key: cmp.Or(e.Key, m.Path(render.EtcdClient.Key()))}
	if _, err := os.Stat(files.Client); err != nil && e.Certificate != "" {
		return nil, err
	}
	trust, err := files.Config()
	if err != nil || len(trust.Certificates) > 0 {
		return trust, err
	}
	authority, err := m.Authority(render.EtcdCA)
	if err != nil {
		return nil, err
	}
	key, err := pki.NewKey()
	if err != nil {
		return nil, err
	}
	cert, err := authority.Issue(pki.Request{CommonName: "bootstrap-recover", Client: true}, key, time.Now())
	if err == nil {
		trust.Certificates = []tls.Certificate{{Certificate: [][]byte{cert.Raw}, PrivateKey: key}}
	}
	return trust, err
}

// configuration returns the cluster's, with all that it keeps elsewhere or only as a digest.
func (o RebuildOptions) configuration(m material, cluster recovery.Cluster) (*config.Cluster, error) {
	stored, err := cluster.Config(m.configFile(o.Saved))
	if err != nil {
		return nil, err
	}
	cfg := cluster.Whole(stored)
	if !cfg.Network.Provider.NeedsManifest() {
		return cfg, nil
	}
	if o.NetworkManifest == "" && o.AssetDir == "" {
		return nil, &InputError{fmt.Errorf("the cluster has only the digest of %s's manifest\n  add --network-manifest FILE", cfg.Network.Provider)}
	}
	if cfg.Network.Manifest, err = filepath.Abs(cmp.Or(o.NetworkManifest, filepath.Join(o.AssetDir, render.NetworkManifestFile))); err != nil {
		return nil, err
	}
	text, err := cfg.Marshal()
	if err == nil {
		cfg, err = config.Parse(render.ConfigMapName, text)
	}
	if err == nil && cfg.Stored().Network.ManifestDigest != stored.Network.ManifestDigest {
		err = &InputError{fmt.Errorf("%s is not the manifest that the cluster runs, whose SHA-256 is %s\n  name that one in --network-manifest", cfg.Network.Manifest, stored.Network.ManifestDigest)}
	}
	return cfg, err
}

func (m material) render(cfg *config.Cluster, cluster recovery.Cluster) error {
	// A snapshot's copy is the stored configuration, and render writes its own.
	if err := errors.Join(durable.Remove(m.Path(render.ConfigFile)), os.Chmod(m.Path("tls"), 0o700)); err != nil {
		return err
	}
	result, err := render.Write(m.Dir, cfg, render.Options{})
	if err != nil {
		return fmt.Errorf("the cluster's configuration cannot be rendered: %w", err)
	}
	// The pairs that a node issues for itself are not among its keys. Any other new key would make this another cluster.
	for _, name := range result.NewKeys {
		if name != render.APIServer.Key() && name != render.Admin.Key() && name != render.KubeletBootstrap.Key() {
			return fmt.Errorf("%s lacks %s\n  use an asset directory that is whole, or run this on a master", m.keysFrom, strings.TrimPrefix(name, "tls/"))
		}
	}
	if api, _ := roster.Endpoints(cluster.Servers()); cfg.Server() == "" && len(api) > 0 {
		return render.SetServer(m.Dir, "https://"+api[0])
	}
	return nil
}

// sameCluster lets a command be repeated: it accepts a directory that has all that the new one has, apart from fresh certificates.
func sameCluster(fresh material, existing string) error {
	there := material{Assets: render.Assets{Dir: existing}}
	_, err := render.Open(existing)
	for _, name := range []string{render.ConfigFile, render.CA.Cert(), render.EtcdCA.Cert(), render.EncryptionConfig} {
		want, _ := fresh.Read(name)
		if have, _ := there.Read(name); !bytes.Equal(have, want) {
			err = cmp.Or(err, fmt.Errorf("its %s is another", name))
		}
	}
	if sum := fresh.checksum(); sum != "" && sum != there.checksum() {
		err = cmp.Or(err, fmt.Errorf("its %s is another", snapshot.DatabaseFile))
	}
	if err != nil {
		return &InputError{fmt.Errorf("%s is not empty, and is not what would be written: %s\n  give --recovery-dir a new directory", existing, firstLine(err.Error()))}
	}
	return nil
}
