package defrag

import (
	"context"
	"fmt"
	"slices"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
)

// Subcommand is the checkpointer's, which reads a Request and prints an Answer.
const Subcommand = "etcd-space"

// FormatVersion changes only when an older build would misread a Request or an Answer.
const FormatVersion = 1

// Verb is what a Request asks for.
type Verb string

// The verbs.
const (
	Look Verb = "look"
	// Shrink compacts the history, and defragments one member.
	Shrink Verb = "shrink"
	Disarm Verb = "disarm"
	// Weigh finds out what takes the space.
	Weigh Verb = "weigh"
)

// Request is one step of a Reclaim. Each is safe to repeat.
type Request struct {
	Version int            `json:"version"`
	Etcd    component.Name `json:"etcd"`
	Verb    Verb           `json:"verb"`
	Member  uint64         `json:"member,string,omitempty"`
}

// Answer has the members as they are after the step. It has none if the cluster lacks that etcd.
type Answer struct {
	Members []etcd.Member `json:"members"`
	Shares  []etcd.Share  `json:"shares,omitempty"`
}

// Serve carries out a request on a server. It needs no API.
func Serve(ctx context.Context, root layout.Root, r Request) (Answer, error) {
	if r.Version != FormatVersion {
		return Answer{}, fmt.Errorf("the request has format version %d, and this build reads version %d", r.Version, FormatVersion)
	}
	lists, err := nodestate.EndpointsFile(root).Read()
	if err != nil || len(lists.Voters(r.Etcd)) == 0 {
		return Answer{}, err
	}
	c := Open(root, component.Checkpointer, r.Etcd)
	defer c.Close()
	return c.serve(ctx, lists.Voters(r.Etcd), r)
}

func (c *Cluster) serve(ctx context.Context, endpoints []string, r Request) (answer Answer, err error) {
	if answer.Members, err = c.Survey(ctx, endpoints); err != nil {
		return answer, err
	}
	switch r.Verb {
	case Look:
		return answer, nil
	case Weigh:
		answer.Shares, err = c.Shares(ctx)
		return answer, err
	case Disarm:
		err = c.Disarm(ctx)
	case Shrink:
		err = c.compactAndShrink(ctx, answer.Members, r.Member)
	default:
		err = fmt.Errorf("this build does not know the request %q", r.Verb)
	}
	if err == nil {
		answer.Members, err = c.Survey(ctx, endpoints)
	}
	return answer, err
}

func (c *Cluster) compactAndShrink(ctx context.Context, members []etcd.Member, id uint64) error {
	i := slices.IndexFunc(members, func(m etcd.Member) bool { return m.ID == id })
	if i < 0 {
		return fmt.Errorf("%s no longer has the member %x", c.Name, id)
	}
	// A member that an interrupted run has left copying is silent too.
	if err := mayPause(members); err != nil {
		return err
	}
	if !members[i].Answers() {
		return fmt.Errorf("%s: %s", members[i].Name, members[i].Problem)
	}
	if err := c.Compact(ctx, members[i]); err != nil {
		return fmt.Errorf("cannot compact on %s: %w", members[i].Name, err)
	}
	if err := c.Shrink(ctx, members, members[i]); err != nil {
		return fmt.Errorf("cannot defragment %s: %w", members[i].Name, err)
	}
	return nil
}

// mayPause refuses while a member is down, unless the database is full: then there is no write to protect,
// and it would take one to remove that member.
func mayPause(members []etcd.Member) error {
	if slices.ContainsFunc(members, etcd.Member.Full) {
		return nil
	}
	for _, m := range members {
		if !m.Healthy || m.Learner {
			return fmt.Errorf("no member may pause while %s is not a healthy voter\n  %s\n  see: bootstrap status", m.Name, m.Problem)
		}
	}
	return nil
}
