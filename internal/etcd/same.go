package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
)

// ErrOtherCluster means that an endpoint answered for another etcd cluster.
var ErrOtherCluster = errors.New("belongs to another etcd cluster")

// SameCluster returns the ID of the member at each URL, if they all answer as voters of one cluster.
func SameCluster(ctx context.Context, urls []string, trust *tls.Config) (members []uint64, _ error) {
	admin := briefAdmin(trust)
	defer admin.Close()
	var endpoints []string
	for _, url := range urls {
		endpoints = append(endpoints, hostOf(url))
	}
	reports := map[string]report{}
	admin.ask(ctx, endpoints, reports)
	for _, endpoint := range endpoints {
		switch r := reports[endpoint]; {
		case r.err != nil:
			return nil, fmt.Errorf("%s does not answer: %w", endpoint, r.err)
		case r.status.GetHeader().GetClusterId() != reports[endpoints[0]].status.GetHeader().GetClusterId():
			return nil, fmt.Errorf("%s %w", endpoint, ErrOtherCluster)
		case r.status.IsLearner:
			return nil, fmt.Errorf("%s is a learner", endpoint)
		}
		members = append(members, reports[endpoint].status.GetHeader().GetMemberId())
	}
	return members, nil
}
