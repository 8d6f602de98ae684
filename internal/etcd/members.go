// Package etcd asks an etcd cluster about its members, and changes them.
package etcd

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/netip"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"keelson.dev/keelson/internal/membership"
)

// Member is one member and its health. The zero value is not healthy.
type Member struct {
	ID uint64 `json:"id,string,omitempty"`
	// Name is empty until the member has started. Address is that of its peer URL.
	Name    string     `json:"name"`
	Address netip.Addr `json:"address,omitzero"`
	// ClientURLs are those that it advertises.
	ClientURLs []string `json:"clientURLs,omitempty"`
	Leader     bool     `json:"leader,omitempty"`
	Learner    bool     `json:"learner"`
	Healthy    bool     `json:"healthy"`
	Problem    string   `json:"problem,omitempty"`
	// Space is zero unless the member has answered.
	Space Space `json:"space,omitzero"`
}

// ForMembership returns the member as membership's decisions take it, with no durations.
func (m Member) ForMembership() membership.Member {
	return membership.Member{ID: m.ID, Name: m.Name, Address: m.Address, Learner: m.Learner, Leader: m.Leader, Healthy: m.Healthy}
}

// Members lists the members that one endpoint knows, which takes no quorum, and asks each how it is.
func Members(ctx context.Context, endpoint string, trust *tls.Config) ([]Member, error) {
	admin := briefAdmin(trust)
	defer admin.Close()
	endpoint = hostOf(endpoint)
	listed, err := admin.list(ctx, endpoint, false)
	if err != nil {
		return nil, fmt.Errorf("etcd at %s does not answer: %w", endpoint, err)
	}
	return admin.examine(ctx, listed, map[string]report{}), nil
}

// Listed returns the members as a quorum knows them, without their health. Each endpoint is a host:port.
func Listed(ctx context.Context, endpoints []string, trust *tls.Config) ([]Member, error) {
	admin := briefAdmin(trust)
	defer admin.Close()
	listed, _, err := admin.agreed(ctx, endpoints)
	var members []Member
	for _, m := range listed {
		members = append(members, memberOf(m))
	}
	return members, err
}

func memberOf(listed *pb.Member) Member {
	member := Member{ID: listed.ID, Name: listed.Name, Learner: listed.IsLearner, ClientURLs: listed.ClientURLs}
	if len(listed.PeerURLs) > 0 {
		peer, _ := netip.ParseAddrPort(hostOf(listed.PeerURLs[0])) // a member with a DNS name has no address
		member.Address = peer.Addr()
	}
	return member
}

// hostOf returns the host:port of one of etcd's URLs, which have no path.
func hostOf(url string) string {
	if _, host, found := strings.Cut(url, "://"); found {
		return host
	}
	return url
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
