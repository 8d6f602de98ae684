package etcd

import (
	"context"
	"crypto/tls"
)

// Put writes a key through one member, which takes that member and a quorum.
func Put(ctx context.Context, endpoint string, trust *tls.Config, key, value string) error {
	client, err := dial(ctx, []string{endpoint}, trust)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	_, err = client.Put(ctx, key, value)
	return err
}
