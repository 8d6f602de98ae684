package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"filippo.io/age"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/probe"
	"keelson.dev/keelson/internal/snapshotplan"
	"keelson.dev/keelson/internal/version"
	"keelson.dev/keelson/pkg/pki"
)

// Order is what a node is told about the snapshot that it should take.
type Order struct {
	Kind       snapshotplan.Kind `json:"kind"`
	Recipients []string          `json:"recipients"`
	// Config is the stored configuration, from which the rest is taken.
	Config     string `json:"config"`
	Cluster    string `json:"cluster"`
	Kubernetes string `json:"kubernetes"`
	// ExternalEtcd holds each endpoint as host:port.
	ExternalEtcd []string `json:"externalEtcd,omitempty"`
}

// Node is the server on which this program runs.
type Node struct {
	Root layout.Root
	// As is the component whose certificate etcd is shown.
	As component.Name
}

// Archive is a snapshot on its way. Reading it ends with io.EOF only if it is whole.
type Archive struct {
	Manifest
	io.ReadCloser
}

// Take begins an encrypted snapshot. The caller must close it soon, since etcd keeps old pages until then.
func (n Node) Take(ctx context.Context, order Order) (*Archive, error) {
	recipients, err := ParseRecipients(order.Recipients)
	if err != nil {
		return nil, err
	}
	return n.take(ctx, order, recipients)
}

// take encrypts unless there are no recipients.
func (n Node) take(ctx context.Context, order Order, recipients []age.Recipient) (*Archive, error) {
	node, err := nodestate.NodeFile(n.Root).Read()
	if err != nil {
		return nil, err
	}
	files, database, err := together(
		func() (map[string][]byte, error) { return credentials.Export(n.Root, node) },
		func() (*etcd.Snapshot, error) { return n.openDatabase(ctx, node, order.ExternalEtcd) },
	)
	if err != nil {
		return nil, err
	}
	files[ConfigFile] = []byte(order.Config)
	manifest := Manifest{
		Format: Format, Keelson: version.Version, Kubernetes: order.Kubernetes,
		Name: snapshotplan.Name{
			Cluster: order.Cluster, ID: clusterID(files), Time: time.Now().UTC().Truncate(time.Millisecond),
			Kind: order.Kind, Node: node.Name, Plain: len(recipients) == 0,
		},
		Etcd: Database{
			Version: database.Version, StorageVersion: database.StorageVersion,
			Revision: database.Revision, Size: database.Size, External: len(order.ExternalEtcd) > 0,
		},
	}
	reader, writer := io.Pipe()
	stream := &pipe{PipeReader: reader, source: database}
	stream.writer.Go(func() { writer.CloseWithError(Write(writer, manifest, recipients, files, database)) })
	return &Archive{manifest, stream}, nil
}

type pipe struct {
	*io.PipeReader
	source io.Closer
	writer sync.WaitGroup
}

func (p *pipe) Close() error {
	defer p.writer.Wait()
	return errors.Join(p.PipeReader.Close(), p.source.Close())
}

// together returns the keys that the node had at the database's moment, by reading them on either side of it.
// A rotation leaves every server able to read every Secret at every moment, so those keys fit that database.
// Keys read only before could lack a new one, and keys read only afterwards an old one.
func together(keys func() (map[string][]byte, error), open func() (*etcd.Snapshot, error)) (map[string][]byte, *etcd.Snapshot, error) {
	// One rotation changes the file three times.
	for range 5 {
		before, err := keys()
		if err != nil {
			return nil, nil, err
		}
		database, err := open()
		if err != nil {
			return nil, nil, err
		}
		after, err := keys()
		if err == nil && maps.EqualFunc(before, after, bytes.Equal) {
			return before, database, nil
		}
		if _ = database.Close(); err != nil {
			return nil, nil, err
		}
	}
	return nil, nil, errors.New("the cluster's keys keep changing; try again when their rotation has finished")
}

// openDatabase goes to the members themselves, the node's own first. The proxy could change members between two requests.
func (n Node) openDatabase(ctx context.Context, node nodestate.Node, external []string) (*etcd.Snapshot, error) {
	trust, endpoints := probe.Etcd(n.Root, n.As), external
	if len(external) > 0 {
		trust.ServerName = ""
	} else {
		lists, err := nodestate.EndpointsFile(n.Root).Read()
		if err != nil {
			return nil, err
		}
		endpoints = lists.Etcd
		if i := slices.IndexFunc(endpoints, func(at string) bool { return strings.HasPrefix(at, node.Host()+":") }); i > 0 {
			endpoints[0], endpoints[i] = endpoints[i], endpoints[0]
		}
	}
	config, err := trust.Config()
	if err != nil {
		return nil, err
	}
	reasons := []string{"no member of etcd gives a snapshot"}
	for _, endpoint := range endpoints {
		database, err := etcd.OpenSnapshot(ctx, endpoint, config)
		if err == nil {
			return database, nil
		}
		reasons = append(reasons, err.Error())
	}
	return nil, errors.New(strings.Join(reasons, "\n  "))
}

// ClusterID returns the ID in the names of the snapshots that the node takes.
func (n Node) ClusterID() (string, error) {
	node, err := nodestate.NodeFile(n.Root).Read()
	if err != nil {
		return "", err
	}
	files, err := credentials.Export(n.Root, node)
	if err != nil {
		return "", fmt.Errorf("read the cluster's keys: %w", err)
	}
	return clusterID(files), nil
}

// clusterID does not go by the cluster's CA, which a user may give to several. The kubelets' is always made afresh.
// So is etcd's by a recovery, and a copy that was restored for a test then never prunes the original's snapshots.
func clusterID(files map[string][]byte) string {
	sum := sha256.New()
	for _, name := range []string{"tls/kubelet-ca.crt", "tls/etcd/ca.crt"} {
		if certs, err := pki.ParseCerts(files[name]); err == nil {
			sum.Write([]byte(pki.Fingerprint(certs[0])))
		}
	}
	return hex.EncodeToString(sum.Sum(nil)[:4])
}
