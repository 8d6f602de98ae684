package selfhost

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"slices"

	"keelson.dev/keelson/internal/embedded"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/pki"
	"keelson.dev/keelson/pkg/render"
)

// identify decides who this machine is. It reports whether an earlier run has already claimed it for this cluster.
func (s *starter) identify() (claimed bool, err error) {
	authority, err := s.assets.Authority(render.CA)
	if err != nil {
		return false, &InputError{err}
	}
	cluster := pki.Fingerprint(authority.Cert)
	s.node, err = nodestate.NodeFile(root).Read()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		s.node, err = s.newNode(cluster)
	case err != nil:
	case s.node.Cluster != cluster:
		err = errors.New("this machine belongs to another cluster, whose CA is not the one in " + s.AssetDir +
			"\n  use that cluster's asset directory, or erase the machine's part in it: bootstrap reset")
	default:
		claimed, err = true, s.confirmNode()
	}
	if err != nil {
		return claimed, err
	}
	names := s.assets.Config.SharedNames()
	if claimed && s.finished() {
		// The asset directory may be older than the cluster's configuration.
		names = union(s.node.SharedNames, names)
	} else if claimed {
		choice, err := host.ChooseAddress(s.node.Address, "", s.node.Address.Is6())
		if err != nil {
			return claimed, err
		}
		s.node.OtherAddresses = choice.Others
	}
	s.node.SharedNames = names
	_, err = kubeletAddresses(s.node, len(s.assets.Config.Network.PodCIDRs) > 1)
	return claimed, err
}

func union(have, more []string) []string {
	return slices.Concat(have, slices.DeleteFunc(slices.Clone(more), func(name string) bool { return slices.Contains(have, name) }))
}

// kubeletAddresses returns the node's address in each of the cluster's families.
func kubeletAddresses(node nodestate.Node, dualStack bool) ([]netip.Addr, error) {
	if !dualStack {
		return []netip.Addr{node.Address}, nil
	}
	other := slices.IndexFunc(node.OtherAddresses, func(a netip.Addr) bool { return a.Is6() != node.Address.Is6() })
	if other < 0 {
		return nil, fmt.Errorf("the cluster has both address families, and this machine has only the family of %s\n  give that interface an address of the other family", node.Address)
	}
	return []netip.Addr{node.Address, node.OtherAddresses[other]}, nil
}

func (s *starter) newNode(cluster string) (nodestate.Node, error) {
	cfg := s.assets.Config
	declared, err := s.declaration()
	if err != nil {
		return nodestate.Node{}, err
	}
	address, iface := s.Node.Address, s.Node.Interface
	if !address.IsValid() && iface == "" {
		if address = declared.Address; !address.IsValid() {
			iface = cmp.Or(declared.Interface, cfg.Network.Interface)
		}
	}
	ipv6 := cfg.Network.ServiceCIDRs[0].Addr().Is6()
	choice, err := host.ChooseAddress(address, iface, ipv6)
	if err != nil {
		return nodestate.Node{}, err
	}
	if choice.Address.Is6() != ipv6 {
		return nodestate.Node{}, &InputError{fmt.Errorf("the address %s is not of the family of the first Service range, %s", choice.Address, cfg.Network.ServiceCIDRs[0])}
	}
	node := nodestate.Node{
		Cluster: cluster, Name: declared.Name, Address: choice.Address, OtherAddresses: choice.Others,
		AltNames: slices.Concat(declared.AltNames, s.Node.AltNames), Zone: cmp.Or(s.Node.Zone, declared.Zone),
	}
	if cfg.Etcd.External == nil {
		node.Etcd = &nodestate.Member{InitialCluster: node.Name + "=" + embedded.PeerURL(node)}
	}
	s.Progress.Note(fmt.Sprintf("node %s, using %s on %s, %s", node.Name, node.Address, choice.Interface, choice.Reason))
	return node, nil
}

// declaration returns this machine's entry among the configuration's nodes, or one with only a name.
func (s *starter) declaration() (config.Node, error) {
	cfg, name := s.assets.Config, s.Node.Name
	for _, declared := range cfg.Nodes {
		if name == "" && declared.Address.IsValid() {
			if _, err := host.ChooseAddress(declared.Address, "", declared.Address.Is6()); err == nil {
				name = declared.Name
			}
		}
	}
	if name == "" {
		var err error
		if name, err = host.DefaultNodeName(); err != nil {
			return config.Node{}, err
		}
	}
	declared, listed := cfg.Node(name)
	if listed && declared.Role != config.RoleControlPlane {
		return declared, &InputError{fmt.Errorf("this machine is node %s, whose role is %s, and a cluster starts on a control-plane node", name, declared.Role)}
	}
	declared.Name = name
	return declared, nil
}

// confirmNode refuses to give a claimed machine another name or address, which etcd's data already holds.
func (s *starter) confirmNode() error {
	address := s.node.Address
	if s.Node.Address.IsValid() {
		address = s.Node.Address
	} else if s.Node.Interface != "" {
		choice, err := host.ChooseAddress(s.Node.Address, s.Node.Interface, address.Is6())
		if err != nil {
			return err
		}
		address = choice.Address
	}
	if name := cmp.Or(s.Node.Name, s.node.Name); name != s.node.Name || address != s.node.Address {
		return fmt.Errorf("this machine is already node %s at %s, and cannot become %s at %s\n  leave out the node flags, or begin afresh: bootstrap reset",
			s.node.Name, s.node.Address, name, address)
	}
	if len(s.Node.AltNames) > 0 {
		declared, _ := s.assets.Config.Node(s.node.Name)
		s.node.AltNames = slices.Concat(declared.AltNames, s.Node.AltNames)
	}
	s.node.Zone = cmp.Or(s.Node.Zone, s.node.Zone)
	s.Progress.Note(fmt.Sprintf("node %s, using %s, as in the earlier run", s.node.Name, s.node.Address))
	return nil
}
