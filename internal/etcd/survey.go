package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
)

const (
	statusTimeout = time.Second
	listTimeout   = 2 * time.Second
)

// report is what one endpoint says about itself.
type report struct {
	status *pb.StatusResponse
	err    error
}

func (r report) leads() bool {
	return r.err == nil && r.status.Leader == r.status.GetHeader().GetMemberId()
}

// Survey returns the members as a quorum knows them, and asks each how it is. Each endpoint is a host:port
// where a member may be, and one voter among them is enough.
func (a *Admin) Survey(ctx context.Context, endpoints []string) ([]Member, error) {
	listed, reports, err := a.agreed(ctx, endpoints)
	if err != nil {
		return nil, err
	}
	members := a.examine(ctx, listed, reports)
	for i, member := range members {
		if member.Leader {
			a.leader = hostOf(listed[i].ClientURLs[0])
		}
	}
	for endpoint := range a.clients {
		if _, asked := reports[endpoint]; !asked {
			a.hangUp(endpoint)
		}
	}
	return members, nil
}

// agreed gets a linearizable list from the voters that answer, the one that is furthest ahead first.
func (a *Admin) agreed(ctx context.Context, endpoints []string) ([]*pb.Member, map[string]report, error) {
	a.leader = ""
	reports := map[string]report{}
	a.ask(ctx, endpoints, reports)
	var voters, problems []string
	for _, endpoint := range slices.Sorted(maps.Keys(reports)) {
		switch r := reports[endpoint]; {
		case r.err != nil:
			problems = append(problems, fmt.Sprintf("%s: %v", endpoint, r.err))
		case r.status.IsLearner:
			problems = append(problems, endpoint+" is a learner")
		case r.status.Leader == 0:
			problems = append(problems, endpoint+" has no leader")
		default:
			voters = append(voters, endpoint)
		}
	}
	slices.SortStableFunc(voters, func(x, y string) int {
		first, second := reports[x].status, reports[y].status
		return cmp.Or(cmp.Compare(second.RaftTerm, first.RaftTerm), cmp.Compare(second.RaftIndex, first.RaftIndex))
	})
	for _, endpoint := range voters {
		listed, err := a.list(ctx, endpoint, true)
		if err == nil {
			a.leader = endpoint
			return listed, reports, nil
		}
		// It believes in a leader that it cannot reach.
		reports[endpoint] = report{err: err}
		problems = append(problems, fmt.Sprintf("%s: %v", endpoint, err))
	}
	if len(problems) == 0 {
		return nil, nil, errors.New("no member of etcd is known")
	}
	return nil, nil, fmt.Errorf("no member of etcd answers with a quorum: %s", strings.Join(problems, "; "))
}

func (a *Admin) list(ctx context.Context, endpoint string, linearizable bool) (listed []*pb.Member, err error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	err = a.call(endpoint, func(conn *grpc.ClientConn) error {
		answer, err := pb.NewClusterClient(conn).MemberList(ctx, &pb.MemberListRequest{Linearizable: linearizable})
		listed = answer.GetMembers()
		return err
	})
	return listed, err
}

// ask adds the reports that are missing, all at once.
func (a *Admin) ask(ctx context.Context, endpoints []string, reports map[string]report) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	missing := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(endpoints))), func(endpoint string) bool {
		_, asked := reports[endpoint]
		return asked
	})
	answers := make([]report, len(missing))
	var asking sync.WaitGroup
	for i, endpoint := range missing {
		asking.Go(func() {
			answers[i].err = a.call(endpoint, func(conn *grpc.ClientConn) (err error) {
				answers[i].status, err = pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{})
				return err
			})
		})
	}
	asking.Wait()
	for i, endpoint := range missing {
		reports[endpoint] = answers[i]
	}
}

// examine asks each member at the address that it advertises.
func (a *Admin) examine(ctx context.Context, listed []*pb.Member, reports map[string]report) []Member {
	endpoints := make([]string, len(listed))
	for i, m := range listed {
		if len(m.ClientURLs) > 0 {
			endpoints[i] = hostOf(m.ClientURLs[0])
		}
	}
	a.ask(ctx, slices.DeleteFunc(slices.Clone(endpoints), func(endpoint string) bool { return endpoint == "" }), reports)
	members := make([]Member, len(listed))
	for i, m := range listed {
		member := memberOf(m)
		switch r := reports[endpoints[i]]; {
		case endpoints[i] == "":
			member.Problem = "it has never started"
		case r.err != nil:
			member.Problem = "it does not answer: " + r.err.Error()
		case r.status.GetHeader().GetMemberId() != m.ID:
			member.Problem = "another member answers at " + endpoints[i]
		case len(r.status.Errors) > 0:
			// These include a missing leader and every alarm.
			member.Problem, member.Leader = r.status.Errors[0], r.leads()
		default:
			member.Healthy, member.Leader = true, r.leads()
		}
		if r := reports[endpoints[i]]; r.err == nil && r.status.GetHeader().GetMemberId() == m.ID {
			member.Space = Space{Size: r.status.DbSize, InUse: r.status.DbSizeInUse, Quota: r.status.DbSizeQuota}
		}
		members[i] = member
	}
	return members
}
