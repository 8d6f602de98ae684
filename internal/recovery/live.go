package recovery

import (
	"context"
	"crypto/tls"
	"fmt"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
)

const (
	livePage  = 100
	liveLimit = 10 * time.Second
)

// Live reads an etcd that runs. It needs no quorum.
type Live struct{ client *clientv3.Client }

// Dial makes no request. trust is nil for plain HTTP.
func Dial(servers []string, trust *tls.Config) (*Live, error) {
	client, err := clientv3.New(clientv3.Config{Endpoints: servers, TLS: trust, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{grpc.WithNoProxy()}})
	return &Live{client}, err
}

// Close ends its connections.
func (l *Live) Close() { _ = l.client.Close() }

// Each visits the keys that have the prefix, in order.
func (l *Live) Each(ctx context.Context, prefix string, visit func(key string, value []byte) error) error {
	for from, more := prefix, true; more; {
		limited, cancel := context.WithTimeout(ctx, liveLimit)
		page, err := l.client.Get(limited, from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(prefix)), clientv3.WithLimit(livePage), clientv3.WithSerializable())
		cancel()
		if err != nil {
			return fmt.Errorf("cannot read etcd at %s: %w\n  check the addresses, and that --etcd-ca-path, --etcd-certificate-path and --etcd-private-key-path are that etcd's",
				strings.Join(l.client.Endpoints(), ","), err)
		}
		for _, pair := range page.Kvs {
			if err := visit(string(pair.Key), pair.Value); err != nil {
				return err
			}
			from = string(pair.Key) + "\x00"
		}
		more = page.More
	}
	return nil
}
