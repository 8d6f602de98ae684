package selfhost

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/recovery"
	"keelson.dev/keelson/internal/restore"
	"keelson.dev/keelson/internal/snapshot"
	"keelson.dev/keelson/pkg/pki"
	"keelson.dev/keelson/pkg/render"
)

// boltMark is how a database of etcd's shows itself, at boltMarkAt.
const (
	boltMark   = "\xed\xda\x0c\xed"
	boltMarkAt = 16
)

// material is a private directory in the layout of an asset directory. It has tls/, and may have cluster.yaml and a database.
type material struct {
	render.Assets
	// name and taken are the snapshot's, and keysFrom says where tls/ came from.
	name, keysFrom string
	taken          time.Time
}

// gather fills dir, which must not exist.
func (s Saved) gather(ctx context.Context, dir string) (m material, _ error) {
	m.Dir = dir
	if err := durable.MkdirAll(dir, 0o700); err != nil {
		return m, err
	}
	if s.Open != nil {
		if err := m.fetch(ctx, s); err != nil || m.keysFrom != "" {
			return m, err
		}
	}
	if s.AssetDir != "" {
		return m, m.takeAssets(s.AssetDir)
	}
	node, err := nodestate.NodeFile(root).Read()
	if errors.Is(err, fs.ErrNotExist) || err == nil && !node.IsServer() {
		return m, &InputError{errors.New("the cluster's keys are not in etcd, and this machine does not have them\n  add --asset-dir DIR, or run this on a master")}
	} else if err != nil {
		return m, err
	}
	files, err := credentials.Export(root, node)
	if err != nil {
		return m, fmt.Errorf("%w\n  take them from the asset directory instead: add --asset-dir DIR", err)
	}
	m.keysFrom = layout.PKI
	for name, data := range files {
		if err := durable.WriteFile(m.Path(name), data, 0o600); err != nil {
			return m, err
		}
	}
	return m, nil
}

func (m *material) fetch(ctx context.Context, s Saved) error {
	content, name, err := s.Open(ctx)
	if err != nil {
		return err
	}
	defer content.Close()
	m.name = name
	buffered := bufio.NewReader(content)
	if start, _ := buffered.Peek(boltMarkAt + len(boltMark)); len(start) > boltMarkAt && string(start[boltMarkAt:]) == boltMark {
		if _, err := durable.Create(m.Path(snapshot.DatabaseFile), buffered); err != nil {
			return fmt.Errorf("copy %s: %w", name, err)
		}
		return nil
	}
	manifest, err := snapshot.Extract(buffered, s.Identities, m.Dir)
	if errors.Is(err, snapshot.ErrNotArchive) {
		return fmt.Errorf("%s is neither a snapshot of Keelson's nor one of etcdctl's", name)
	} else if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	m.taken, m.keysFrom = manifest.Time, name
	return nil
}

// takeAssets asks only for tls/, since the rest of an old directory may be lost or of another build.
func (m *material) takeAssets(dir string) error {
	m.keysFrom = filepath.Join(dir, "tls")
	if _, err := (&render.Assets{Dir: dir}).Authority(render.CA); err != nil {
		return &InputError{fmt.Errorf("%s is not an asset directory with the cluster's keys: %w", dir, err)}
	}
	return copyTree(m.keysFrom, m.Path("tls"))
}

// configFile returns the configuration that stands in if the data has lost its own.
func (m material) configFile(s Saved) string {
	if m.taken.IsZero() && s.AssetDir != "" {
		return filepath.Join(s.AssetDir, render.ConfigFile)
	}
	return m.Path(render.ConfigFile)
}

// checksum returns that with which the database ends, or "" if there is none.
func (m material) checksum() string {
	file, err := os.Open(m.Path(snapshot.DatabaseFile))
	if err != nil {
		return ""
	}
	defer file.Close()
	sum := make([]byte, sha256.Size)
	if info, err := file.Stat(); err == nil {
		_, _ = file.ReadAt(sum, info.Size()-sha256.Size) // a file that is too short is refused when it is restored
	}
	return hex.EncodeToString(sum)
}

