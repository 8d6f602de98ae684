package admission

import (
	"bytes"
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"keelson.dev/keelson/internal/roster"
)

// MaxAge is how long a request may wait for its answer. After that its token may have been deleted, or its node moved.
const MaxAge = 10 * time.Minute

const nodesGroup = "system:nodes"

// Origin is what the API server, and not the sender, says about a request.
type Origin struct {
	User   string
	Groups []string
	Age    time.Duration
}

// Known is the cluster as the API shows it now. A cache will not do: it may lack the latest claim to a name.
type Known struct {
	Info Info
	// Records holds every record. A damaged one has no key.
	Records []Record
	Servers []roster.Server
	// NodeExists says that a Node has the request's name, and Roles come from its labels.
	NodeExists bool
	Roles      []roster.Role
	// Reserved says that a ConfigMap which is no record has the name, so that there can be no record.
	Reserved bool
}

// Decide returns the record that must be stored before the request is signed, or else why it must not be signed.
//
// Any node can read and resend another's request. So a request gets nothing but certificates for its own key,
// and a token can neither take a role away nor move a node that is in use.
func Decide(from Origin, r Request, k Known) (Record, *Refusal) {
	isItself := from.User == NodeUserPrefix+r.Name && slices.Contains(from.Groups, nodesGroup)
	var role roster.Role
	if !isItself {
		var refusal *Refusal
		if role, refusal = tokenRole(from, r.Name, k.Info); refusal != nil {
			return Record{}, refusal
		}
	}
	if from.Age > MaxAge {
		return Record{}, refuse("the request waited %s for the controller, which is too long\n  run the same command again", from.Age.Round(time.Second))
	}
	record, refusal := k.pinned(r)
	switch isNew := len(record.Key) == 0; {
	case refusal != nil:
	case isNew && isItself:
		refusal = refuse("the cluster has no record of %s\n  %s; then reset this machine and join it again", r.Name, freeIt(r.Name))
	case isNew:
		refusal = cmp.Or(k.refuseNewcomer(r), k.refuseAddress(r))
	case record.Address == r.Address:
	case !isItself && (k.NodeExists || roster.Find(k.Servers, r.Name) != nil):
		refusal = refuse("%s has the address %s, and a token cannot move it to %s\n  on that machine, run: bootstrap node readdress --address %[3]s", r.Name, record.Address, r.Address)
	default:
		refusal = k.refuseAddress(r)
	}
	if refusal == nil && role != "" {
		refusal = k.refuseHostname(r)
	}
	if refusal != nil {
		return Record{}, refusal
	}
	record.Name, record.Key, record.Address, record.Hostname = r.Name, r.Key, r.Address, cmp.Or(r.Hostname, record.Hostname)
	if role != "" && !slices.Contains(k.Roles, role) {
		record.Pending = role
	}
	return record, nil
}

// tokenRole returns the role that the sender's token gives, which is empty for a worker.
func tokenRole(from Origin, name string, info Info) (roster.Role, *Refusal) {
	if !slices.Contains(from.Groups, JoinGroup) {
		return "", refuse("%s is neither a join token nor the node %s", from.User, name)
	}
	var role roster.Role
	for _, group := range from.Groups {
		if strings.HasPrefix(group, NodeGroupPrefix) && group != NodeGroup(name) {
			return "", refuse("the token is for another name than %s\n  join under that name, or make another token with: --node %[1]s", name)
		}
		given, isRole := strings.CutPrefix(group, RoleGroup(""))
		if !isRole {
			continue
		}
		if role != "" || !slices.Contains(roster.Roles(), roster.Role(given)) {
			return "", refuse("the token must name one role that this cluster knows, and it names %q\n  make another: bootstrap token create", given)
		}
		role = roster.Role(given)
	}
	if role == roster.Etcd && info.ExternalEtcd {
		return "", refuse("the token gives the role etcd, and this cluster's etcd is external\n  make another: bootstrap token create")
	}
	return role, nil
}

