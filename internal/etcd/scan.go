package etcd

import (
	"context"
	"crypto/tls"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// scanPage bounds memory, since a value may have a megabyte.
	scanPage    = 50
	pageTimeout = 15 * time.Second
)

// Scan visits every key under a prefix. Each page is as a quorum has it when that page is read.
func Scan(ctx context.Context, endpoints []string, trust *tls.Config, prefix string, visit func(key string, value []byte)) error {
	client, err := dial(ctx, endpoints, trust)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	for from := prefix; ; {
		reading, cancel := context.WithTimeout(ctx, pageTimeout)
		page, err := client.Get(reading, from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(prefix)), clientv3.WithLimit(scanPage))
		cancel()
		if err != nil {
			return err
		}
		for _, pair := range page.Kvs {
			visit(string(pair.Key), pair.Value)
			from = string(pair.Key) + "\x00"
		}
		if !page.More {
			return nil
		}
	}
}
