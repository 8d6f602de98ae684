package selfhost

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"slices"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/embedded"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/pki"
	"keelson.dev/keelson/pkg/render"
)

// identify decides who this machine is.
func (s *starter) identify() error {
	authority, err := s.assets.Authority(render.CA)
	if err != nil {
		return &InputError{err}
	}
	cfg, cluster := s.assets.Config, pki.Fingerprint(authority.Cert)
	if err := s.readClaim(); err != nil {
		return err
	}
	switch {
	case !s.claimed:
		err = s.newFounder(cluster)
	case s.node.Cluster != cluster:
		err = errors.New("this machine belongs to another cluster, whose CA is not the one in " + s.AssetDir +
			"\n  use that cluster's asset directory, or erase the machine's part in it: bootstrap reset")
	case !isFounder(s.node, cfg.Etcd.External != nil):
		err = fmt.Errorf("this machine is node %s of a cluster that already runs, and start would found another"+
			"\n  to finish or check its joining: bootstrap join ADDRESS-OF-A-MASTER", s.node.Name)
	default:
		err = s.confirmNode(s.Node, cfg.Nodes)
	}
	if err != nil {
		return err
	}
	names := cfg.SharedNames()
	if s.claimed && s.finished() {
		// The asset directory may be older than the cluster's configuration.
		names = union(s.node.SharedNames, names)
	}
	s.node.SharedNames = names
	_, err = s.settleAddresses(len(cfg.Network.PodCIDRs) > 1)
	return err
}

// isFounder tells the node that start made from one that joined, or that has since lost its role or its first member.
func isFounder(node nodestate.Node, externalEtcd bool) bool {
	if len(node.Components) > 0 {
		return false
	}
	if node.Etcd == nil {
		return externalEtcd
	}
	// The founding member learns its ID only after it has run. Any other is told it beforehand.
	return !node.Etcd.Removed && (node.Etcd.HasRun || node.Etcd.ID == 0)
}

func (o *operation) readClaim() (err error) {
	if o.node, err = nodestate.NodeFile(root).Read(); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	o.claimed = err == nil
	return err
}

// claim writes the node's values. Its role and its member are the checkpointer's, which may have changed them just now.
func (o *operation) claim() error {
	file := nodestate.NodeFile(root)
	if current, err := file.Read(); err == nil {
		o.node.Components, o.node.Etcd, o.node.Events = current.Components, current.Etcd, current.Events
	}
	return file.Write(o.node)
}

func union(have, more []string) []string {
	return slices.Concat(have, slices.DeleteFunc(slices.Clone(more), func(name string) bool { return slices.Contains(have, name) }))
}

