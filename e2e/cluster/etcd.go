//go:build linux

package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const etcdctl = "etcdctl --dial-timeout 2s --cacert /etc/kubernetes/pki/etcd/ca.crt " +
	"--cert /etc/kubernetes/pki/etcd/healthcheck-client.crt --key /etc/kubernetes/pki/etcd/healthcheck-client.key --endpoints https://127.0.0.1:2379"

// Etcdctl returns the command line that asks the host's own etcd member.
func Etcdctl(args ...string) []string { return append(strings.Fields(etcdctl), args...) }

// Member is an etcd member, as etcdctl lists it.
type Member struct {
	ID uint64
	// Name is empty until the member has started.
	Name      string
	PeerURLs  []string
	IsLearner bool
}

// Members are in the order of their names.
type Members []Member

func (members Members) String() string {
	var lines []string
	for _, m := range members {
		lines = append(lines, fmt.Sprintf("%x %q at %s, learner: %t", m.ID, m.Name, m.PeerURLs, m.IsLearner))
	}
	return strings.Join(lines, "\n")
}

// Named returns the member of that name, or the zero value.
func (members Members) Named(name string) Member {
	if i := slices.IndexFunc(members, func(m Member) bool { return m.Name == name }); i >= 0 {
		return members[i]
	}
	return Member{}
}

// Learners returns the members that have no vote.
func (members Members) Learners() Members {
	return slices.DeleteFunc(slices.Clone(members), func(m Member) bool { return !m.IsLearner })
}

func (members Members) areVoters(names []string) error {
	if !slices.EqualFunc(members, slices.Sorted(slices.Values(names)), func(m Member, name string) bool { return m.Name == name && !m.IsLearner }) {
		return fmt.Errorf("want the voters %v, and etcd has:\n%v", names, members)
	}
	return nil
}

func (c *Cluster) askEtcd(ctx context.Context, etcdctl func(...string) []string, answer any, args ...string) error {
	printed, err := c.Host.Run(ctx, etcdctl(append(args, "-w", "json")...)...)
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(printed), answer)
}

// ListMembers asks the host's own member, once.
func (c *Cluster) ListMembers(ctx context.Context) (Members, error) {
	return c.listMembers(ctx, Etcdctl)
}

func (c *Cluster) listMembers(ctx context.Context, etcdctl func(...string) []string) (Members, error) {
	var answer struct{ Members Members }
	err := c.askEtcd(ctx, etcdctl, &answer, "member", "list")
	slices.SortFunc(answer.Members, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	return answer.Members, err
}

// Members is ListMembers, with patience for a hand-over.
func (c *Cluster) Members() (members Members) {
	c.t.Helper()
	c.Eventually("etcd lists its members", func(ctx context.Context) (err error) {
		members, err = c.ListMembers(ctx)
		return err
	})
	return members
}

// VotersAre is the condition that etcd has these members and no others, and that they all vote.
func (c *Cluster) VotersAre(names ...string) Condition { return c.votersAre(Etcdctl, names) }

func (c *Cluster) votersAre(etcdctl func(...string) []string, names []string) Condition {
	return func(ctx context.Context) error {
		members, err := c.listMembers(ctx, etcdctl)
		if err != nil {
			return err
		}
		return members.areVoters(names)
	}
}

// Leader returns the name of etcd's leader.
func (c *Cluster) Leader() (name string) {
	c.t.Helper()
	members := c.Members()
	c.Eventually("etcd has a leader", func(ctx context.Context) error {
		var answers []struct{ Status struct{ Leader uint64 } }
		if err := c.askEtcd(ctx, Etcdctl, &answers, "endpoint", "status"); err != nil {
			return err
		}
		for _, m := range members {
			if len(answers) == 1 && m.ID == answers[0].Status.Leader {
				name = m.Name
				return nil
			}
		}
		return fmt.Errorf("it says %+v", answers)
	})
	return name
}

// MakeLeader moves etcd's leadership to a master.
func (c *Cluster) MakeLeader(name string) {
	c.t.Helper()
	id := strconv.FormatUint(c.Members().Named(name).ID, 16)
	c.Eventually(name+" leads etcd", func(context.Context) error {
		if leader := c.Leader(); leader != name {
			return fmt.Errorf("%s leads\n%v", leader, c.On(leader).Try(Etcdctl("move-leader", id)...))
		}
		return nil
	})
}

// StopEtcd kills the host's etcd, and freezes its baton with the lock in hand, so that nothing starts another.
func (c *Cluster) StopEtcd() (resume func()) {
	c.t.Helper()
	baton := c.Sh(`etcd=$(pgrep -x etcd); baton=$(ps -o ppid= -p "$etcd"); kill -STOP $baton; kill -KILL "$etcd"; echo $baton`)
	c.Promptly("etcd has stopped", c.EtcdIsSilent)
	return func() { c.Sh("kill -CONT " + baton) }
}

// EtcdIsSilent is the condition that nothing on the host listens on etcd's ports.
func (c *Cluster) EtcdIsSilent(ctx context.Context) error {
	listeners, err := c.Host.Run(ctx, "ss", "-Hltnp", "sport = :2379 or sport = :2380")
	if err == nil && listeners != "" {
		err = fmt.Errorf("%s listens:\n%s", c.Host.Name(), listeners)
	}
	return err
}