// pinned returns what ties the request's name to its key, or the zero record if the name is free.
// The roster pins a server's name too, so that it outlasts both its Node and its record.
func (k Known) pinned(r Request) (Record, *Refusal) {
	var record Record
	i := slices.IndexFunc(k.Records, func(other Record) bool { return other.Name == r.Name })
	server := roster.Find(k.Servers, r.Name)
	switch {
	case i >= 0:
		record = k.Records[i]
	case server != nil:
		record = Record{Key: server.Key, Address: server.Address}
	case !k.NodeExists:
		return Record{}, nil
	}
	switch {
	case record.Remove:
		return Record{}, refuse("%[1]s is being removed from the cluster\n  to wait for that, run on a master: bootstrap node remove %[1]s", r.Name)
	case len(record.Key) == 0:
		return Record{}, refuse("the name %s is taken, by a node of whose key the cluster has no usable record\n  choose another name, or %s", r.Name, freeIt(r.Name))
	case !bytes.Equal(record.Key, r.Key), server != nil && len(server.Key) > 0 && !bytes.Equal(server.Key, r.Key):
		return Record{}, refuse("the name %s is taken: it is pinned to the key of another machine, at %s\n  choose another name, or %s", r.Name, record.Address, freeIt(r.Name))
	}
	return record, nil
}

// refuseNewcomer judges a name and a key that the cluster has not seen together.
func (k Known) refuseNewcomer(r Request) *Refusal {
	// A certificate would carry such a name as an address.
	if address, err := netip.ParseAddr(r.Name); err == nil && address != r.Address {
		return refuse("the name %s is an address, and not this node's\n  choose another name", r.Name)
	}
	if len(r.Name) > validation.LabelValueMaxLength {
		return refuse("the name %s is longer than the %d characters that a Node's host name label holds\n  choose another name", r.Name, validation.LabelValueMaxLength)
	}
	if k.Reserved {
		return refuse("the name %s is that of another ConfigMap in namespace %s\n  choose another name", r.Name, RecordNamespace)
	}
	// What is sealed to one of the two, the other could open.
	if owner := k.otherWith(r.Name, func(key []byte, _ netip.Addr) bool { return bytes.Equal(key, r.Key) }); owner != "" {
		return refuse("this machine has the key of the node %s, so it is that node or a copy of it\n  to give it a key of its own, run: bootstrap reset", owner)
	}
	return nil
}

// refuseAddress judges an address that is to go into the node's serving certificate for the first time.
func (k Known) refuseAddress(r Request) *Refusal {
	if services := k.Info.ServiceCIDRs; len(services) > 0 && services[0].Addr().Is6() != r.Address.Is6() {
		return refuse("the address %s is not of the family of the first Service range, %s", r.Address, services[0])
	}
	for _, prefix := range slices.Concat(k.Info.ServiceCIDRs, k.Info.PodCIDRs) {
		if prefix.Contains(r.Address) {
			return refuse("the address %s lies in %s, which the cluster keeps for its Services or pods", r.Address, prefix)
		}
	}
	if owner := k.otherWith(r.Name, func(_ []byte, address netip.Addr) bool { return address == r.Address }); owner != "" {
		return refuse("the address %s is taken by the node %s\n  if that has moved, run there: bootstrap node readdress --address IP; if it is gone, %s", r.Address, owner, freeIt(owner))
	}
	return nil
}

// refuseHostname says early what would keep the node from its role for good.
func (k Known) refuseHostname(r Request) *Refusal {
	for _, other := range k.Records {
		if other.Name != r.Name && r.Hostname != "" && strings.EqualFold(other.Hostname, r.Hostname) && roster.Find(k.Servers, other.Name) != nil {
			return refuse("the server %s has the same host name, %q, and leader Leases are freed by host name\n  run: hostnamectl set-hostname %s", other.Name, r.Hostname, r.Name)
		}
	}
	return nil
}

// otherWith returns the name of another node whose key and address match, or "".
func (k Known) otherWith(name string, matches func(key []byte, address netip.Addr) bool) string {
	for _, record := range k.Records {
		if record.Name != name && matches(record.Key, record.Address) {
			return record.Name
		}
	}
	for _, server := range k.Servers {
		if server.Name != name && matches(server.Key, server.Address) {
			return server.Name
		}
	}
	return ""
}

func refuse(format string, args ...any) *Refusal {
	return &Refusal{Reason: fmt.Sprintf(format, args...)}
}

func freeIt(name string) string { return "free it from a master: bootstrap node remove " + name }