// unpack makes a data directory of the database.
func (m material) unpack(dataDir string) (restore.Origin, error) {
	db := m.Path(snapshot.DatabaseFile)
	origin, err := restore.Snapshot(db, dataDir)
	if err != nil {
		// The copy is about to be deleted, and its name would only puzzle.
		err = errors.New(strings.ReplaceAll(err.Error(), db, m.name))
	}
	return origin, err
}

// opened is a cluster's data, all of which the keys have been shown to decrypt.
type opened struct {
	store    *restore.Store
	contents restore.Contents
	cluster  recovery.Cluster
	// ownKeys says that it took this machine's encryption keys, which have replaced those that were given.
	ownKeys bool
}

// open reads every object. Keys that have been rotated since are no obstacle on a machine that has the later ones.
func (m material) open(ctx context.Context, data restore.Source, prefix string) (o opened, err error) {
	try := func(file string) error {
		keys, err := restore.ReadKeys(file)
		if err == nil {
			o.store, err = restore.NewStore(ctx, data, keys, prefix)
		}
		if err == nil {
			o.contents, err = o.store.Read(ctx)
		}
		return err
	}
	const own = credentials.EncryptionFile
	err = try(m.Path(render.EncryptionConfig))
	if errors.As(err, new(*restore.KeyError)) {
		if try(own) != nil {
			return o, fmt.Errorf("%w\n  the keys in %s are another cluster's, or bootstrap secrets rotate-key has replaced them since"+
				"\n  use a snapshot that bootstrap took, which has its keys, or put a master's %s into the asset directory's tls/", err, m.keysFrom, own)
		}
		o.ownKeys, err = true, copyTree(own, m.Path(render.EncryptionConfig))
	}
	if err != nil {
		return o, err
	}
	if o.cluster, err = recovery.Read(ctx, o.store); err != nil {
		return o, err
	}
	return o, m.checkCA(o.cluster)
}

func (m material) fingerprint() (string, error) {
	authority, err := m.Authority(render.CA)
	if err != nil {
		return "", err
	}
	return pki.Fingerprint(authority.Cert), nil
}

func (m material) checkCA(cluster recovery.Cluster) error {
	fingerprint, err := m.fingerprint()
	if err == nil && !cluster.HasCA(fingerprint) {
		err = fmt.Errorf("the CA in %s is not this cluster's, so no node would trust it\n  give --asset-dir the directory that this cluster was started with", m.keysFrom)
	}
	return err
}

// oldEtcdCA is where the material keeps the certificate that it came with, by which a former member is known.
const oldEtcdCA = "former-etcd-ca.crt"

// etcdFingerprint returns "" if the material has no CA for etcd, which a recovery can do without.
func (m material) etcdFingerprint() string {
	data, _ := m.Read(render.EtcdCA.Cert())
	certs, err := pki.ParseCerts(data)
	if err != nil {
		return ""
	}
	return pki.Fingerprint(certs[0])
}

// renewEtcdCA replaces etcd's CA in the material, and then proves that a node can be made from all of it.
func (m material) renewEtcdCA(authority *pki.Authority, node nodestate.Node) error {
	old, _ := m.Read(render.EtcdCA.Cert())
	key, err := pki.EncodeKey(authority.Key)
	if err != nil {
		return err
	}
	for name, data := range map[string][]byte{oldEtcdCA: old, render.EtcdCA.Key(): key, render.EtcdCA.Cert(): pki.EncodeCerts(authority.Cert)} {
		if err := durable.WriteFile(m.Path(name), data, 0o600); err != nil {
			return err
		}
	}
	trial := m.Path("trial")
	if err = credentials.InstallAuthorities(layout.Root(trial), m.Dir); err == nil {
		_, err = credentials.Ensure(layout.Root(trial), node, time.Now())
	}
	if err != nil {
		return fmt.Errorf("the keys in %s cannot make a master: %w", m.keysFrom, err)
	}
	return durable.Remove(trial)
}
