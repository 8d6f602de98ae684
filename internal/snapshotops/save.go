package snapshotops

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/blob"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/snapshot"
	"keelson.dev/keelson/internal/snapshotplan"
	"keelson.dev/keelson/internal/snapshotstore"
	"keelson.dev/keelson/internal/survey"
)

// Save has a master encrypt a snapshot to the recipients, and passes it through this machine into the store.
// With no file it gets the usual name. If a master fails, the next one begins afresh.
func (c *Cluster) Save(ctx context.Context, store snapshotstore.Store, file string, recipients []string) (snapshotplan.Saved, error) {
	masters, pods, err := c.masters(ctx)
	if err != nil {
		return snapshotplan.Saved{}, err
	}
	request := c.request(ctx, snapshotplan.Manual)
	request.Recipients = recipients
	var failures []error
	for _, master := range masters {
		c.progress.Detail("waiting for " + master)
		saved, nodeErr, err := c.saveFrom(ctx, master, pods, request, store, file)
		if nodeErr == nil {
			if err == nil {
				c.report(ctx, saved)
			}
			return saved, err
		}
		if failures = append(failures, nodeFailure(master, nodeErr)); ctx.Err() != nil {
			break
		}
	}
	return snapshotplan.Saved{}, errors.Join(failures...)
}

// saveFrom tells the node's failure from the store's.
func (c *Cluster) saveFrom(ctx context.Context, node string, pods []corev1.Pod, request snapshot.Request, store snapshotstore.Store, file string) (_ snapshotplan.Saved, nodeErr, storeErr error) {
	reader, writer := io.Pipe()
	streaming, cancel := context.WithCancel(ctx)
	var stream sync.WaitGroup
	defer stream.Wait()
	defer cancel()
	defer reader.Close()
	// The node stops when its input ends.
	held, release := io.Pipe()
	defer release.Close()
	input := io.MultiReader(bytes.NewReader(request.Encode()), held)
	stream.Go(func() {
		writer.CloseWithError(survey.Through(c.api.Current()).Stream(streaming, node, pods, input, writer, "snapshot"))
	})
	archive, err := snapshot.Receive(reader)
	if err != nil {
		return snapshotplan.Saved{}, err, nil
	}
	source := &meter{ReadCloser: archive.ReadCloser, show: func(size int64) {
		c.progress.Detail(fmt.Sprintf("%s from %s, whose database has %s", snapshotplan.Size(size), node, snapshotplan.Size(archive.Etcd.Size)))
	}}
	archive.ReadCloser = source
	saved, err := store.Save(ctx, cmp.Or(file, archive.Name.String()), archive)
	return saved, source.err, err
}

// meter shows how much has been read, and remembers why reading failed.
type meter struct {
	io.ReadCloser
	show func(size int64)
	size int64
	err  error
}

func (m *meter) Read(buffer []byte) (int, error) {
	n, err := m.ReadCloser.Read(buffer)
	if err != nil && err != io.EOF {
		m.err = err
	}
	m.size += int64(n)
	m.show(m.size)
	return n, err
}

// Complete fills in what options lack from the configuration and its Secret, if location is in the configured bucket.
// The cluster's credentials are never used with another server.
func (c *Cluster) Complete(ctx context.Context, location blob.Location, options blob.Options) (blob.Options, error) {
	if c.Settings == nil || !location.Remote() {
		return options, nil
	}
	own, err := blob.Parse(c.Settings.Destination)
	if err != nil || own.Scheme != location.Scheme || own.Bucket != location.Bucket || options.Endpoint != "" && options.Endpoint != c.Settings.Endpoint {
		return options, err
	}
	options.Endpoint, options.Region = c.Settings.Endpoint, cmp.Or(options.Region, c.Settings.Region)
	var secret *corev1.Secret
	err = c.api.Do(ctx, func(ctx context.Context, server kube.Server) (err error) {
		secret, err = server.CoreV1().Secrets(component.Namespace).Get(ctx, c.Settings.CredentialsSecret, metav1.GetOptions{})
		return err
	})
	switch {
	case err == nil:
		return options.WithSecret(func(name string) string { return string(secret.Data[name]) }), nil
	case options.HasKey():
		return options, nil
	}
	return options, fmt.Errorf("read the credentials for %s: %w", own, err)
}
