// Package etcd asks an etcd cluster about its members.
package etcd

import (
	"context"
	"crypto/tls"
	"fmt"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
)

// Member is one member and its health. The zero value is not healthy.
type Member struct {
	Name    string `json:"name"`
	Learner bool   `json:"learner"`
	Healthy bool   `json:"healthy"`
	Problem string `json:"problem,omitempty"`
}

// Members lists the members that one endpoint knows, which takes no quorum, and asks each how it is.
func Members(ctx context.Context, endpoint string, trust *tls.Config) ([]Member, error) {
	client, err := clientv3.New(clientv3.Config{
		Endpoints: []string{endpoint}, TLS: trust, Context: ctx, Logger: zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithNoProxy()},
	})
	if err != nil {
		return nil, err
	}
	defer func() { _ = client.Close() }()
	list, err := client.MemberList(ctx, clientv3.WithSerializable())
	if err != nil {
		return nil, fmt.Errorf("etcd at %s does not answer: %w", endpoint, err)
	}
	members := make([]Member, len(list.Members))
	var asking sync.WaitGroup
	for i, listed := range list.Members {
		asking.Go(func() {
			problem := problemOf(ctx, client, listed.ClientURLs)
			members[i] = Member{Name: listed.Name, Learner: listed.IsLearner, Healthy: problem == "", Problem: problem}
		})
	}
	asking.Wait()
	return members, nil
}

func problemOf(ctx context.Context, client *clientv3.Client, urls []string) string {
	if len(urls) == 0 {
		return "it has never started"
	}
	switch status, err := client.Status(ctx, urls[0]); {
	case err != nil:
		return "it does not answer: " + err.Error()
	case len(status.Errors) > 0:
		// These include a missing leader and every alarm.
		return status.Errors[0]
	}
	return ""
}

// Tolerates returns how many more voters can fail before the cluster loses its quorum.
func Tolerates(members []Member) int {
	voters, healthy := 0, 0
	for _, member := range members {
		if !member.Learner {
			voters++
			if member.Healthy {
				healthy++
			}
		}
	}
	return max(0, healthy-(voters/2+1))
}
