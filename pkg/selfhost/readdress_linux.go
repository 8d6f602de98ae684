package selfhost

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/kubelet"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/reset"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/pkg/config"
)

// mover is one run of Readdress.
type mover struct {
	*operation
	to netip.Addr
	// from is the address in the node's values, which an interrupted run may have changed already.
	from      netip.Addr
	endpoints nodestate.Endpoints
	settings  kubelet.Settings
	// moved says that the kubelet's settings, which change last, have the new address.
	moved bool
	info  admission.Info
}

// Readdress gives this node another of the machine's addresses. Its own files change first, which needs no API,
// so it also mends a single master. It returns nil only when the cluster knows the address, and is safe to repeat.
func Readdress(ctx context.Context, options ReaddressOptions) (Result, error) {
	o, end, err := begin(ctx, options.Progress, options.Timeout, options.DryRun)
	if err != nil {
		return Result{}, err
	}
	defer end()
	m := &mover{operation: o, to: options.Address.Unmap()}
	if options.From.IsValid() {
		err = m.relist(ctx, options.From.Unmap())
		return m.result, err
	}
	err = m.runSteps(ctx, []step{
		{"Check the address", m.check},
		{"Change the node's values and certificates", m.move},
		{"Wait for the kubelet to report the address", m.awaitKubelet},
		{"Replace the pods that have the old address", m.replacePods},
		{"Tell the controller", m.tell},
		{"Verify the node", m.verify},
	})
	return m.result, err
}

func (m *mover) check(context.Context) (err error) {
	if os.Geteuid() != 0 {
		return errors.New("readdress needs root\n  run it again with sudo")
	}
	if err := m.readClaim(); err != nil {
		return err
	}
	switch {
	case !m.claimed:
		return errors.New("this machine is not a Keelson node\n  run readdress on the node whose address has changed")
	case !handedOver(component.Proxy) || len(m.node.Components) == 0 && !m.finished():
		return errors.New("this machine's start or join never finished\n  finish it at the old address, or begin afresh: bootstrap reset")
	case m.to.Is6() != m.node.Address.Is6():
		return &InputError{fmt.Errorf("the address %s is not of the family of the node's address, %s\n  choose one of that family; this lists them: ip -brief address", m.to, m.node.Address)}
	}
	choice, err := host.ChooseAddress(m.to, "", m.to.Is6())
	if err != nil {
		return fmt.Errorf("%s\n  give an interface that address first; this lists them: ip -brief address", firstLine(err.Error()))
	}
	if m.endpoints, err = nodestate.EndpointsFile(root).Read(); err != nil {
		return err
	}
	if err := refuseAddress(m.node, m.endpoints, choice); err != nil {
		return err
	}
	if m.settings, err = kubelet.SettingsFile(root).Read(); err != nil {
		return err
	}
	m.from, m.node.Address, m.node.OtherAddresses = m.node.Address, m.to, choice.Others
	m.moved = m.from == m.to && slices.Index(m.settings.Addresses, m.to) == 0
	m.result.Node, m.result.Address = m.node.Name, m.to
	m.progress.Note(fmt.Sprintf("node %s, from %s to %s on %s", m.node.Name, m.from, m.to, choice.Interface))
	m.settings.Addresses, err = m.settleAddresses(len(m.settings.Addresses) > 1)
	return err
}

// refuseAddress finds what the controller would refuse only after the node's files had changed, and what it cannot see.
func refuseAddress(node nodestate.Node, listed nodestate.Endpoints, to host.Choice) error {
	if host.IsPodInterface(to.Interface) {
		return fmt.Errorf("%s is on %s, which belongs to the pod network\n  choose an address of the machine's own; this lists them: ip -brief address", to.Address, to.Interface)
	}
	// A run that was cut short may have moved a server's own entry already, and not yet its values.
	halfMoved := node.IsServer() && !slices.Contains(listed.Others(nodestate.Node{}), node.Address)
	if !halfMoved && slices.Contains(listed.Others(node), to.Address) {
		return fmt.Errorf("%s is the address of another server\n  choose another, or first move or remove that server\n"+
			"  if it has already gone, renew this node's list: bootstrap join ADDRESS-OF-A-MASTER", to.Address)
	}
	return nil
}

func (m *mover) move(ctx context.Context) error {
	change := func() error {
		// The lists go first: only the node's old values say which of their entries is its own.
		if err := nodestate.EndpointsFile(root).Write(m.endpoints.Moved(m.from, m.to)); err != nil {
			return err
		}
		if err := m.claim(); err != nil {
			return err
		}
		if _, err := credentials.Ensure(root, m.node, time.Now()); err != nil {
			return err
		}
		_, err := kubelet.Install(ctx, m.settings)
		return err
	}
	if m.moved {
		return change()
	}
	// These have the address in their arguments. The proxy and the checkpointer follow the files.
	return reset.WhileStopped(ctx, m.runtime, func(pod cri.Pod) bool { return isOneOf(pod, component.Etcd, component.Events, component.APIServer) }, change)
}