// settleAddresses is kubeletAddresses for this node, whose values then hold the second one.
func (o *operation) settleAddresses(dualStack bool) ([]netip.Addr, error) {
	addresses, err := kubeletAddresses(o.node, dualStack)
	if len(addresses) > 1 {
		o.node.SecondAddress = addresses[1]
	}
	return addresses, err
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

func (s *starter) newFounder(cluster string) error {
	cfg := s.assets.Config
	declared, listed, err := declaration(s.Node.Name, cfg.Nodes)
	if err != nil {
		return err
	}
	if listed && declared.Role != config.RoleControlPlane {
		return &InputError{fmt.Errorf("this machine is node %s, whose role is %s, and a cluster starts on a control-plane node\n  run start on such a node, and then join this one", declared.Name, declared.Role)}
	}
	declared.Interface = cmp.Or(declared.Interface, cfg.Network.Interface)
	if err := s.newNode(cluster, s.Node, declared, cfg.Network.ServiceCIDRs[0], netip.Addr{}); err != nil {
		return err
	}
	if cfg.Etcd.External == nil {
		s.node.Etcd = &nodestate.Member{InitialCluster: s.node.Name + "=" + embedded.PeerURL(s.node)}
	}
	return nil
}

// newNode takes each value from the options, else from the declaration. The last resort for the address
// is the route to the server, or the default route when there is no server yet.
func (o *operation) newNode(cluster string, options NodeOptions, declared config.Node, services netip.Prefix, server netip.Addr) (err error) {
	address, iface := options.Address, options.Interface
	if !address.IsValid() && iface == "" {
		if address = declared.Address; !address.IsValid() {
			iface = declared.Interface
		}
	}
	var choice host.Choice
	if !address.IsValid() && iface == "" && server.IsValid() {
		choice, err = host.ChooseAddressToward(server)
	} else {
		choice, err = host.ChooseAddress(address, iface, services.Addr().Is6())
	}
	if err != nil {
		return err
	}
	if choice.Address.Is6() != services.Addr().Is6() {
		return &InputError{fmt.Errorf("the address %s is not of the family of the first Service range, %s\n  choose one of that family with --address", choice.Address, services)}
	}
	o.node = nodestate.Node{
		Cluster: cluster, Name: declared.Name, Address: choice.Address, OtherAddresses: choice.Others,
		AltNames: slices.Concat(declared.AltNames, options.AltNames), Zone: cmp.Or(options.Zone, declared.Zone),
	}
	o.progress.Note(fmt.Sprintf("node %s, using %s on %s, %s", o.node.Name, o.node.Address, choice.Interface, choice.Reason))
	return nil
}

// declaration returns this machine's entry among the configuration's nodes, or one with only a name.
func declaration(name string, nodes []config.Node) (declared config.Node, listed bool, err error) {
	for _, declared := range nodes {
		if name == "" && isLocal(declared.Address) {
			name = declared.Name
		}
	}
	if name == "" {
		if name, err = host.DefaultNodeName(); err != nil {
			return config.Node{}, false, err
		}
	}
	if i := slices.IndexFunc(nodes, func(n config.Node) bool { return n.Name == name }); i >= 0 {
		return nodes[i], true, nil
	}
	return config.Node{Name: name}, false, nil
}

// confirmNode refuses to give a claimed machine another name or address, which the cluster already holds.
func (o *operation) confirmNode(options NodeOptions, nodes []config.Node) error {
	address := cmp.Or(options.Address, o.node.Address)
	if !options.Address.IsValid() && options.Interface != "" {
		choice, err := host.ChooseAddress(netip.Addr{}, options.Interface, address.Is6())
		if err != nil {
			return err
		}
		address = choice.Address
	}
	if name := cmp.Or(options.Name, o.node.Name); name != o.node.Name || address != o.node.Address {
		remedy := "begin afresh: bootstrap reset"
		if name == o.node.Name && handedOver(component.Proxy) {
			remedy = "move it: bootstrap node readdress --address " + address.String()
		}
		return fmt.Errorf("this machine is already node %s at %s, and cannot become %s at %s\n  leave out the node flags, or %s",
			o.node.Name, o.node.Address, name, address, remedy)
	}
	choice, err := host.ChooseAddress(address, "", address.Is6())
	if err != nil {
		return fmt.Errorf("node %s is at %s: %s\n  if its address has changed: bootstrap node readdress --address IP", o.node.Name, address, firstLine(err.Error()))
	}
	if !o.finished() {
		o.node.OtherAddresses = choice.Others
	}
	if len(options.AltNames) > 0 {
		declared, _, _ := declaration(o.node.Name, nodes) // it cannot fail with a name
		o.node.AltNames = slices.Concat(declared.AltNames, options.AltNames)
	}
	o.node.Zone = cmp.Or(options.Zone, o.node.Zone)
	o.progress.Note(fmt.Sprintf("node %s, using %s, as in the earlier run", o.node.Name, o.node.Address))
	return nil
}

// isLocal reports whether other machines can reach this one at the address.
func isLocal(address netip.Addr) bool {
	if !address.IsValid() {
		return false
	}
	_, err := host.ChooseAddress(address, "", address.Is6())
	return err == nil
}
