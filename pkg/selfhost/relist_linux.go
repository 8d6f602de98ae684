package selfhost

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/nodestate"
)

// relist tells this node where another server has gone. The API cannot, if that server had all of etcd.
func (m *mover) relist(ctx context.Context, from netip.Addr) error {
	return m.runSteps(ctx, []step{
		{"Check the addresses", func(context.Context) (err error) {
			if err := m.readClaim(); err != nil {
				return err
			} else if !m.claimed {
				return errors.New("this machine is not a Keelson node\n  run this on a master")
			}
			m.result.Node, m.result.Address = m.node.Name, m.node.Address
			if m.endpoints, err = nodestate.EndpointsFile(root).Read(); err != nil {
				return err
			}
			switch others := m.endpoints.Others(m.node); {
			case m.to == m.node.Address || slices.Contains(others, from) && slices.Contains(others, m.to):
				return fmt.Errorf("%s is the address of another server already\n  give --address the one to which the server at %s has moved", m.to, from)
			case !slices.Contains(others, from) && !slices.Contains(others, m.to):
				return fmt.Errorf("%s is not among the other servers that this node knows: %v\n  give --from one of those", from, others)
			}
			return nil
		}},
		{"Change the node's lists of servers", func(context.Context) error {
			return nodestate.EndpointsFile(root).Write(m.endpoints.Moved(from, m.to))
		}},
	})
}

// relistAdvice says how the API comes back, if this node's move takes it away.
func (m *mover) relistAdvice() string {
	if len(m.endpoints.Etcd) != 1 || !m.node.Runs(component.Etcd) || m.node.Runs(component.APIServer) {
		return ""
	}
	from := "OLD-ADDRESS"
	if m.from != m.to {
		from = m.from.String()
	}
	return fmt.Sprintf("this node has etcd's only voter, so the API is down until you run on a master: bootstrap node readdress --from %s --address %s", from, m.to)
}