func isOneOf(pod cri.Pod, names ...component.Name) bool {
	return pod.Namespace == component.Namespace && slices.ContainsFunc(names, func(name component.Name) bool {
		_, found := pod.Container(string(name))
		// A pod that is stuck in an init container has no other yet.
		return found || pod.Labels[component.Label] == string(name)
	})
}

func (m *mover) awaitKubelet(ctx context.Context) error {
	if err := m.connect(layout.KubeletKubeconfig); err != nil {
		return err
	}
	advice := "if the masters have moved too, first run: bootstrap join ADDRESS-OF-A-MASTER"
	if needed := m.relistAdvice(); needed != "" {
		m.progress.Note(needed)
		advice = needed
	}
	return m.await(ctx, apiPace, func() (string, error) {
		node, err := m.ownNode(ctx)
		if err != nil {
			return fmt.Sprintf("the API: %v\n  %s", err, advice), nil
		}
		if !slices.Contains(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: m.to.String()}) {
			if m.settings.CloudProvider != "" {
				if err := m.showAddresses(ctx, node); err != nil {
					return "the API: " + err.Error(), nil
				}
				return "", nil
			}
			return "the Node to show " + m.to.String() + "\n  the kubelet says why in: journalctl -u kubelet", nil
		}
		return "", nil
	})
}

// showAddresses does what a kubelet leaves to the cloud once its Node has any address. The cloud's controller
// manager takes minutes to notice, and never looks at a node that it has yet to initialize.
func (m *mover) showAddresses(ctx context.Context, node *corev1.Node) error {
	var addresses []corev1.NodeAddress
	for _, address := range m.settings.Addresses {
		addresses = append(addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address.String()})
	}
	node.Status.Addresses = append(addresses, slices.DeleteFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool {
		return a.Type == corev1.NodeInternalIP || a.Address == m.from.String() || a.Address == m.to.String()
	})...)
	ctx, cancel := context.WithTimeout(ctx, questionLimit)
	defer cancel()
	_, err := m.client.CoreV1().Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})
	return err
}

// replacePods comes after the Node has changed, since that is where a new pod gets its host's address from.
func (m *mover) replacePods(ctx context.Context) error {
	dropIn, err := os.Stat(kubelet.DropInPath)
	if err != nil {
		return err
	}
	return m.await(ctx, apiPace, func() (string, error) {
		pods, err := m.runtime.Pods(ctx)
		if err != nil {
			return "the runtime: " + err.Error(), nil
		}
		for _, pod := range pods {
			if !pod.Ready || pod.Created.After(dropIn.ModTime()) || !isOneOf(pod, config.ComponentKubeProxy, config.ComponentFlannel, "calico-node", "canal", component.Controller) {
				continue
			}
			err := m.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{})
			if err != nil && !apierrors.IsNotFound(err) {
				return "the API: " + err.Error(), nil
			}
		}
		return "", nil
	})
}

func (m *mover) tell(ctx context.Context) error {
	answer, err := m.ask(ctx, m.ownClient)
	if err != nil {
		return err
	}
	// A server has issued its own.
	if !m.node.IsServer() && credentials.ServingIsDue(root, m.node, time.Now()) {
		if err := credentials.InstallAnswer(root, m.node, answer); err != nil {
			return err
		}
	}
	return m.awaitStanding(ctx, func(s standing) (string, error) {
		if entry := roster.Find(s.servers, m.node.Name); entry != nil && entry.Address != m.to {
			return "keelson-controller to move the node's etcd member and its entry in the list of servers" + askMaster, nil
		}
		configMap, err := m.configMap(ctx, admission.InfoName)
		if err != nil {
			return "the API: " + err.Error(), nil
		}
		m.info, err = admission.DecodeInfo(configMap)
		return "", err
	})
}

func (m *mover) verify(ctx context.Context) error {
	if err := m.handOver(ctx); err != nil {
		return err
	}
	if err := m.awaitStanding(ctx, func(s standing) (string, error) {
		if (m.info.Provider == string(config.Flannel) || m.info.Provider == string(config.Canal)) && !flannelAnnounces(s.node, m.to) {
			return "flannel to announce " + m.to.String() + " in the Node's annotations", nil
		}
		return "", nil
	}); err != nil {
		return err
	}
	return m.verifyJoined(ctx, m.info)
}

// flannelAnnounces reports whether other nodes send this one's pod traffic to the address, or where the user has told them to.
func flannelAnnounces(node *corev1.Node, address netip.Addr) bool {
	key := "flannel.alpha.coreos.com/public-ip"
	if address.Is6() {
		key += "v6"
	}
	return node.Annotations[key] == address.String() || node.Annotations[key+"-overwrite"] != ""
}
